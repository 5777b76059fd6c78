//! What an example of a built-in task holds.

use std::sync::{Arc, OnceLock};

use super::backbone::Encoded;
use super::text::Bag;
use crate::Example;

/// A sentence, a text or a table's row.
#[derive(Clone, Default)]
pub(super) struct Item {
    /// The ids of each word, one word after another, for a model that hashes its features.
    /// For a pretrained encoder, those of a text's subwords.
    pub(super) ids: Vec<u64>,
    /// A row's cells in the columns of numbers. A missing one is NaN.
    pub(super) numbers: Vec<f64>,
    /// A row's cells in the columns of words, of which a missing one is empty. For a model with a
    /// vocabulary, the one text. For a [`Record::Text`](crate::Record::Text) to tag, its words.
    pub(super) texts: Vec<String>,
    /// That text's n-grams, once they have been looked up.
    pub(super) bag: OnceLock<Bag>,
    /// What a pretrained encoder reads of it.
    pub(super) encoded: Option<Arc<Encoded>>,
    /// The number of words or of a text's subwords, or 1 for a table's row.
    pub(super) size: usize,
    /// One for each row of the model's output. `None` where the file gives no label, or several.
    pub(super) labels: Vec<Option<String>>,
    /// The labels of a text or row for which the file lists none, or more than one.
    pub(super) label_set: Option<Box<[String]>>,
    /// Whether its label was a string of JSON.
    pub(super) has_string_label: bool,
    /// The right answer of a regression.
    pub(super) target: Option<f64>,
}

impl Item {
    pub(super) fn has_answer(&self) -> bool {
        self.target.is_some() || self.truths().any(|truth| truth.is_some())
    }

    /// Gives a text or a row these labels, which must be distinct.
    pub(super) fn set_labels(&mut self, mut labels: Vec<String>) {
        if labels.len() == 1 {
            self.labels = vec![labels.pop()];
        } else {
            self.label_set = Some(labels.into());
        }
    }

    /// The right labels for each row of the model's output, or `None` where they are not known.
    pub(super) fn truths(&self) -> impl Iterator<Item = Option<&[String]>> {
        self.labels.iter().map(|label| match label {
            Some(label) => Some(std::slice::from_ref(label)),
            None => self.label_set.as_deref(),
        })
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
        for text in self.texts.iter().chain(self.label_set.iter().flatten()) {
            bytes.extend((text.len() as u64).to_le_bytes());
            bytes.extend(text.as_bytes());
        }
        bytes
    }
}

/// The [truths](Item::truths) of a batch, one for each row of the model's output.
pub(super) fn truths<'a>(items: &[&'a Item]) -> impl Iterator<Item = Option<&'a [String]>> {
    items.iter().flat_map(|item| item.truths())
}

/// The labels that some items have, without the missing ones.
pub(super) fn given_labels<'a>(items: &[&'a Item]) -> impl Iterator<Item = &'a String> {
    truths(items).flatten().flatten()
}

/// The number of rows that the model gives for a batch.
pub(super) fn output_rows(items: &[&Item]) -> usize {
    items.iter().map(|item| item.output_rows()).sum()
}

/// Removes the texts or rows that have nothing to learn, and notes how many there were.
pub(super) fn drop_unanswered(items: &mut Vec<Item>, notes: &mut Vec<String>) {
    let total = items.len();
    items.retain(Item::has_answer);
    if items.len() < total {
        let count = total - items.len();
        notes
            .push(format!("{count} of {total} examples have no answer to learn, and are skipped."));
    }
}
