//! Weights in files beside the model's.

use std::fs;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use indexmap::IndexMap;
use sinnet_base::{Error, Result};

use super::wire::{Encoded, Field};
use super::write;
use crate::graph::{DataType, Model, Storage, element_count};

/// Smaller tensors stay in the model's file, where tools that infer shapes can read them.
const LEAST_MOVED: usize = 1024;

/// The data files of one model. Each is read once, however many tensors lie in it.
#[derive(Default)]
pub(super) struct DataFiles {
    /// The folder in which the model was named, and the one in which it really lies. They differ
    /// in caches that link each file to a store.
    folders: Vec<PathBuf>,
    read: IndexMap<PathBuf, Bytes>,
}

impl DataFiles {
    pub(super) fn beside(model: &Path) -> Self {
        let named =
            std::path::absolute(model).ok().and_then(|path| path.parent()?.canonicalize().ok());
        let real = model.canonicalize().ok().and_then(|path| Some(path.parent()?.to_owned()));
        Self { folders: named.into_iter().chain(real).collect(), read: IndexMap::new() }
    }

    pub(super) fn paths(self) -> impl Iterator<Item = PathBuf> {
        self.read.into_keys()
    }

    /// The bytes that a tensor's `external_data` points to.
    pub(super) fn slice(
        &mut self,
        entries: &[(String, String)],
        data_type: DataType,
        shape: &[usize],
    ) -> Result<Bytes> {
        let value =
            |key: &str| entries.iter().rfind(|entry| entry.0 == key).map(|entry| &entry.1[..]);
        let number = |key: &str| {
            let parse = |text: &str| {
                text.parse::<usize>().map_err(|_| {
                    Error::mismatch(format!("a number as the {key}"), format!("{text:?}"))
                })
            };
            value(key).map(parse).transpose()
        };
        let location =
            value("location").ok_or_else(|| Error::invalid("its external data has no location"))?;
        let here = |error: Error| error.at(format!("external data {location:?}"));
        let file = self.file(Path::new(location)).map_err(here)?;
        let start = number("offset").map_err(here)?.unwrap_or(0);
        let implied_length = element_count(shape).and_then(|count| data_type.byte_count(count));
        let end = match number("length").map_err(here)?.or(implied_length) {
            Some(length) => start.saturating_add(length),
            // Only the end of the file can bound a type of unknown size.
            None => file.len().max(start),
        };
        if end > file.len() {
            return Err(here(Error::invalid(format!(
                "it has {} bytes, and the tensor ends at {end}",
                file.len()
            ))));
        }
        Ok(file.slice(start..end))
    }

    fn file(&mut self, location: &Path) -> Result<Bytes> {
        let Some(folder) = self.folders.first() else {
            return Err(Error::invalid(
                "a model in memory has no folder to find it in: give the model's path",
            ));
        };
        let outside = || Error::invalid("it lies outside the model's folder");
        if !location
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(outside());
        }
        let path = folder.join(location).canonicalize()?;
        if !self.folders.iter().any(|folder| path.starts_with(folder)) {
            return Err(outside());
        }
        if !path.is_file() {
            return Err(Error::invalid("it is no file"));
        }
        if !self.read.contains_key(&path) {
            self.read.insert(path.clone(), fs::read(&path)?.into());
        }
        Ok(self.read[&path].clone())
    }
}

/// Points tensors of `model` into a file named `location`, and returns that file's content.
///
/// Tensors that were external stay so, and large new ones join them. With `all_large`, every large
/// one does.
pub(super) fn move_out(model: &mut Model, location: &str, all_large: bool) -> Option<Encoded> {
    let mut has_external = model.origin.len() > 1;
    model.visit_tensors(&mut |tensor| has_external |= tensor.storage == Storage::External);
    if !has_external && !all_large {
        return None;
    }
    let (mut file, mut is_used) = (Encoded::default(), false);
    model.visit_tensors(&mut |tensor| {
        let length = tensor.data.len();
        let moves = length >= LEAST_MOVED && (all_large || tensor.storage == Storage::New);
        if moves || tensor.storage == Storage::External {
            // Runtimes map large tensors into memory, which starts at a page.
            let offset = file.len().next_multiple_of(if length >= 1 << 20 { 1 << 16 } else { 64 });
            file.append(&vec![0; offset - file.len()].into());
            file.append(&tensor.data);
            is_used = true;
            (tensor.storage, tensor.unread) = (Storage::External, tensor.unread.without(&[13, 14]));
            let place = [
                ("location", location.into()),
                ("offset", offset.to_string()),
                ("length", length.to_string()),
            ];
            for (key, value) in place {
                tensor.unread.add(Field::delimited(13, write::entry(key, &value).to_vec().into()));
            }
        }
    });
    is_used.then_some(file)
}
