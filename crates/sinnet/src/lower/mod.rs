//! A model's prediction as a graph of coarse operations. Compiled plans and the ONNX exporter read it.
//!
//! It is made for one kind of input, and holds the weights as they are then. None of it is stable.
#![allow(missing_docs)]

mod combinators;
mod graph;
mod leaves;

pub use graph::{Graph, Id, Op, Step, Traced, Type};

use crate::layers::Kind;
pub use crate::layers::kind::Storage;
pub use crate::layers::sparse_linear::Indexing;
use crate::{DType, Error, Node, Result};

/// The most steps of a graph. A layer that is shared is lowered at each of its uses.
const MAX_STEPS: usize = 1_000_000;

/// Lowers a layer that is not built in, or says why it cannot.
pub type Other<'a> = dyn Fn(&mut Graph, &Node, Traced) -> Result<Traced> + 'a;

impl Node {
    /// Adds this tree's steps to `graph`. An error has the path of the layer that cannot be lowered.
    pub fn lower(&self, graph: &mut Graph, x: Traced, other: &Other) -> Result<Traced> {
        Lowering { graph, other }.layer(self, x)
    }
}

struct Lowering<'a> {
    graph: &'a mut Graph,
    other: &'a Other<'a>,
}

impl Lowering<'_> {
    fn layer(&mut self, node: &Node, x: Traced) -> Result<Traced> {
        let kind = node.read().kind;
        node.enter(|| match kind {
            _ if self.graph.steps.len() > MAX_STEPS => {
                Err(Error::invalid(format!("the model is over the limit of {MAX_STEPS} steps")))
            }
            Some(kind) => self.combinator(kind, node, x),
            None => (self.other)(self.graph, node, x),
        })
    }

    /// Lowers one of several children, and names its position in any error.
    fn child(&mut self, index: usize, child: &Node, x: Traced) -> Result<Traced> {
        self.layer(child, x).map_err(|error| error.in_child(index))
    }

    /// Lowers an only child that maps a tensor to a tensor.
    fn on_tensor(&mut self, node: &Node, x: Id) -> Result<Id> {
        self.layer(&node.child(0)?, Traced::Tensor(x))?.tensor()
    }

    fn type_of(&self, id: Id) -> Type {
        self.graph.type_of(id).clone()
    }

    /// Adds a step whose output has the type of its first input.
    fn same(&mut self, op: Op, inputs: &[Id]) -> Id {
        self.graph.push(op, inputs, self.type_of(inputs[0]))
    }

    /// The width of rows of `f32`, which have at most `rank` axes.
    fn float_width(&self, id: Id, rank: usize) -> Result<usize> {
        let found = self.graph.type_of(id);
        let fits = found.dtype == DType::F32 && (2..=rank).contains(&found.dims.len());
        found.width().filter(|_| fits).ok_or_else(|| {
            Error::mismatch("rows of float32 with a fixed width", format!("{found:?}"))
        })
    }

    fn pairwise(&mut self, op: Op, a: Id, b: Id) -> Result<Id> {
        match (self.graph.type_of(a), self.graph.type_of(b)) {
            (left, right) if left == right && left.dtype == DType::F32 => {
                Ok(self.same(op, &[a, b]))
            }
            (left, right) => {
                Err(Error::mismatch(format!("float32 like {left:?}"), format!("{right:?}")))
            }
        }
    }
}

impl Traced {
    pub fn tensor(&self) -> Result<Id> {
        if let Self::Tensor(id) = self { Ok(*id) } else { Err(self.is_not("a tensor")) }
    }

    /// The step of [`Value::rows`](crate::Value::rows).
    fn rows(&self) -> Result<Id> {
        match self {
            Self::Tensor(id) | Self::Rows { rows: id, .. } | Self::Padded { data: id, .. } => {
                Ok(*id)
            }
            Self::Tuple(_) => Err(self.is_not("a tensor or sequences")),
        }
    }

    fn with_rows(&self, id: Id) -> Self {
        match *self {
            Self::Rows { storage, lengths, .. } => Self::Rows { storage, rows: id, lengths },
            Self::Padded { lengths, columns, .. } => Self::Padded { data: id, lengths, columns },
            _ => Self::Tensor(id),
        }
    }

    /// The rows and lengths of sequences that are stored in this way.
    fn stored_as(&self, wanted: Storage) -> Result<(Id, Id)> {
        match *self {
            Self::Rows { storage, rows, lengths } if storage == wanted => Ok((rows, lengths)),
            _ => Err(self.is_not(&format!("a {wanted:?}"))),
        }
    }

    fn items<const N: usize>(&self) -> Result<&[Self; N]> {
        let items = if let Self::Tuple(items) = self { items.as_array() } else { None };
        items.ok_or_else(|| self.is_not(&format!("a tuple of {N}")))
    }

    fn is_not(&self, expected: &str) -> Error {
        let found = match self {
            Self::Tensor(_) => "a tensor".into(),
            Self::Rows { storage, .. } => format!("a {storage:?}"),
            Self::Padded { .. } => "a Padded".into(),
            Self::Tuple(items) => format!("a tuple of {}", items.len()),
        };
        Error::mismatch(expected, found)
    }
}

/// Whether a plan may compute `node` without calling its forward function. Its children are another matter.
pub(crate) fn is_transparent(node: &Node) -> Option<Kind> {
    let state = node.read();
    state.kind.filter(|_| !state.is_watched && state.ops.is_tuned_cpu())
}
