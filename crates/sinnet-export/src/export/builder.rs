//! Writing ONNX nodes as if they were arithmetic: `(x + 1f32).unary("Sqrt")` adds a constant and two nodes.
//!
//! Nothing is shared or cached here, since the optimizer merges what is written twice. Values are
//! numbered as they are made, so the order of the calls decides the names in an exported file.

use std::cell::RefCell;

use sinnet::Result;
use sinnet_onnx::{AttributeValue, DataType, Graph, Node, Tensor};

use crate::tensors::to_onnx_tensor;

/// The version of the standard operators that an export uses.
pub(super) const OPSET: i64 = 18;

/// A constant with more elements than this is named `weights`.
const MAX_SMALL_CONSTANT: usize = 8;

/// A value of the graph that is being written.
#[derive(Clone, Copy)]
pub(super) struct Wire<'a> {
    builder: &'a Builder,
    number: usize,
}

/// The graph that is being written. It has cells, so that every wire can add to it.
#[derive(Default)]
pub(super) struct Builder {
    graph: RefCell<Graph>,
    /// The name of each wire, by its number.
    names: RefCell<Vec<String>>,
}

/// What can stand where a node needs an input: a wire, or a constant.
pub(super) trait Operand<'a> {
    fn into_wire(self, builder: &'a Builder) -> Wire<'a>;
}

impl<'a> Operand<'a> for Wire<'a> {
    fn into_wire(self, _: &'a Builder) -> Wire<'a> {
        self
    }
}

impl<'a> Operand<'a> for Tensor {
    fn into_wire(self, builder: &'a Builder) -> Wire<'a> {
        builder.constant(self)
    }
}

macro_rules! scalar_operands {
    ($($scalar:ty),*) => {$(
        impl<'a> Operand<'a> for $scalar {
            fn into_wire(self, builder: &'a Builder) -> Wire<'a> {
                builder.constant(Tensor::scalar(self))
            }
        }
    )*};
}

scalar_operands!(f32, i64, u64);

/// A node's attributes, each with its name.
type Attributes<'a> = &'a [(&'a str, AttributeValue)];

impl Builder {
    /// A wire for a value that no node makes, such as an input of the graph.
    pub(super) fn named(&self, name: String) -> Wire<'_> {
        let mut names = self.names.borrow_mut();
        names.push(name);
        Wire { builder: self, number: names.len() - 1 }
    }

    /// An optional input that is left out.
    pub(super) fn absent(&self) -> Wire<'_> {
        self.named(String::new())
    }

    fn new_wire(&self, stem: &str) -> Wire<'_> {
        let number = self.names.borrow().len();
        self.named(format!("{}_{number}", stem.to_lowercase()))
    }

    pub(super) fn constant(&self, tensor: Tensor) -> Wire<'_> {
        let stem = if tensor.len() > MAX_SMALL_CONSTANT { "weights" } else { "constant" };
        let wire = self.new_wire(stem);
        self.graph.borrow_mut().initializers.push(tensor.named(wire.name()));
        wire
    }

    /// One of the model's tensors as a constant.
    pub(super) fn weights(&self, tensor: &sinnet::Tensor) -> Result<Wire<'_>> {
        Ok(self.constant(to_onnx_tensor(tensor)?))
    }

    /// A constant `int64` vector.
    pub(super) fn ints(&self, values: &[i64]) -> Wire<'_> {
        self.constant(Tensor::vector(values))
    }

    /// Adds a node of any domain, and returns its outputs. The standard domain is the empty one.
    pub(super) fn call(
        &self,
        domain: &str,
        op: &str,
        inputs: &[Wire],
        attributes: Attributes,
        output_count: usize,
    ) -> Vec<Wire<'_>> {
        let outputs: Vec<Wire> = (0..output_count).map(|_| self.new_wire(op)).collect();
        let mut node = Node::new(op, inputs.iter().map(Wire::name), outputs.iter().map(Wire::name));
        node.domain = domain.into();
        for (name, value) in attributes {
            node = node.with(name, value.clone());
        }
        self.graph.borrow_mut().nodes.push(node);
        outputs
    }

    /// Adds a standard node with one output.
    pub(super) fn node(&self, op: &str, inputs: &[Wire], attributes: Attributes) -> Wire<'_> {
        self.call("", op, inputs, attributes, 1)[0]
    }

    pub(super) fn concat(&self, parts: &[Wire], axis: i64) -> Wire<'_> {
        self.node("Concat", parts, &[("axis", axis.into())])
    }

    /// Zeros, in the shape that the vector `shape` holds.
    pub(super) fn zeros<'a>(&'a self, shape: Wire<'a>, data_type: DataType) -> Wire<'a> {
        self.constant(Tensor::from_patterns(data_type, Vec::new(), [0])).expand(shape)
    }

    /// `0, 1, ..., n - 1`, for a vector `count` that holds only `n`.
    pub(super) fn range<'a>(&'a self, count: Wire<'a>) -> Wire<'a> {
        let start = 0i64.into_wire(self);
        let limit = count.take(0i64);
        let step = 1i64.into_wire(self);
        self.node("Range", &[start, limit, step], &[])
    }

    /// Takes out the nodes and constants that were written.
    pub(super) fn finish(&self) -> Graph {
        self.graph.take()
    }
}

impl<'a> Wire<'a> {
    pub(super) fn builder(self) -> &'a Builder {
        self.builder
    }

    pub(super) fn name(&self) -> String {
        self.builder.names.borrow()[self.number].clone()
    }

    pub(super) fn unary(self, op: &str) -> Self {
        self.builder.node(op, &[self], &[])
    }

    pub(super) fn binary(self, op: &str, other: impl Operand<'a>) -> Self {
        self.builder.node(op, &[self, other.into_wire(self.builder)], &[])
    }

    pub(super) fn less(self, other: impl Operand<'a>) -> Self {
        self.binary("Less", other)
    }

    /// A reduction such as `ReduceSum` along `axis`, which stays with a size of 1.
    pub(super) fn reduce(self, op: &str, axis: i64) -> Self {
        self.binary(op, Tensor::vector(&[axis]))
    }

    /// The running sums of a vector.
    pub(super) fn cumulative_sum(self) -> Self {
        self.binary("CumSum", 0i64)
    }

    pub(super) fn cast(self, to: DataType) -> Self {
        self.builder.node("Cast", &[self], &[("to", i64::from(to.0).into())])
    }

    /// The rows at `indices`.
    pub(super) fn take(self, indices: impl Operand<'a>) -> Self {
        self.binary("Gather", indices)
    }

    /// `if_true` where this `bool` tensor is true, and `if_false` elsewhere.
    pub(super) fn choose(self, if_true: impl Operand<'a>, if_false: impl Operand<'a>) -> Self {
        let inputs = [self, if_true.into_wire(self.builder), if_false.into_wire(self.builder)];
        self.builder.node("Where", &inputs, &[])
    }

    /// `start:end:step` of one axis. An `end` of `i64::MAX` goes to the end.
    pub(super) fn slice(self, axis: i64, start: i64, end: i64, step: i64) -> Self {
        let [start, end, axis, step] = [start, end, axis, step].map(|n| self.builder.ints(&[n]));
        self.builder.node("Slice", &[self, start, end, axis, step], &[])
    }

    /// The sizes of the axes from `start` up to `end`, as a vector.
    pub(super) fn sizes(self, start: i64, end: i64) -> Self {
        self.unary("Shape").slice(0, start, end, 1)
    }

    /// The size of one axis, as a vector of one item. Shapes are joined from such vectors.
    pub(super) fn size(self, axis: i64) -> Self {
        self.sizes(axis, axis + 1)
    }

    /// Reshapes to the sizes in the vectors `parts`, joined.
    pub(super) fn reshape(self, parts: &[Self]) -> Self {
        let shape = self.builder.concat(parts, 0);
        // Batches may be empty, so a 0 must be a size, rather than mean "as in the input".
        self.builder.node("Reshape", &[self, shape], &[("allowzero", 1.into())])
    }

    pub(super) fn unsqueeze(self, axes: &[i64]) -> Self {
        self.binary("Unsqueeze", Tensor::vector(axes))
    }

    pub(super) fn transpose(self, order: Vec<i64>) -> Self {
        self.builder.node("Transpose", &[self], &[("perm", order.into())])
    }

    /// Broadcasts to the shape that the vector `shape` holds.
    pub(super) fn expand(self, shape: Self) -> Self {
        self.binary("Expand", shape)
    }
}

macro_rules! operators {
    ($($name:ident::$method:ident => $op:literal,)*) => {$(
        impl<'a, Right: Operand<'a>> std::ops::$name<Right> for Wire<'a> {
            type Output = Self;
            fn $method(self, right: Right) -> Self {
                self.binary($op, right)
            }
        }
    )*};
}

operators! {
    Add::add => "Add",
    Sub::sub => "Sub",
    Mul::mul => "Mul",
    Div::div => "Div",
    Rem::rem => "Mod",
    BitXor::bitxor => "BitwiseXor",
    BitAnd::bitand => "BitwiseAnd",
}
