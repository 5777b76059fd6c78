//! Finding columns by name.

use std::collections::HashMap;

use sinnet_base::{Error, Result};

use crate::normalize::fold_name;

/// The positions at which each name occurs in a header or a JSON object. Names are compared by [`fold_name`].
#[derive(Clone)]
pub(crate) struct Names(HashMap<String, Vec<usize>>);

impl Names {
    pub(crate) fn new(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut positions: HashMap<String, Vec<usize>> = HashMap::new();
        for (position, name) in names.into_iter().enumerate() {
            positions.entry(fold_name(name.as_ref())).or_default().push(position);
        }
        Self(positions)
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.0.contains_key(&fold_name(name))
    }

    /// Whether both have the same names, in any order.
    pub(crate) fn has_same_names(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.keys().all(|name| other.0.contains_key(name))
    }

    /// The position of a name. It is an error if the name occurs twice.
    pub(crate) fn position(&self, name: &str) -> Result<Option<usize>> {
        match self.0.get(&fold_name(name)).map(Vec::as_slice) {
            Some([first, second, ..]) => Err(Error::invalid(format!(
                "columns {} and {} are both named {name:?}",
                first + 1,
                second + 1
            ))),
            Some([only]) => Ok(Some(*only)),
            _ => Ok(None),
        }
    }
}
