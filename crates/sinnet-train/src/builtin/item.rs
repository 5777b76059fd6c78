//! What an example of a built-in task holds.

use crate::Example;

/// A sentence, a text or a table's row.
#[derive(Clone, Default)]
pub(super) struct Item {
    /// The features of a task on text: the ids of each word, one word after another.
    pub(super) ids: Vec<u64>,
    /// The features of a task on a table.
    pub(super) numbers: Vec<f64>,
    /// The number of words, or 1 for a table's row.
    pub(super) size: usize,
    /// One for each row of the model's output. `None` where the file gives no label.
    pub(super) labels: Vec<Option<String>>,
    /// Whether its label was a string of JSON.
    pub(super) has_string_label: bool,
    /// The right answer of a regression.
    pub(super) target: Option<f64>,
}

impl Item {
    pub(super) fn has_answer(&self) -> bool {
        self.target.is_some() || self.labels.iter().any(Option::is_some)
    }

    /// The number of rows that the model gives for it.
    pub(super) fn output_rows(&self) -> usize {
        self.labels.len()
    }

    pub(super) fn into_example(mut self) -> Example {
        // An example lasts for the whole run, and these have room left from growing.
        self.ids.shrink_to_fit();
        self.numbers.shrink_to_fit();
        self.labels.shrink_to_fit();

        let size = self.size;
        let fingerprint = self.fingerprint();
        Example::new(self, fingerprint).with_size(size)
    }

    /// All that training sees of it, so that a run can resume on the same data in another file
    /// format. Checkpoints hold a checksum of these bytes, so they must not change.
    fn fingerprint(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for number in self.numbers.iter().chain(&self.target) {
            bytes.extend(number.to_le_bytes());
        }
        for id in &self.ids {
            bytes.extend(id.to_le_bytes());
        }
        bytes.extend((self.size as u64).to_le_bytes());
        for label in &self.labels {
            bytes.extend(label.as_deref().unwrap_or_default().as_bytes());
            bytes.push(b'\n');
        }
        bytes
    }
}

/// The labels that some items have, without the missing ones.
pub(super) fn given_labels<'a>(items: &[&'a Item]) -> impl Iterator<Item = &'a String> {
    items.iter().flat_map(|item| &item.labels).flatten()
}

/// The number of rows that the model gives for a batch.
pub(super) fn output_rows(items: &[&Item]) -> usize {
    items.iter().map(|item| item.output_rows()).sum()
}
