//! What a task keeps in a model folder besides its weights.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Map;
use serde_value::Value;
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
    pub(crate) files: BTreeMap<String, Arc<Vec<u8>>>,
}

impl TaskState {
    /// Stores the fields of a struct or a map as keys of `meta.json`.
    ///
    /// The keys `format_version`, `generator`, `task` and `files` are Sinnet's own.
    ///
    /// A NaN or an infinity is an error, since JSON has neither. Prefer a struct to `json!`, which
    /// turns them into `null` before they can be seen here.
    pub fn new(fields: &impl Serialize) -> Result<Self> {
        // Unlike a JSON value, this one keeps every float as it is.
        check_finite(&serde_value::to_value(fields).map_err(Error::invalid)?)
            .map_err(|error| error.at("cannot save the task's state"))?;
        match serde_json::to_value(fields).map_err(Error::invalid)? {
            Json::Object(fields) => Ok(Self { fields, files: BTreeMap::new() }),
            other => Err(Error::mismatch("a task's state to be a struct or a map", other)),
        }
    }

    /// Adds a file to the folder. Its name may have lower-case ASCII letters, digits, `-`, `_` and
    /// `.`, and must not start or end with a dot or be the name of one of Sinnet's files.
    pub fn with_file(mut self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(name.into(), Arc::new(content.into()));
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

/// Fails at a NaN or an infinity, and names the keys that lead to it.
fn check_finite(value: &Value) -> Result<()> {
    match value {
        Value::F32(number) => check_finite(&Value::F64((*number).into())),
        Value::F64(number) if !number.is_finite() => {
            Err(Error::mismatch("a finite number, since JSON has no other", number))
        }
        Value::Option(Some(inner)) | Value::Newtype(inner) => check_finite(inner),
        Value::Seq(items) => {
            for item in items {
                check_finite(item)?;
            }
            Ok(())
        }
        Value::Map(entries) => {
            for (key, entry) in entries {
                check_finite(entry).map_err(|error| match key {
                    Value::String(key) => error.at(key),
                    _ => error,
                })?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

#[test]
fn a_number_that_json_lacks_is_refused() {
    let state = |number: f32| TaskState::new(&BTreeMap::from([("scales", [None, Some(number)])]));
    assert!(state(1.5).is_ok());
    assert!(state(f32::NEG_INFINITY).is_err());
    assert_eq!(
        state(f32::NAN).unwrap_err().to_string(),
        "cannot save the task's state: scales: expected a finite number, since JSON has no other, got NaN"
    );
}
