//! Converting between a struct's fields and a map with text keys.

use std::collections::HashSet;

use crate::{Attr, Error, Result};

/// A map with these keys and values, in this order.
pub(crate) fn to_map(entries: &[(impl AsRef<str>, impl Into<Attr> + Clone)]) -> Attr {
    let entries = entries.iter().map(|(key, value)| (key.as_ref().into(), value.clone().into()));
    Attr::Map(entries.collect())
}

/// Converts a value that may be nil.
pub(crate) fn optional<T: TryFrom<Attr, Error = Error>>(value: Attr) -> Result<Option<T>> {
    if value == Attr::Nil { Ok(None) } else { value.try_into().map(Some) }
}

/// A map whose keys are distinct strings. An error in converting a value names its key.
pub(crate) struct Fields(Vec<(String, Attr)>);

impl Fields {
    pub(crate) fn new(value: Attr) -> Result<Self> {
        let Attr::Map(entries) = value else { return Err(value.is_not("a map")) };
        let mut seen = HashSet::new();
        let mut fields = Vec::new();
        for (key, value) in entries {
            let key = String::try_from(key)?;
            if !seen.insert(key.clone()) {
                return Err(Error::invalid(format!("key {key:?} occurs twice")));
            }
            fields.push((key, value));
        }
        Ok(Self(fields))
    }

    pub(crate) fn contains(&self, key: &str) -> bool {
        self.0.iter().any(|(name, _)| name == key)
    }

    /// Removes the value of a key that must be there, and converts it.
    pub(crate) fn take<T>(
        &mut self,
        key: &str,
        convert: impl FnOnce(Attr) -> Result<T>,
    ) -> Result<T> {
        let Some(index) = self.0.iter().position(|(name, _)| name == key) else {
            return Err(Error::invalid(format!("key {key:?} is missing")));
        };
        let (_, value) = self.0.swap_remove(index);
        convert(value).map_err(|error| error.at(format!("{key:?}")))
    }

    /// Converts every value, and keeps the order of the keys.
    pub(super) fn convert_all<T>(
        self,
        convert: impl Fn(Attr) -> Result<T>,
    ) -> Result<Vec<(String, T)>> {
        let mut converted = Vec::new();
        for (key, value) in self.0 {
            let value = convert(value).map_err(|error| error.at(format!("{key:?}")))?;
            converted.push((key, value));
        }
        Ok(converted)
    }
}
