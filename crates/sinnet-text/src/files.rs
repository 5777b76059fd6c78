//! The files of a pipeline, in its folder or in memory, and their JSON and MessagePack.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sinnet_base::{Error, Result};

/// The deepest nesting of lists and maps. A token pattern needs eight levels.
const MAX_DEPTH: usize = 64;

/// The content of each file, by its path within the folder, such as `ner/moves`.
pub type FileMap = BTreeMap<String, Arc<Vec<u8>>>;

/// Where a pipeline's files are.
#[derive(Clone, Copy)]
pub enum Files<'a> {
    /// In a folder.
    Folder(&'a Path),
    /// In memory, as in a browser or while the pipeline is trained.
    Memory(&'a FileMap),
}

impl<'a> Files<'a> {
    /// The file with a path such as `ner/moves`.
    pub fn file(self, name: &str) -> File<'a> {
        File { files: self, name: name.into() }
    }
}

/// One of the [`Files`], which need not exist. Every error of its methods names it.
pub struct File<'a> {
    files: Files<'a>,
    name: String,
}

impl<'a> File<'a> {
    /// What errors call it.
    pub fn path(&self) -> PathBuf {
        match self.files {
            Files::Folder(folder) => folder.join(&self.name),
            Files::Memory(_) => self.name.clone().into(),
        }
    }

    /// Whether there is such a file.
    pub fn exists(&self) -> bool {
        match self.files {
            Files::Folder(_) => self.path().is_file(),
            Files::Memory(files) => files.contains_key(&self.name),
        }
    }

    /// Puts its path before an error's message.
    pub fn locate(&self, error: Error) -> Error {
        error.at(self.path().display())
    }

    /// Calls `parse` with its content.
    pub fn read<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        match self.files {
            Files::Folder(_) => read_with(&self.path(), parse),
            Files::Memory(files) => {
                parse(self.content_in(files)?).map_err(|error| self.locate(error))
            }
        }
    }

    /// Reads it as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(from_json)
    }

    /// Reads it as MessagePack.
    pub fn msgpack<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(|bytes| from_msgpack(bytes))
    }

    /// A reader of its content, and the number of bytes.
    pub fn open(&self) -> Result<(Box<dyn Read + 'a>, usize)> {
        if let Files::Memory(files) = self.files {
            let content = self.content_in(files)?;
            return Ok((Box::new(content), content.len()));
        }
        let file = fs::File::open(self.path()).map_err(|error| self.locate(error.into()))?;
        let len = usize::try_from(file.metadata()?.len()).map_err(Error::invalid)?;
        Ok((Box::new(BufReader::new(file)), len))
    }

    fn content_in(&self, files: &'a FileMap) -> Result<&'a [u8]> {
        match files.get(&self.name) {
            Some(content) => Ok(content),
            None => Err(self.locate(Error::invalid("the pipeline has no such file"))),
        }
    }
}

/// Calls `parse` with the content of a file. Any error names the file.
pub fn read_with<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let bytes = fs::read(path).map_err(|error| Error::from(error).at(path.display()))?;
    parse(&bytes).map_err(|error| error.at(path.display()))
}

/// Reads a JSON file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    read_with(path, from_json)
}

fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(Error::invalid)
}

/// Decodes MessagePack. The result may borrow its strings from `bytes`.
pub fn from_msgpack<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut deserializer)
        .map_err(|error| Error::invalid(format!("the data is damaged or of another kind: {error}")))
}
