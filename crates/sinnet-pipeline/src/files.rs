//! The files of a pipeline's components: in its folder, or in memory while it is trained.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use sinnet::{Error, ModelDict, Result};
use sinnet_text::files::{from_msgpack, read_with};

/// The content of each file, by its path within the folder, such as `ner/moves`.
pub type FileMap = BTreeMap<String, Arc<Vec<u8>>>;

#[derive(Clone, Copy)]
pub(crate) enum Files<'a> {
    Folder(&'a Path),
    Memory(&'a FileMap),
}

impl<'a> Files<'a> {
    pub(crate) fn file(self, name: &str) -> File<'a> {
        File { files: self, name: name.into() }
    }
}

/// One of the [`Files`], which need not exist. Every error of its methods names it.
pub(crate) struct File<'a> {
    files: Files<'a>,
    name: String,
}

impl<'a> File<'a> {
    pub(crate) fn path(&self) -> PathBuf {
        match self.files {
            Files::Folder(folder) => folder.join(&self.name),
            Files::Memory(_) => self.name.clone().into(),
        }
    }

    pub(crate) fn exists(&self) -> bool {
        match self.files {
            Files::Folder(_) => self.path().is_file(),
            Files::Memory(files) => files.contains_key(&self.name),
        }
    }

    pub(crate) fn locate(&self, error: Error) -> Error {
        error.at(self.path().display())
    }

    /// Calls `parse` with its content.
    pub(crate) fn read<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        match self.files {
            Files::Folder(_) => read_with(&self.path(), parse),
            Files::Memory(files) => {
                parse(self.content_in(files)?).map_err(|error| self.locate(error))
            }
        }
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(|bytes| serde_json::from_slice(bytes).map_err(Error::invalid))
    }

    pub(crate) fn msgpack<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(|bytes| from_msgpack(bytes))
    }

    /// A network's file. It is not held whole in memory beside the weights.
    pub(crate) fn weights(&self) -> Result<ModelDict> {
        let (mut reader, len) = self.open()?;
        let saved = ModelDict::read_from(&mut reader, len).map_err(|error| self.locate(error))?;
        // Scores of NaN would give every token the first label, and no error.
        for (name, param) in saved.nodes.iter().flat_map(|node| &node.params) {
            if let Some(param) = param
                && !param.ops().sum_squares(param)?.is_finite()
            {
                let problem = format!("a param {name:?} has values that are not finite");
                return Err(self.locate(Error::invalid(problem)));
            }
        }
        Ok(saved)
    }

    /// A reader of its content, and the number of bytes.
    pub(crate) fn open(&self) -> Result<(Box<dyn Read + 'a>, usize)> {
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
