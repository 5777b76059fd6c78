//! The content of a model file, and its layout.
//!
//! A file is a map of four lists: `nodes`, `attrs`, `params` and `shims`. Each has an entry for
//! every layer, in breadth-first order.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use sinnet_base::files::NewFile;

use super::fields::{Fields, optional, to_map};
use super::msgpack;
use crate::{Attr, Error, Result, Tensor};

/// The saved state of a tree, apart from any model: Thinc's `to_dict`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelDict {
    /// The layers, in breadth-first order.
    pub nodes: Vec<NodeDict>,
}

/// The saved state of one layer. `None` stands for what is declared but not set.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NodeDict {
    /// The layer's name.
    pub name: String,
    /// Its dims.
    pub dims: Vec<(String, Option<usize>)>,
    /// Its refs, as positions in [`ModelDict::nodes`].
    pub refs: Vec<(String, Option<usize>)>,
    /// Its attrs, each encoded on its own.
    pub attrs: Vec<(String, Vec<u8>)>,
    /// Its params.
    pub params: Vec<(String, Option<Tensor>)>,
    /// The state of each of its shims.
    pub shims: Vec<Vec<u8>>,
}

impl ModelDict {
    /// This state in Thinc's format.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes)?;
        Ok(bytes)
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file. If that is interrupted, the file stays as it was.
    #[doc(hidden)]
    pub fn to_disk(&self, path: &Path) -> Result<()> {
        let write = |file: &mut File| -> Result<()> {
            let mut output = BufWriter::new(file);
            self.write_to(&mut output)?;
            Ok(output.flush()?)
        };
        let new_file = NewFile::write(path, write).map_err(|error| error.at(path.display()))?;
        new_file.commit().map_err(|error| Error::from(error).at(path.display()))
    }

    /// Writes [`to_bytes`](Self::to_bytes) piece by piece, without a copy in memory.
    #[doc(hidden)]
    pub fn write_to(&self, output: &mut dyn Write) -> Result<()> {
        let start_list = |output: &mut dyn Write, name: &str| {
            msgpack::encode_to(output, &name.into())?;
            msgpack::start_list(output, self.nodes.len())
        };
        msgpack::start_map(output, 4)?;
        start_list(output, "nodes")?;
        for (index, node) in self.nodes.iter().enumerate() {
            let header = to_map(&[
                ("index", index.into()),
                ("name", node.name.as_str().into()),
                ("dims", to_map(&node.dims)),
                ("refs", to_map(&node.refs)),
            ]);
            msgpack::encode_to(output, &header)?;
        }
        start_list(output, "attrs")?;
        for node in &self.nodes {
            msgpack::encode_to(output, &to_map(&node.attrs))?;
        }
        start_list(output, "params")?;
        for node in &self.nodes {
            msgpack::encode_to(output, &to_map(&node.params))?;
        }
        start_list(output, "shims")?;
        for node in &self.nodes {
            msgpack::start_list(output, node.shims.len())?;
            for shim in &node.shims {
                msgpack::write_bytes(output, shim)?;
            }
        }
        Ok(())
    }

    /// Reads Thinc's format. Every size that `bytes` declare is checked against their length
    /// before anything is allocated, and nesting is limited to 64 levels.
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        let len = bytes.len();
        Self::read_from(&mut bytes, len)
    }

    /// [`from_bytes`](Self::from_bytes) for the next `len` bytes of `input`, which must have so many.
    #[doc(hidden)]
    pub fn read_from(input: &mut dyn Read, len: usize) -> Result<Self> {
        let dict = msgpack::decode_from(input, len).and_then(Self::from_document);
        dict.map_err(|error| error.at("not a valid model"))
    }

    fn from_document(document: Attr) -> Result<Self> {
        let mut file = Fields::new(document)?;
        let headers: Vec<Attr> = file.take("nodes", Attr::try_into)?;
        let layer_count = headers.len();
        let mut take_list = |key| file.take(key, |list| list_of_len(list, layer_count));
        let attrs = take_list("attrs")?;
        let params = take_list("params")?;
        let shims = take_list("shims")?;

        let mut nodes = Vec::new();
        let layers = headers.into_iter().zip(attrs).zip(params).zip(shims);
        for (((header, attrs), params), shims) in layers {
            let index = nodes.len();
            let node = read_node(header, attrs, params, shims);
            nodes.push(node.map_err(|error| error.at(format!("layer {index}")))?);
        }
        Ok(Self { nodes })
    }
}

fn list_of_len(list: Attr, len: usize) -> Result<Vec<Attr>> {
    let items = Vec::<Attr>::try_from(list)?;
    if items.len() != len {
        return Err(Error::mismatch(format!("{len} entries"), items.len()));
    }
    Ok(items)
}

fn read_node(header: Attr, attrs: Attr, params: Attr, shims: Attr) -> Result<NodeDict> {
    let mut header = Fields::new(header)?;
    Ok(NodeDict {
        name: header.take("name", Attr::try_into)?,
        dims: header.take("dims", |dims| Fields::new(dims)?.convert_all(read_dim))?,
        refs: header.take("refs", |refs| Fields::new(refs)?.convert_all(optional))?,
        attrs: Fields::new(attrs)?.convert_all(Attr::try_into)?,
        params: Fields::new(params)?.convert_all(optional)?,
        shims: read_shims(shims)?,
    })
}

fn read_shims(list: Attr) -> Result<Vec<Vec<u8>>> {
    let shims = Vec::<Attr>::try_from(list)?;
    shims.into_iter().map(Attr::try_into).collect()
}

/// Thinc saves a dim as it was given, which may be as one of numpy's integers.
fn read_dim(value: Attr) -> Result<Option<usize>> {
    optional(msgpack::plain_scalar(value))
}
