//! The lowered graph: coarse operations on tensors whose row counts stay open.

use std::any::Any;
use std::sync::Arc;

use sinnet_ops::{Activation, Reduction};

use crate::layers::Index;
use crate::layers::kind::Storage;
use crate::layers::sparse_linear::Indexing;
use crate::{DType, Tensor};

/// A step's number, which also stands for the tensor that it makes.
pub type Id = usize;

/// A tensor's element type, and the size of each axis where that is fixed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub dtype: DType,
    pub dims: Vec<Option<usize>>,
}

/// One operation. The comments name its inputs, where there is more than a tensor `x`.
///
/// `lengths` and `columns` are `i64` vectors with an item for each sequence.
#[derive(Clone, Debug)]
pub enum Op {
    /// The next of the graph's inputs.
    Input,
    /// The largest of `nP` affine pieces, with weights `(nO, nP, nI)` and a bias `(nO, nP)`.
    Matmul {
        weights: Tensor,
        bias: Tensor,
    },
    Activate(Activation),
    LayerNorm {
        gain: Tensor,
        bias: Tensor,
    },
    Softmax {
        temperature: f64,
    },
    AddBias(Tensor),
    /// `a, b`, of one shape.
    Add,
    Subtract,
    Multiply,
    /// `x, factors`, with one factor for each row.
    ScaleRows,
    /// Any number of tensors, along their last axis.
    Concat,
    Select(Vec<Index>),
    /// Gives each row the shape that the type says.
    ReshapeRows,
    /// `(..., width)` to `(rows, width)`.
    JoinLeading,
    /// `y, x`: gives `y` the leading axes of `x`.
    RestoreLeading,
    Embed(Tensor),
    HashEmbed {
        table: Tensor,
        seed: u32,
    },
    /// `(n)` to `(n, 1)`, by sorted keys and their values.
    Remap {
        entries: Arc<[(i128, i128)]>,
        default: i128,
    },
    /// Keys `(n)` to each one's weight for each class.
    SparseWeights {
        weights: Tensor,
        indexing: Indexing,
    },
    /// Keys `(n)` to the first row with each, in the keys' order.
    FirstRows,
    /// Keys `(n)` to each one's place among the distinct ones.
    RowGroups,
    /// `x, rows`.
    TakeRows,
    /// `x, lengths`. Without `lengths`, all rows are one sequence.
    Window {
        radius: usize,
    },
    /// `x, lengths`, as are the next four.
    Reduce(Reduction),
    SoftmaxSequences,
    Flatten {
        pad: usize,
    },
    Unflatten {
        pad: usize,
    },
    Lstm {
        weights: Tensor,
        start: Tensor,
    },
    /// Any integers to `lengths`.
    AsLengths,
    /// `lengths` to each sequence's column in a padded batch: longest first, and the later of two equal ones.
    Columns,
    /// `lengths` to the rows to take, so that each sequence is reversed.
    ReversedRows,
    /// The `lengths` of a full batch `(steps, batch, width)`.
    FullLengths,
    /// Its `columns`.
    FullColumns,
    /// The `lengths` of `(..., length, width)`, with a sequence for each matrix of the last two axes.
    MatrixLengths,
    /// `x, lengths, columns` to `(steps, batch, width)`.
    Pad,
    /// `padded, lengths, columns` back to rows.
    Unpad,
    /// What an exporter put in for a layer that it knows and this crate does not, with the number of an output.
    Foreign(Arc<dyn Any + Send + Sync>, usize),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub op: Op,
    pub inputs: Vec<Id>,
    pub output: Type,
}

/// A [`Value`](crate::Value) with steps in the place of tensors.
#[derive(Clone, Debug, PartialEq)]
pub enum Traced {
    Tensor(Id),
    /// A list or a `Ragged`.
    Rows {
        storage: Storage,
        rows: Id,
        lengths: Id,
    },
    /// `lengths` are in the sequences' original order.
    Padded {
        data: Id,
        lengths: Id,
        columns: Id,
    },
    Tuple(Vec<Traced>),
}

/// Steps in running order.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub steps: Vec<Step>,
}

impl Type {
    pub fn new(dtype: DType, dims: impl Into<Vec<Option<usize>>>) -> Self {
        Self { dtype, dims: dims.into() }
    }

    /// The type of tensors like this one, with any number of rows.
    pub fn of(tensor: &Tensor) -> Self {
        let dims =
            tensor.shape().iter().enumerate().map(|(axis, &size)| (axis > 0).then_some(size));
        Self { dtype: tensor.dtype(), dims: dims.collect() }
    }

    pub fn lengths() -> Self {
        Self::new(DType::I64, [None])
    }

    pub fn width(&self) -> Option<usize> {
        self.dims.last().copied().flatten()
    }

    pub(super) fn with_width(&self, width: usize) -> Self {
        Self::new(self.dtype, [&self.dims[..self.dims.len() - 1], &[Some(width)]].concat())
    }

    pub(super) fn with_any_rows(&self) -> Self {
        Self::new(self.dtype, [&[None], self.dims.get(1..).unwrap_or_default()].concat())
    }
}

impl Step {
    /// Whether each row of its output comes from that row of its inputs alone.
    pub fn is_row_wise(&self) -> bool {
        use Op::*;
        match &self.op {
            Activate(_)
            | Add
            | Subtract
            | Multiply
            | ScaleRows
            | ReshapeRows
            | Embed(_)
            | HashEmbed { .. }
            | Remap { .. }
            | SparseWeights { .. } => true,
            Matmul { .. } | LayerNorm { .. } | Softmax { .. } | AddBias(_) | Concat => {
                self.output.dims.len() > 1
            }
            // With a list further on, numpy may put that list's axis first.
            Select(index) => {
                index.first() == Some(&(..).into())
                    && (index.len() <= 2
                        || !index.iter().any(|part| matches!(part, Index::List(_))))
            }
            _ => false,
        }
    }
}

impl Traced {
    /// Its steps, from left to right.
    pub fn ids(&self) -> Vec<Id> {
        match self {
            Self::Tensor(id) => vec![*id],
            Self::Rows { rows, lengths, .. } => vec![*rows, *lengths],
            Self::Padded { data, lengths, columns } => vec![*data, *lengths, *columns],
            Self::Tuple(items) => items.iter().flat_map(Self::ids).collect(),
        }
    }
}

impl Graph {
    /// Adds a step.
    pub fn push(&mut self, op: Op, inputs: impl Into<Vec<Id>>, output: Type) -> Id {
        self.steps.push(Step { op, inputs: inputs.into(), output });
        self.steps.len() - 1
    }

    pub fn type_of(&self, id: Id) -> &Type {
        &self.steps[id].output
    }

    /// Joined rows as a padded batch.
    pub fn pad(&mut self, rows: Id, lengths: Id, columns: Option<Id>) -> crate::Result<Traced> {
        let Type { dtype, dims } = self.type_of(rows).clone();
        let [_, width] = dims[..] else {
            return Err(crate::Error::mismatch("sequences of two axes", dims.len()));
        };
        let columns = columns.unwrap_or_else(|| self.push(Op::Columns, [lengths], Type::lengths()));
        Ok(Traced::Padded {
            data: self.push(
                Op::Pad,
                [rows, lengths, columns],
                Type::new(dtype, [None, None, width]),
            ),
            lengths,
            columns,
        })
    }

    /// The joined rows of a padded batch. Those of one that was just padded are at hand.
    pub fn unpad(&mut self, data: Id, lengths: Id, columns: Id) -> Id {
        match &self.steps[data] {
            Step { op: Op::Pad, inputs, .. } if inputs[1..] == [lengths, columns] => inputs[0],
            Step { output, .. } => self.push(
                Op::Unpad,
                [data, lengths, columns],
                Type::new(output.dtype, [None, output.width()]),
            ),
        }
    }
}
