//! JSON files of settings, with errors that name the file and the key.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sinnet::{Error, Result};
use sinnet_base::text::shortened;

use crate::Files;

/// Parses the content of the file `name`, which may start with a byte order mark.
pub(super) fn parse<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|error| {
        Error::invalid(format!("not the expected JSON in UTF-8: {error}")).at(name)
    })
}

/// A file that holds one JSON object. A key whose value is `null` counts as absent.
pub(crate) struct Object {
    file: String,
    values: Map<String, Value>,
}

impl Object {
    pub(crate) fn new(file: &str, bytes: &[u8]) -> Result<Self> {
        Ok(Self { file: file.to_owned(), values: parse(file, bytes)? })
    }

    pub(super) fn required(files: &Files, name: &str) -> Result<Self> {
        match files.get(name) {
            Some(bytes) => Self::new(name, bytes),
            None => Err(Error::invalid(format!("{name} is missing"))),
        }
    }

    /// The file's settings, or none if there is no such file.
    pub(super) fn optional(files: &Files, name: &str) -> Result<Self> {
        Self::new(name, files.get(name).map_or(b"{}", Vec::as_slice))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.values.get(key) else { return Ok(None) };
        serde::Deserialize::deserialize(value)
            .map_err(|error| self.locate(key, Error::invalid(error)))
    }

    /// A whole number from 1 to `limit`.
    pub(super) fn size(&self, key: &str, limit: usize) -> Result<Option<usize>> {
        // WebAssembly's sizes have 32 bits, and a larger number may stand for no limit.
        let size = self.get::<u64>(key)?.map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        match size {
            Some(size) if size == 0 || size > limit => {
                Err(self.locate(key, Error::mismatch(format!("a number from 1 to {limit}"), size)))
            }
            size => Ok(size),
        }
    }

    /// A rate of dropout.
    pub(super) fn rate(&self, key: &str, default: f64) -> Result<f64> {
        let rate = self.get(key)?.unwrap_or(default);
        if !(0.0..1.0).contains(&rate) {
            return Err(self.locate(key, Error::mismatch("a rate from 0 to below 1", rate)));
        }
        Ok(rate)
    }

    /// Whether `key` has a value other than `false` or an empty one.
    pub(super) fn is_set(&self, key: &str) -> bool {
        match self.values.get(key) {
            None | Some(Value::Null | Value::Bool(false)) => false,
            Some(Value::Object(entries)) => !entries.is_empty(),
            Some(Value::Array(items)) => !items.is_empty(),
            Some(_) => true,
        }
    }

    /// Fails if one of `keys` [is set](Self::is_set).
    pub(super) fn refuse(&self, keys: &[&str]) -> Result<()> {
        match keys.iter().find(|key| self.is_set(key)) {
            Some(key) => Err(self.unsupported(key, "")),
            None => Ok(()),
        }
    }

    /// Fails if `key` has another value than `supported`.
    pub(super) fn expect(&self, key: &str, supported: impl Into<Value>) -> Result<()> {
        let supported = supported.into();
        match self.get::<Value>(key)? {
            Some(value) if value != supported => {
                Err(self.unsupported(key, format!("; only {supported} is")))
            }
            _ => Ok(()),
        }
    }

    /// The entry of `choices` that `key` names.
    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(name) = self.get::<String>(key)? else { return Ok(None) };
        self.choose(key, &name, choices).map(Some)
    }

    /// The entry of `choices` for `name`, which came from `key`.
    pub(super) fn choose<T: Copy>(
        &self,
        key: &str,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<T> {
        if let Some((_, choice)) = choices.iter().find(|(known, _)| *known == name) {
            return Ok(*choice);
        }
        let names: Vec<&str> = choices.iter().map(|(known, _)| *known).collect();
        let name = shortened(name, 80, "...");
        let problem = format!("{key} = {name:?} is not supported; these are: {}", names.join(", "));
        Err(Error::invalid(problem).at(&self.file))
    }

    pub(super) fn unsupported(&self, key: &str, advice: impl Display) -> Error {
        let value = self.values.get(key).unwrap_or(&Value::Null).to_string();
        let value = shortened(&value, 80, "...");
        Error::invalid(format!("{key} = {value} is not supported{advice}")).at(&self.file)
    }

    pub(super) fn locate(&self, key: &str, error: Error) -> Error {
        error.at(key).at(&self.file)
    }

    pub(super) fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.values.insert(key.to_owned(), value.into());
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        format!("{:#}\n", Value::Object(self.values.clone())).into_bytes()
    }
}
