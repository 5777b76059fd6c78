//! What a task keeps in a model folder besides its weights.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Map;
use sinnet::config::Json;
use sinnet::{Error, Result};

/// A task's own part of a model folder: keys of `meta.json`, and files.
///
/// ```
/// use serde_json::{Value, json};
/// use sinnet_train::TaskState;
///
/// let state = TaskState::new(&json!({"beam": 4}))?.with_file("words.txt", "a\nb\n");
/// assert_eq!(state.get::<Value>()?["beam"], 4);
/// assert_eq!(state.file("words.txt")?, b"a\nb\n");
/// # Ok::<(), sinnet::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct TaskState {
    pub(crate) fields: Map<String, Json>,
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

impl TaskState {
    /// Stores the fields of a struct or a map as keys of `meta.json`.
    ///
    /// The keys `format_version`, `generator`, `task` and `files` are Sinnet's own.
    pub fn new(fields: &impl Serialize) -> Result<Self> {
        match serde_json::to_value(fields).map_err(Error::invalid)? {
            Json::Object(fields) => Ok(Self { fields, files: BTreeMap::new() }),
            other => Err(Error::mismatch("a task's state to be a struct or a map", other)),
        }
    }

    /// Adds a file to the folder. Its name may have lower-case ASCII letters, digits, `-`, `_` and
    /// `.`, and must not start or end with a dot or be the name of one of Sinnet's files.
    pub fn with_file(mut self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(name.into(), content.into());
        self
    }

    /// The fields that [`new`](Self::new) stored, as a `T`.
    pub fn get<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        T::deserialize(&self.fields).map_err(Error::invalid)
    }

    /// The content of the file `name`.
    pub fn file(&self, name: &str) -> Result<&[u8]> {
        match self.files.get(name) {
            Some(content) => Ok(content),
            None => Err(Error::missing("file", name, self.files.keys())),
        }
    }

    /// The names of the files, sorted.
    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }
}
