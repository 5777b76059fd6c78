//! Pairs of a key and a value, which hold a model's metadata and the place of external data.

use sinnet_base::Result;

use super::schema::entry;
use crate::protobuf::{Field, Writer, fields};

/// A key and its value.
pub(super) struct Entry {
    pub(super) key: String,
    pub(super) value: String,
}

impl Entry {
    pub(super) fn new(key: &str, value: impl ToString) -> Self {
        Self { key: key.into(), value: value.to_string() }
    }

    pub(super) fn read(field: &Field) -> Result<Self> {
        let mut read = Self::new("", "");
        for inner in fields(field.bytes()?) {
            let inner = inner?;
            match inner.number {
                entry::KEY => read.key = inner.text()?,
                entry::VALUE => read.value = inner.text()?,
                _ => {}
            }
        }
        Ok(read)
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        Writer::empty()
            .texts(entry::KEY, [&self.key])
            .texts(entry::VALUE, [&self.value])
            .finish()
            .to_vec()
    }

    /// This entry as the field `number` of some message.
    pub(super) fn to_field(&self, number: u32) -> Field {
        Field::delimited(number, self.to_bytes().into())
    }
}
