//! Loading a model from a file or from bytes.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sinnet_base::{Error, Result};

use super::external::DataFiles;
use super::read::Reader;
use super::{MAX_FILE_SIZE, too_large};
use crate::graph::Model;

impl Model {
    /// Reads a model, and its external data, which must lie in the same folder or below it.
    ///
    /// External data beyond 128 MiB stays on disk, and must not be written to while the model is in use.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        load(path).map_err(|error| error.at(path.display()))
    }

    /// Reads a model that has no external data.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        decode(&mut Reader::default(), bytes.into())
    }
}

fn load(path: &Path) -> Result<Model> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_FILE_SIZE as u64 {
        return Err(too_large());
    }
    // A pipe has no size, so reading needs a limit of its own.
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes)?;

    let mut reader = Reader::new(DataFiles::beside(path));
    let mut model = decode(&mut reader, bytes)?;
    // A pipe has no canonical path either.
    let canonical_path = path.canonicalize().unwrap_or_else(|_| path.into());
    model.source_files = Some(reader.data_files.into_sources(canonical_path));
    Ok(model)
}

fn decode(reader: &mut Reader, bytes: Vec<u8>) -> Result<Model> {
    if bytes.len() > MAX_FILE_SIZE {
        return Err(too_large());
    }
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(Error::invalid(
            "this is a Git LFS pointer, not an ONNX model: run `git lfs pull`",
        ));
    }
    let model = reader.model(bytes.into())?;
    model.check()?;
    Ok(model)
}
