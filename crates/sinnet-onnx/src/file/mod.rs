//! Reading and writing files.

mod external;
mod npz;
mod read;
mod save;
mod wire;
mod write;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use external::DataFiles;
pub use npz::{load_npz, save_npz};
use read::Reader;
use sinnet_base::{Error, Result};
use wire::Field;
pub(crate) use wire::Unread;

use crate::graph::{Graph, Model, Node, Storage};

/// The most that protobuf's readers take.
const MAX_FILE_SIZE: usize = i32::MAX as usize;
const METADATA: u32 = 14;

fn too_large() -> Error {
    Error::invalid(
        "over the limit of 2 GiB for an ONNX file: a larger model needs a path, and external data",
    )
}

impl Model {
    /// Reads a model, and its external data, which must lie in the same folder or below it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let load = || {
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            if size > MAX_FILE_SIZE as u64 {
                return Err(too_large());
            }
            let mut bytes = Vec::with_capacity(size as usize);
            file.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes)?;
            let mut reader = Reader::new(DataFiles::beside(path));
            let model = Self::decode(&mut reader, bytes)?;
            let origin = path.canonicalize().into_iter().chain(reader.data_files.paths()).collect();
            Ok(Self { origin, ..model })
        };
        load().map_err(|error: Error| error.at(path.display()))
    }

    /// Reads a model that has no external data.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::decode(&mut Reader::default(), bytes.into())
    }

    fn decode(reader: &mut Reader, bytes: Vec<u8>) -> Result<Self> {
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

    /// The model with all its weights in it, which must come to less than 2 GiB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.check()?;
        let mut inline = self.clone();
        inline.visit_tensors(&mut |tensor| {
            if tensor.storage == Storage::External {
                tensor.storage = Storage::Raw;
            }
        });
        let encoded = write::model(&inline);
        if encoded.len() > MAX_FILE_SIZE { Err(too_large()) } else { Ok(encoded.to_vec()) }
    }

    /// The keys and values of its metadata.
    pub fn metadata(&self) -> Vec<(String, String)> {
        self.unread.all(METADATA).flat_map(read::entry).collect()
    }

    /// Sets one key of its metadata.
    pub fn set_metadata(&mut self, key: &str, value: &str) {
        let has_key = |field: &Field| read::entry(field).is_ok_and(|entry| entry.0 == key);
        self.unread.retain(|field| field.number != METADATA || !has_key(field));
        self.unread.add(Field::delimited(METADATA, write::entry(key, value).to_vec().into()));
    }

    /// Names the program that made the model.
    pub fn set_producer(&mut self, name: &'static str, version: &'static str) {
        self.unread = self.unread.without(&[2, 3]);
        [(2, name), (3, version)]
            .into_iter()
            .for_each(|(number, text)| self.unread.add(Field::delimited(number, text.into())));
    }

    /// The name and version of the tool that made it, or the empty string.
    pub fn producer(&self) -> String {
        let parts = [2, 3].map(|number| self.unread.all(number).flat_map(Field::text).last());
        parts.map(Option::unwrap_or_default).join(" ").trim().into()
    }
}

impl Graph {
    /// The values that its quantization annotations and its nodes' sharding name. Those fields are
    /// unread, so these names must stay.
    pub(crate) fn annotated_names(&self) -> Vec<String> {
        let annotations = self.unread.all(14).flat_map(Field::bytes);
        let quantized =
            annotations.flat_map(wire::fields).flatten().flat_map(|field| match field.number {
                1 => field.text(),
                _ => read::entry(&field).map(|entry| entry.1),
            });
        let sharded = self.nodes.iter().filter(|node| node.is_sharded());
        quantized
            .chain(sharded.flat_map(|node| [&node.inputs[..], &node.outputs].concat()))
            .collect()
    }
}

impl Node {
    pub(crate) fn is_sharded(&self) -> bool {
        self.unread.all(10).next().is_some()
    }
}
