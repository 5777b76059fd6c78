//! Reading the JSON and MessagePack files of a pipeline's folder into typed values.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sinnet_base::{Error, Result};

/// The deepest nesting of lists and maps. A token pattern needs eight levels.
const MAX_DEPTH: usize = 64;

/// Calls `parse` with the content of a file. Any error names the file.
pub fn read_with<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let bytes = fs::read(path).map_err(|error| Error::from(error).at(path.display()))?;
    parse(&bytes).map_err(|error| error.at(path.display()))
}

/// Reads a JSON file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    read_with(path, |bytes| serde_json::from_slice(bytes).map_err(Error::invalid))
}

/// Reads a MessagePack file.
pub fn read_msgpack<T: DeserializeOwned>(path: &Path) -> Result<T> {
    read_with(path, |bytes| from_msgpack(bytes))
}

/// Decodes MessagePack. The result may borrow its strings from `bytes`.
pub fn from_msgpack<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut deserializer)
        .map_err(|error| Error::invalid(format!("the data is damaged or of another kind: {error}")))
}
