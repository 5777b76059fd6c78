//! External data: weights in files beside the model's.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use indexmap::IndexMap;
use sinnet_base::{Error, Result};

use super::entry::Entry;
use super::schema::tensor::{DATA_LOCATION, EXTERNAL_DATA};
use crate::graph::{MappedFile, Model, SourceFiles, Storage, Tensor};
use crate::protobuf::Encoded;

/// Smaller tensors stay in the model's file, where tools that infer shapes can read them.
const MIN_EXTERNAL_BYTES: usize = 1024;
/// Runtimes map tensors of this size into memory, so those must start at a page on any system.
const MIN_MAPPED_BYTES: usize = 1 << 20;
const PAGE_ALIGNMENT: usize = 1 << 16;
/// Smaller tensors start at a multiple of this.
const ALIGNMENT: usize = 64;

/// A model's data files are read whole until they come to this many bytes. The rest stay on disk.
const MAX_READ_BYTES: u64 = 128 << 20;
/// Tensors up to this size are read even from a file that stays on disk, since optimizing needs the
/// elements of shapes and scales.
const MAX_SMALL_TENSOR_BYTES: usize = 16 << 10;
/// The most bytes that are read in that way. Many tensors can point to the same few bytes.
const MAX_SMALL_TENSORS_TOTAL: usize = 32 << 20;

/// The data files of one model. Each is opened once, however many tensors lie in it.
#[derive(Default)]
pub(super) struct DataFiles {
    /// The folders that may hold data: first that of the model's path, then the one that the path
    /// links to. They differ in caches that link each file to a store. A model in memory has none.
    folders: Vec<PathBuf>,
    /// The content of each file that has been opened, by canonical path.
    contents: IndexMap<PathBuf, Data>,
    mapped: Vec<MappedFile>,
    bytes_read: u64,
    small_tensor_bytes: usize,
}

/// The bytes of a data file, or of a tensor in one.
#[derive(Clone)]
pub(super) struct Data {
    pub(super) bytes: Bytes,
    pub(super) is_on_disk: bool,
}

impl DataFiles {
    pub(super) fn beside(model_path: &Path) -> Self {
        // A path that cannot be resolved, such as a pipe's, just has no folder for data.
        let mut folders = Vec::new();
        if let Ok(absolute) = std::path::absolute(model_path)
            && let Some(parent) = absolute.parent()
            && let Ok(folder) = parent.canonicalize()
        {
            folders.push(folder);
        }
        if let Ok(target) = model_path.canonicalize()
            && let Some(folder) = target.parent()
        {
            folders.push(folder.to_owned());
        }
        Self { folders, ..Self::default() }
    }

    /// What the model at the canonical path `model` was loaded from.
    pub(super) fn into_sources(self, model: PathBuf) -> SourceFiles {
        SourceFiles {
            model,
            external_data: self.contents.into_keys().collect(),
            mapped: self.mapped,
        }
    }

    /// The bytes that the `entries` of a tensor's `external_data` point to.
    ///
    /// `implied_length` is what the tensor's type and shape need, if that is known.
    pub(super) fn tensor_data(
        &mut self,
        entries: &[Entry],
        implied_length: Option<usize>,
    ) -> Result<Data> {
        let Some(location) = value_of(entries, "location") else {
            return Err(Error::invalid("its external data has no location"));
        };
        self.data_at(Path::new(location), entries, implied_length)
            .map_err(|error| error.at(format!("external data {location:?}")))
    }

    fn data_at(
        &mut self,
        location: &Path,
        entries: &[Entry],
        implied_length: Option<usize>,
    ) -> Result<Data> {
        let path = self.resolve(location)?;
        let file = self.open(&path)?;
        let range = range_in_file(file.bytes.len(), entries, implied_length)?;
        let is_small = range.len() <= MAX_SMALL_TENSOR_BYTES
            && self.small_tensor_bytes < MAX_SMALL_TENSORS_TOTAL;
        if file.is_on_disk && is_small {
            self.small_tensor_bytes += range.len();
            // Through the mapping, the system would bring in megabytes around each.
            return Ok(Data { bytes: read_range(&path, range)?.into(), is_on_disk: false });
        }
        Ok(Data { bytes: file.bytes.slice(range), ..file })
    }

    fn open(&mut self, path: &Path) -> Result<Data> {
        if let Some(content) = self.contents.get(path) {
            return Ok(content.clone());
        }
        let size = fs::metadata(path)?.len();
        let content = if self.bytes_read + size <= MAX_READ_BYTES {
            self.bytes_read += size;
            Data { bytes: fs::read(path)?.into(), is_on_disk: false }
        } else {
            let file = MappedFile::open(path)?;
            let bytes = file.bytes();
            self.mapped.push(file);
            Data { bytes, is_on_disk: true }
        };
        self.contents.insert(path.into(), content.clone());
        Ok(content)
    }

    /// The canonical path of a data file. A model must not be able to read files outside its folder.
    fn resolve(&self, location: &Path) -> Result<PathBuf> {
        let Some(folder) = self.folders.first() else {
            return Err(Error::invalid(
                "a model in memory has no folder to find it in: give the model's path",
            ));
        };
        let outside = || Error::invalid("it lies outside the model's folder");
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !location.components().all(stays_inside) {
            return Err(outside());
        }
        // A link can still lead outside.
        let path = folder.join(location).canonicalize()?;
        if !self.folders.iter().any(|folder| path.starts_with(folder)) {
            return Err(outside());
        }
        if !path.is_file() {
            return Err(Error::invalid("it is no file"));
        }
        Ok(path)
    }
}

/// The part of a file of `size` bytes at the offset and length in `entries`.
fn range_in_file(
    size: usize,
    entries: &[Entry],
    implied_length: Option<usize>,
) -> Result<Range<usize>> {
    let start = number_of(entries, "offset")?.unwrap_or(0);
    let end = match number_of(entries, "length")?.or(implied_length) {
        Some(length) => start.saturating_add(length),
        // Only the end of the file can bound a type of unknown size.
        None => size.max(start),
    };
    if end > size {
        return Err(Error::invalid(format!("it has {size} bytes, and the tensor ends at {end}")));
    }
    Ok(start..end)
}

fn read_range(path: &Path, range: Range<usize>) -> Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(range.start as u64))?;
    let mut bytes = vec![0; range.len()];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// The value of the last entry with this key.
fn value_of<'a>(entries: &'a [Entry], key: &str) -> Option<&'a str> {
    entries.iter().rfind(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

fn number_of(entries: &[Entry], key: &str) -> Result<Option<usize>> {
    let Some(text) = value_of(entries, key) else { return Ok(None) };
    match text.parse() {
        Ok(number) => Ok(Some(number)),
        Err(_) => Err(Error::mismatch(format!("a number as the {key}"), format!("{text:?}"))),
    }
}

/// Which tensors go into the data file when a model is saved.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Externalize {
    /// Those that were external. If the model had external data, large new ones join them.
    AsLoaded,
    /// Those that were external, and all large ones.
    AllLarge,
}

/// Points tensors of `model` into a data file named `location`, and returns that file's content.
/// `None` if no tensor goes there.
pub(super) fn externalize(
    model: &mut Model,
    location: &str,
    which: Externalize,
) -> Option<Encoded> {
    if which == Externalize::AsLoaded && !had_external_data(model) {
        return None;
    }
    let mut data_file = None;
    model.visit_tensors(&mut |tensor| {
        let is_large = tensor.data.len() >= MIN_EXTERNAL_BYTES;
        let is_moved = match tensor.storage {
            Storage::External => true,
            Storage::New => is_large,
            Storage::Raw | Storage::Typed => is_large && which == Externalize::AllLarge,
        };
        if is_moved {
            move_into(data_file.get_or_insert_default(), location, tensor);
        }
    });
    data_file
}

fn had_external_data(model: &mut Model) -> bool {
    // Rewriting may have replaced all of its external tensors, so its source files count too.
    let mut found =
        model.source_files.as_ref().is_some_and(|files| !files.external_data.is_empty());
    model.visit_tensors(&mut |tensor| found |= tensor.storage == Storage::External);
    found
}

/// Appends the elements of `tensor` to `data_file`, and records their place in the tensor.
fn move_into(data_file: &mut Encoded, location: &str, tensor: &mut Tensor) {
    let length = tensor.data.len();
    let alignment = if length >= MIN_MAPPED_BYTES { PAGE_ALIGNMENT } else { ALIGNMENT };
    let offset = data_file.len().next_multiple_of(alignment);
    let padding = vec![0; offset - data_file.len()];
    data_file.append(&padding.into());
    data_file.append(&tensor.data);

    tensor.storage = Storage::External;
    tensor.unread = tensor.unread.without(&[EXTERNAL_DATA, DATA_LOCATION]);
    tensor.unread.add(Entry::new("location", location).to_field(EXTERNAL_DATA));
    tensor.unread.add(Entry::new("offset", offset).to_field(EXTERNAL_DATA));
    tensor.unread.add(Entry::new("length", length).to_field(EXTERNAL_DATA));
}
