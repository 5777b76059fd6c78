//! Nodes and their attributes.

use std::fmt;

use bytes::Bytes;

use super::{Graph, SparseTensor, Tensor};
use crate::file::Unread;

/// One call of an operator or of a model's own function.
///
/// ```
/// # use sinnet_onnx::Node;
/// let node = Node::new("Softmax", ["x"], ["y"]).with("axis", -1);
/// assert_eq!(node.attribute("axis"), Some(&(-1).into()));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// The operator, such as `Relu`.
    pub op_type: String,
    /// The operator's domain, which is empty for the standard ones.
    pub domain: String,
    /// The names of the values that it reads. An empty name leaves an optional one out.
    pub inputs: Vec<String>,
    /// The names of the values that it makes.
    pub outputs: Vec<String>,
    /// Its settings and subgraphs.
    pub attributes: Vec<Attribute>,
    /// A name for people, which may be empty.
    pub name: String,
    pub(crate) overload: String,
    pub(crate) unread: Unread,
}

/// A node's setting.
#[derive(Clone, Debug)]
pub struct Attribute {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: AttributeValue,
    pub(crate) unread: Unread,
    /// The message that held a plain value. It has several spellings, and keeps its own until edited.
    pub(crate) source: Option<Bytes>,
}

/// The value of an [`Attribute`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum AttributeValue {
    Float(f32),
    Int(i64),
    String(Vec<u8>),
    Tensor(Box<Tensor>),
    Graph(Box<Graph>),
    SparseTensor(Box<SparseTensor>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Strings(Vec<Vec<u8>>),
    Tensors(Vec<Tensor>),
    Graphs(Vec<Graph>),
    SparseTensors(Vec<SparseTensor>),
    /// In a function's body: the value of the caller's attribute of this name.
    Reference(String),
    /// Types, and kinds of the future. One that came from a file is written back as it was.
    Other,
}

/// `ai.onnx` is another name for the empty domain.
pub(crate) fn canonical(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

impl Node {
    /// A standard operator with no attributes.
    pub fn new(
        op_type: &str,
        inputs: impl IntoIterator<Item: Into<String>>,
        outputs: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        Self {
            op_type: op_type.into(),
            inputs: inputs.into_iter().map(Into::into).collect(),
            outputs: outputs.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Sets an attribute.
    pub fn with(mut self, name: &str, value: impl Into<AttributeValue>) -> Self {
        self.attributes.retain(|attribute| attribute.name != name);
        self.attributes.push(Attribute::new(name, value));
        self
    }

    /// The value of an attribute.
    pub fn attribute(&self, name: &str) -> Option<&AttributeValue> {
        self.attributes.iter().find(|attribute| attribute.name == name).map(|found| &found.value)
    }

    /// The graphs among its attributes, such as the branches of an `If`.
    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.iter().flat_map(|attribute| match &attribute.value {
            AttributeValue::Graph(graph) => std::slice::from_ref(&**graph),
            AttributeValue::Graphs(graphs) => graphs,
            _ => &[],
        })
    }

    /// The same graphs, to edit.
    pub fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Graph> {
        self.attributes.iter_mut().flat_map(|attribute| match &mut attribute.value {
            AttributeValue::Graph(graph) => std::slice::from_mut(&mut **graph),
            AttributeValue::Graphs(graphs) => graphs,
            _ => &mut [],
        })
    }

    /// The operator if it is a standard one, and else the empty string.
    pub fn standard_op(&self) -> &str {
        if canonical(&self.domain).is_empty() { &self.op_type } else { "" }
    }

    /// The name of an input, unless it is left out.
    pub(crate) fn input(&self, index: usize) -> Option<&str> {
        self.inputs.get(index).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// Every value that it reads, in its subgraphs too, as often as it does.
    pub(crate) fn reads(&self) -> Vec<&str> {
        let own = self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty());
        own.chain(self.subgraphs().flat_map(Graph::outer_names)).collect()
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    pub(crate) fn has_references(&self) -> bool {
        self.attributes.iter().any(|found| matches!(found.value, AttributeValue::Reference(_)))
    }

    pub(crate) fn int(&self, name: &str) -> Option<i64> {
        match self.attribute(name)? {
            AttributeValue::Int(value) => Some(*value),
            _ => None,
        }
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.int(name).is_some_and(|value| value != 0)
    }

    pub(crate) fn float(&self, name: &str) -> Option<f64> {
        match self.attribute(name)? {
            AttributeValue::Float(value) => Some((*value).into()),
            _ => None,
        }
    }

    pub(crate) fn ints(&self, name: &str) -> Option<&[i64]> {
        match self.attribute(name)? {
            AttributeValue::Ints(values) => Some(values),
            _ => None,
        }
    }

    pub(crate) fn text(&self, name: &str) -> Option<&[u8]> {
        match self.attribute(name)? {
            AttributeValue::String(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn tensor(&self, name: &str) -> Option<&Tensor> {
        match self.attribute(name)? {
            AttributeValue::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub(crate) fn graph(&self, name: &str) -> Option<&Graph> {
        match self.attribute(name)? {
            AttributeValue::Graph(graph) => Some(graph),
            _ => None,
        }
    }

    /// The value of a `Constant` node, unless that is sparse.
    pub(crate) fn constant(&self) -> Option<Tensor> {
        let ("Constant", [attribute]) = (self.standard_op(), &self.attributes[..]) else {
            return None;
        };
        match (&attribute.name[..], &attribute.value) {
            ("value", AttributeValue::Tensor(tensor)) => Some((**tensor).clone()),
            ("value_float", AttributeValue::Float(value)) => Some(Tensor::scalar(*value)),
            ("value_int", AttributeValue::Int(value)) => Some(Tensor::scalar(*value)),
            ("value_floats", AttributeValue::Floats(values)) => Some(Tensor::vector(values)),
            ("value_ints", AttributeValue::Ints(values)) => Some(Tensor::vector(values)),
            ("value_string", AttributeValue::String(text)) => {
                Tensor::from_strings([], [&text[..]]).ok()
            }
            ("value_strings", AttributeValue::Strings(texts)) => {
                Tensor::from_strings([texts.len()], texts.clone()).ok()
            }
            _ => None,
        }
    }

    /// The `Constant` node that makes `tensor`, under its name.
    pub fn holding(tensor: Tensor) -> Self {
        Self::new("Constant", [""; 0], [tensor.name.clone()]).with("value", tensor.named(""))
    }
}

/// Such as `Relu node "act"`, or for one with no name `Relu node that makes "y"`.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} node", self.op_type)?;
        match (&self.name[..], self.writes().next()) {
            ("", None) => Ok(()),
            ("", Some(output)) => write!(f, " that makes {output:?}"),
            (name, _) => write!(f, " {name:?}"),
        }
    }
}

impl Attribute {
    /// An attribute with nothing but its value.
    pub fn new(name: &str, value: impl Into<AttributeValue>) -> Self {
        Self { name: name.into(), value: value.into(), unread: Unread::default(), source: None }
    }
}

impl PartialEq for Attribute {
    fn eq(&self, other: &Self) -> bool {
        let same_bits =
            |a: &[f32], b: &[f32]| a.iter().map(|x| x.to_bits()).eq(b.iter().map(|x| x.to_bits()));
        self.name == other.name
            && match (&self.value, &other.value) {
                (AttributeValue::Float(a), AttributeValue::Float(b)) => same_bits(&[*a], &[*b]),
                (AttributeValue::Floats(a), AttributeValue::Floats(b)) => same_bits(a, b),
                (AttributeValue::Other, AttributeValue::Other) => self.unread == other.unread,
                (a, b) => a == b,
            }
    }
}

macro_rules! attribute_values {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for AttributeValue {
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

attribute_values!(f32 => Float, i64 => Int, &str => String, Tensor => Tensor, Graph => Graph);
attribute_values!(Vec<f32> => Floats, Vec<i64> => Ints);
