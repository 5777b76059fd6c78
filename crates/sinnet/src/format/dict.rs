//! The content of a file, between its bytes and a model.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};

use super::msgpack;
use crate::{Attr, Error, Node, Order, Result, Shim, Tensor};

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

impl Node {
    /// The state of this tree.
    pub fn to_dict(&self) -> Result<ModelDict> {
        self.to_dict_with(|shim| shim.to_bytes())
    }

    /// [`to_dict`](Self::to_dict), for a caller that saves shims in its own way.
    #[doc(hidden)]
    pub fn to_dict_with(&self, save_shim: fn(&dyn Shim) -> Result<Vec<u8>>) -> Result<ModelDict> {
        let nodes = self.walk(Order::BreadthFirst);
        let positions: HashMap<u64, usize> = nodes.iter().map(Node::id).zip(0..).collect();
        let saved = nodes.iter().map(|node| {
            save(node, &positions, save_shim).map_err(|error| self.locate(node, error))
        });
        Ok(ModelDict { nodes: saved.collect::<Result<_>>()? })
    }
}

fn save(
    node: &Node,
    positions: &HashMap<u64, usize>,
    save_shim: fn(&dyn Shim) -> Result<Vec<u8>>,
) -> Result<NodeDict> {
    let state = node.read().clone();
    let mut saved = NodeDict {
        name: state.name,
        dims: state.dims.into_iter().collect(),
        ..NodeDict::default()
    };
    for (name, reference) in state.refs {
        node.checked_ref(&name, reference.target().as_ref())?;
        saved.refs.push((
            name,
            reference.target().and_then(|target| positions.get(&target.id()).copied()),
        ));
    }
    for (name, attr) in state.attrs {
        let bytes = encode_attr(&attr).map_err(|error| error.about(format!("attr {name:?}")))?;
        saved.attrs.extend(bytes.map(|bytes| (name, bytes)));
    }
    saved.params = state.params.into_iter().map(|(name, param)| (name, param.value)).collect();
    saved.shims = state.shims.iter().map(|shim| save_shim(&**shim)).collect::<Result<_>>()?;
    Ok(saved)
}

pub(super) fn encode_attr(attr: &Attr) -> Result<Option<Vec<u8>>> {
    match attr {
        Attr::Custom(object) => object.to_bytes(),
        plain => msgpack::encode(plain).map(Some),
    }
}

impl ModelDict {
    /// This state in Thinc's format.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes)?;
        Ok(bytes)
    }

    /// Writes [`to_bytes`](Self::to_bytes) piece by piece, without a copy in memory.
    #[doc(hidden)]
    pub fn write_to(&self, output: &mut dyn Write) -> Result<()> {
        let start_column = |output: &mut dyn Write, name: &str| {
            msgpack::encode_to(output, &name.into())?;
            msgpack::start_list(output, self.nodes.len())
        };
        msgpack::start_map(output, 4)?;
        start_column(output, "nodes")?;
        for (index, node) in self.nodes.iter().enumerate() {
            let header = to_map(&[
                ("index", index.into()),
                ("name", node.name.as_str().into()),
                ("dims", to_map(&node.dims)),
                ("refs", to_map(&node.refs)),
            ]);
            msgpack::encode_to(output, &header)?;
        }
        start_column(output, "attrs")?;
        for node in &self.nodes {
            msgpack::encode_to(output, &to_map(&node.attrs))?;
        }
        start_column(output, "params")?;
        for node in &self.nodes {
            msgpack::encode_to(output, &to_map(&node.params))?;
        }
        start_column(output, "shims")?;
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
        let mut column = |name| {
            file.take(name, |list| match Vec::<Attr>::try_from(list)? {
                items if items.len() == headers.len() => Ok(items),
                items => Err(Error::mismatch(format!("{} entries", headers.len()), items.len())),
            })
        };
        let rest = column("attrs")?.into_iter().zip(column("params")?).zip(column("shims")?);
        let nodes = headers.into_iter().zip(rest).enumerate().map(
            |(index, (header, ((attrs, params), shims)))| {
                read_node(header, attrs, params, shims)
                    .map_err(|error| error.at(format!("layer {index}")))
            },
        );
        Ok(Self { nodes: nodes.collect::<Result<_>>()? })
    }
}

fn read_node(header: Attr, attrs: Attr, params: Attr, shims: Attr) -> Result<NodeDict> {
    let mut header = Fields::new(header)?;
    Ok(NodeDict {
        name: header.take("name", Attr::try_into)?,
        dims: header.take("dims", |dims| Fields::new(dims)?.convert(read_dim))?,
        refs: header.take("refs", |refs| Fields::new(refs)?.convert(optional))?,
        attrs: Fields::new(attrs)?.convert(Attr::try_into)?,
        params: Fields::new(params)?.convert(optional)?,
        shims: Vec::<Attr>::try_from(shims)?
            .into_iter()
            .map(Attr::try_into)
            .collect::<Result<_>>()?,
    })
}

/// Thinc saves a dim as it was given, which may be as one of numpy's integers.
fn read_dim(value: Attr) -> Result<Option<usize>> {
    optional(msgpack::plain_scalar(value))
}

pub(crate) fn to_map(entries: &[(impl AsRef<str>, impl Into<Attr> + Clone)]) -> Attr {
    Attr::Map(
        entries.iter().map(|(key, value)| (key.as_ref().into(), value.clone().into())).collect(),
    )
}

pub(crate) fn optional<T: TryFrom<Attr, Error = Error>>(value: Attr) -> Result<Option<T>> {
    if value == Attr::Nil { Ok(None) } else { value.try_into().map(Some) }
}

/// A map whose keys are distinct strings.
pub(crate) struct Fields(Vec<(String, Attr)>);

impl Fields {
    pub(crate) fn new(value: Attr) -> Result<Self> {
        let Attr::Map(entries) = value else { return Err(value.is_not("a map")) };
        let mut seen = HashSet::new();
        let entries = entries.into_iter().map(|(key, value)| match String::try_from(key)? {
            key if seen.insert(key.clone()) => Ok((key, value)),
            key => Err(Error::invalid(format!("key {key:?} occurs twice"))),
        });
        entries.collect::<Result<_>>().map(Self)
    }

    pub(crate) fn take<T>(
        &mut self,
        key: &str,
        convert: impl FnOnce(Attr) -> Result<T>,
    ) -> Result<T> {
        let index = self.0.iter().position(|(name, _)| name == key);
        let index = index.ok_or_else(|| Error::invalid(format!("key {key:?} is missing")))?;
        convert(self.0.swap_remove(index).1).map_err(|error| error.at(format!("{key:?}")))
    }

    fn convert<T>(self, convert: impl Fn(Attr) -> Result<T>) -> Result<Vec<(String, T)>> {
        let entries = self.0.into_iter().map(|(key, value)| match convert(value) {
            Ok(value) => Ok((key, value)),
            Err(error) => Err(error.at(format!("{key:?}"))),
        });
        entries.collect()
    }
}
