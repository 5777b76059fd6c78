//! Turning a file's ids back into text.

use foldhash::HashMap;
use sinnet_base::{Error, Result};

use super::MAX_BYTES;
use crate::{Label, string_id, symbol_name};

/// The strings of one file.
pub(super) struct Strings<'a> {
    text_of_id: HashMap<u64, &'a str>,
    label_of_id: HashMap<u64, Label>,
    /// How much text has been handed out. A small file can name one long string very often.
    used_bytes: u64,
}

impl<'a> Strings<'a> {
    pub(super) fn new(strings: &[&'a str]) -> Self {
        let mut text_of_id: HashMap<u64, &str> =
            strings.iter().map(|&text| (string_id(text), text)).collect();
        text_of_id.insert(0, "");
        Self { text_of_id, label_of_id: HashMap::default(), used_bytes: 0 }
    }

    pub(super) fn contains(&self, id: u64) -> bool {
        self.find(id).is_some()
    }

    fn find(&self, id: u64) -> Option<&'a str> {
        self.text_of_id.get(&id).copied().or_else(|| symbol_name(id))
    }

    pub(super) fn text(&mut self, id: u64) -> Result<&'a str> {
        let Some(text) = self.find(id) else {
            return Err(Error::invalid(format!("the file has no string with the id {id}")));
        };
        self.spend(text.len())?;
        Ok(text)
    }

    pub(super) fn label(&mut self, id: u64) -> Result<Label> {
        if let Some(&label) = self.label_of_id.get(&id) {
            return Ok(label);
        }
        let label = Label::new(self.text(id)?);
        self.label_of_id.insert(id, label);
        Ok(label)
    }

    /// Counts memory that the documents take for something that the file holds only once.
    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        self.used_bytes += bytes as u64;
        if self.used_bytes > MAX_BYTES {
            return Err(Error::invalid("the texts and spans pass the limit of 4 GiB"));
        }
        Ok(())
    }
}
