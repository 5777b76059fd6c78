//! Writing nodes one by one. The optimizer merges what is written twice.

use std::cell::RefCell;

use sinnet_onnx::{AttributeValue, DataType, Graph, Node, Tensor};

/// A value of the graph that is being written.
#[derive(Clone, Copy)]
pub(super) struct Wire<'a> {
    builder: &'a Builder,
    number: usize,
}

#[derive(Default)]
pub(super) struct Builder {
    graph: RefCell<Graph>,
    names: RefCell<Vec<String>>,
}

/// What can stand where a node needs an input: a wire, or a constant.
pub(super) trait Operand<'a> {
    fn wire(self, builder: &'a Builder) -> Wire<'a>;
}

impl<'a> Operand<'a> for Wire<'a> {
    fn wire(self, _: &'a Builder) -> Wire<'a> {
        self
    }
}

macro_rules! constants {
    ($($type:ty => $make:expr),*) => {$(
        impl<'a> Operand<'a> for $type {
            fn wire(self, builder: &'a Builder) -> Wire<'a> {
                builder.constant($make(self))
            }
        }
    )*};
}

constants!(f32 => Tensor::scalar, i64 => Tensor::scalar, u64 => Tensor::scalar, Tensor => std::convert::identity);

pub(super) type Attributes<'a> = &'a [(&'a str, AttributeValue)];

impl Builder {
    pub(super) fn named(&self, name: String) -> Wire<'_> {
        self.names.borrow_mut().push(name);
        Wire { builder: self, number: self.names.borrow().len() - 1 }
    }

    fn fresh(&self, stem: &str) -> Wire<'_> {
        let name = format!("{}_{}", stem.to_lowercase(), self.names.borrow().len());
        self.named(name)
    }

    pub(super) fn constant(&self, tensor: Tensor) -> Wire<'_> {
        let wire = self.fresh(if tensor.len() > 8 { "weights" } else { "constant" });
        self.graph.borrow_mut().initializers.push(tensor.named(wire.name()));
        wire
    }

    pub(super) fn list(&self, values: &[i64]) -> Wire<'_> {
        self.constant(Tensor::vector(values))
    }

    /// A node of any domain, with `count` outputs.
    pub(super) fn call(
        &self,
        domain: &str,
        op: &str,
        inputs: &[Wire],
        attributes: Attributes,
        count: usize,
    ) -> Vec<Wire<'_>> {
        let outputs: Vec<Wire> = (0..count).map(|_| self.fresh(op)).collect();
        let mut node = Node::new(op, inputs.iter().map(Wire::name), outputs.iter().map(Wire::name));
        node.domain = domain.into();
        let node =
            attributes.iter().fold(node, |node, (name, value)| node.with(name, value.clone()));
        self.graph.borrow_mut().nodes.push(node);
        outputs
    }

    pub(super) fn node(&self, op: &str, inputs: &[Wire], attributes: Attributes) -> Wire<'_> {
        self.call("", op, inputs, attributes, 1)[0]
    }

    pub(super) fn concat(&self, parts: &[Wire], axis: i64) -> Wire<'_> {
        self.node("Concat", parts, &[("axis", axis.into())])
    }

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
        self.builder.node(op, &[self, other.wire(self.builder)], &[])
    }

    /// For operators that take axes, a shape or the like as their second input.
    pub(super) fn with_list(self, op: &str, values: &[i64]) -> Self {
        self.binary(op, Tensor::vector(values))
    }

    pub(super) fn cast(self, to: DataType) -> Self {
        self.builder.node("Cast", &[self], &[("to", i64::from(to.0).into())])
    }

    /// The rows at `indices`.
    pub(super) fn take(self, indices: impl Operand<'a>) -> Self {
        self.binary("Gather", indices)
    }

    pub(super) fn choose(self, yes: impl Operand<'a>, no: impl Operand<'a>) -> Self {
        self.builder.node("Where", &[self, yes.wire(self.builder), no.wire(self.builder)], &[])
    }

    pub(super) fn slice(self, axis: i64, start: i64, end: i64, step: i64) -> Self {
        let [start, end, axis, step] =
            [start, end, axis, step].map(|value| self.builder.list(&[value]));
        self.builder.node("Slice", &[self, start, end, axis, step], &[])
    }

    /// The sizes of the axes from `start` up to `end`, as a vector.
    pub(super) fn sizes(self, start: i64, end: i64) -> Self {
        self.unary("Shape").slice(0, start, end, 1)
    }

    /// A 0 in `shape` is a size, since batches may be empty.
    pub(super) fn reshape(self, shape: &[Self]) -> Self {
        self.builder.node(
            "Reshape",
            &[self, self.builder.concat(shape, 0)],
            &[("allowzero", 1.into())],
        )
    }

    /// For a vector of one size `n`: `0, 1, ..., n - 1`.
    pub(super) fn count_up(self) -> Self {
        self.builder.node(
            "Range",
            &[0i64.wire(self.builder), self.take(0i64), 1i64.wire(self.builder)],
            &[],
        )
    }

    /// For a shape: that many zeros.
    pub(super) fn zeros(self, data_type: DataType) -> Self {
        self.builder
            .constant(Tensor::from_patterns(data_type, Vec::new(), [0]))
            .binary("Expand", self)
    }
}

macro_rules! arithmetic {
    ($($name:ident::$method:ident => $op:literal),*) => {$(
        impl<'a, Right: Operand<'a>> std::ops::$name<Right> for Wire<'a> {
            type Output = Self;
            fn $method(self, right: Right) -> Self {
                self.binary($op, right)
            }
        }
    )*};
}

arithmetic!(Add::add => "Add", Sub::sub => "Sub", Mul::mul => "Mul", Div::div => "Div", Rem::rem => "Mod");
arithmetic!(BitXor::bitxor => "BitwiseXor", BitAnd::bitand => "BitwiseAnd");
