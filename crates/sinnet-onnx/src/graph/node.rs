//! Nodes and their attributes.

use std::fmt;

use bytes::Bytes;

use super::{Graph, SparseTensor, Tensor};
use crate::protobuf::Unread;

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
    /// Chooses among a model's functions that have the same domain and name.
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
    /// The message that it was read from, if it holds numbers or strings. Those can be encoded in
    /// several ways, so an attribute that is not edited is written back from here.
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
    /// A type, or a kind of value that is newer than Sinnet. One that came from a file is written back as it was.
    Other,
}

/// `domain` in its usual spelling: `ai.onnx` is another name for the empty domain.
pub(crate) fn canonical_domain(domain: &str) -> &str {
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

    /// The `op_type` if this is one of ONNX's standard operators, and else the empty string.
    ///
    /// Match on this, since an operator of another domain may have a standard one's name.
    pub fn standard_op(&self) -> &str {
        if canonical_domain(&self.domain).is_empty() { &self.op_type } else { "" }
    }

    /// The name of an input, unless it is left out.
    pub(crate) fn input(&self, index: usize) -> Option<&str> {
        self.inputs.get(index).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// The names of the values that it reads, once for each read. Its subgraphs count too.
    pub(crate) fn reads(&self) -> Vec<&str> {
        let own = self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty());
        own.chain(self.subgraphs().flat_map(Graph::outer_names)).collect()
    }

    /// The names of its outputs, without those that are left out.
    pub(crate) fn writes(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    /// Whether an attribute takes its value from the caller of the function that holds this node.
    pub(crate) fn has_references(&self) -> bool {
        self.attributes.iter().any(|found| matches!(found.value, AttributeValue::Reference(_)))
    }

    /// The attribute `name`, if it is there and is an integer.
    pub(crate) fn int(&self, name: &str) -> Option<i64> {
        match self.attribute(name)? {
            AttributeValue::Int(value) => Some(*value),
            _ => None,
        }
    }

    /// Whether the integer attribute `name` is there and is not 0.
    pub(crate) fn flag(&self, name: &str) -> bool {
        self.int(name).is_some_and(|value| value != 0)
    }

    /// The attribute `name`, if it is there and is a float.
    pub(crate) fn float(&self, name: &str) -> Option<f64> {
        match self.attribute(name)? {
            AttributeValue::Float(value) => Some((*value).into()),
            _ => None,
        }
    }

    /// The attribute `name`, if it is there and is a list of integers.
    pub(crate) fn ints(&self, name: &str) -> Option<&[i64]> {
        match self.attribute(name)? {
            AttributeValue::Ints(values) => Some(values),
            _ => None,
        }
    }

    /// The attribute `name`, if it is there and is a string.
    pub(crate) fn text(&self, name: &str) -> Option<&[u8]> {
        match self.attribute(name)? {
            AttributeValue::String(text) => Some(text),
            _ => None,
        }
    }

    /// The attribute `name`, if it is there and is a tensor.
    pub(crate) fn tensor(&self, name: &str) -> Option<&Tensor> {
        match self.attribute(name)? {
            AttributeValue::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The attribute `name`, if it is there and is a graph.
    pub(crate) fn graph(&self, name: &str) -> Option<&Graph> {
        match self.attribute(name)? {
            AttributeValue::Graph(graph) => Some(graph),
            _ => None,
        }
    }

    /// The value of a `Constant` node, unless that is sparse.
    pub(crate) fn constant(&self) -> Option<Tensor> {
        let ("Constant", [attribute]) = (self.standard_op(), self.attributes.as_slice()) else {
            return None;
        };
        match (attribute.name.as_str(), &attribute.value) {
            ("value", AttributeValue::Tensor(tensor)) => Some((**tensor).clone()),
            ("value_float", AttributeValue::Float(value)) => Some(Tensor::scalar(*value)),
            ("value_int", AttributeValue::Int(value)) => Some(Tensor::scalar(*value)),
            ("value_floats", AttributeValue::Floats(values)) => Some(Tensor::vector(values)),
            ("value_ints", AttributeValue::Ints(values)) => Some(Tensor::vector(values)),
            ("value_string", AttributeValue::String(text)) => {
                Tensor::from_strings([], [text.as_slice()]).ok()
            }
            ("value_strings", AttributeValue::Strings(texts)) => {
                Tensor::from_strings([texts.len()], texts.clone()).ok()
            }
            _ => None,
        }
    }

    /// A `Constant` node with `tensor` as its value. The node's output takes the tensor's name.
    pub fn from_constant(mut tensor: Tensor) -> Self {
        let no_inputs: [String; 0] = [];
        let output = std::mem::take(&mut tensor.name);
        Self::new("Constant", no_inputs, [output]).with("value", tensor)
    }
}

/// Such as `Relu node "act"`, or for one with no name `Relu node that makes "y"`.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} node", self.op_type)?;
        match (self.name.as_str(), self.writes().next()) {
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

/// Floats are compared by their bits, so that NaN equals itself and 0 differs from -0.
impl PartialEq for Attribute {
    fn eq(&self, other: &Self) -> bool {
        if self.name != other.name {
            return false;
        }
        match (&self.value, &other.value) {
            (AttributeValue::Float(a), AttributeValue::Float(b)) => a.to_bits() == b.to_bits(),
            (AttributeValue::Floats(a), AttributeValue::Floats(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.to_bits() == b.to_bits())
            }
            (AttributeValue::Other, AttributeValue::Other) => self.unread == other.unread,
            (a, b) => a == b,
        }
    }
}

/// Implements `From` for each Rust type, with the variant that holds it.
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
