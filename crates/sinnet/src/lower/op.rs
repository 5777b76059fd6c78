//! The operations of a lowered graph.

use std::any::Any;
use std::sync::Arc;

use sinnet_ops::{Activation, Attention, Reduction};

use crate::Tensor;
use crate::index::Index;

/// What a step computes. Unless its description lists inputs, it has one: a tensor `x`.
///
/// The inputs `lengths` and `columns` are `i64` vectors with an item for each sequence. `columns`
/// says where each sequence is on the batch axis of a padded tensor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Op {
    /// The next of the graph's inputs. It has no inputs of its own.
    Input,
    /// The largest of `nP` affine functions for each output. An affine layer has one piece.
    Matmul {
        /// `(nO, nP, nI)`.
        weights: Tensor,
        /// `(nO, nP)`.
        bias: Tensor,
    },
    /// Applies a function to each value.
    Activate(Activation),
    /// Normalizes each row.
    LayerNorm {
        /// `(width)`.
        gain: Tensor,
        /// `(width)`.
        bias: Tensor,
        /// What is added to the variance.
        epsilon: f64,
    },
    /// The softmax of each row.
    Softmax {
        /// What the row is divided by first.
        temperature: f64,
    },
    /// Zeroes values at random. Only the graphs that training makes for itself have it.
    Dropout,
    /// Adds a vector to each row.
    AddBias(Tensor),
    /// Inputs `a, b`, of one shape: `a + b`.
    Add,
    /// Inputs `a, b`, of one shape: `a - b`.
    Subtract,
    /// Inputs `a, b`, of one shape: `a * b`, value by value.
    Multiply,
    /// Inputs `x, factors`: multiplies each row by its own factor.
    ScaleRows,
    /// Joins any number of inputs along their last axis.
    Concat,
    /// `x[index]`, as in numpy.
    Select(Vec<Index>),
    /// Gives each row the shape that the step's type says.
    ReshapeRows,
    /// `(..., width)` to `(rows, width)`.
    JoinLeading,
    /// Inputs `y, x`: gives the matrix `y` the leading axes of `x`.
    RestoreLeading,
    /// Looks ids up in a table.
    Embed(Tensor),
    /// Inputs `ids, values, lengths`: for each sequence, the sum of the rows of a table that its ids
    /// name, each times its value.
    EmbedBag(Tensor),
    /// Sums the four rows of a table to which each id is hashed.
    HashEmbed {
        /// `(nV, nO)`.
        table: Tensor,
        /// The seed of the hash.
        seed: u32,
    },
    /// Replaces each of the keys `(n)` with its value: `(n, 1)`.
    Remap {
        /// Keys and their values, sorted by key.
        entries: Arc<[(i128, i128)]>,
        /// The value of any other key.
        default: i128,
    },
    /// The weight of each of the keys `(n)` for each class: `(n, classes)`.
    SparseWeights {
        /// `(classes * length)`.
        weights: Tensor,
        /// How a key finds its weights.
        indexing: Indexing,
    },
    /// For keys `(n)`, the first row with each distinct key, sorted by key.
    FirstRows,
    /// For keys `(n)`, the position of each among the sorted distinct keys.
    RowGroups,
    /// Inputs `x, rows`: those rows of `x`.
    TakeRows,
    /// Inputs `x, lengths`: puts each row between its neighbours. Without `lengths`, all rows are
    /// one sequence.
    Window {
        /// The number of neighbours on each side.
        radius: usize,
    },
    /// Inputs `x, lengths`: one row for each sequence.
    Reduce(Reduction),
    /// Inputs `x, lengths`: the softmax of each column within each sequence.
    SoftmaxSequences,
    /// Inputs `qkv, lengths`: [`Ops::attention`](crate::Ops::attention), without dropout.
    Attention(Attention),
    /// Inputs `x, lengths`: puts rows of zeros between and around the sequences.
    Flatten {
        /// The number of rows in each gap.
        pad: usize,
    },
    /// Inputs `x, lengths`: removes the rows that [`Flatten`](Self::Flatten) put in.
    Unflatten {
        /// The number of rows in each gap.
        pad: usize,
    },
    /// Inputs `x, lengths`: a stack of LSTM layers, with the params of [`Ops::lstm`](crate::Ops::lstm).
    Lstm {
        /// The weights and biases of all layers, as one vector.
        weights: Tensor,
        /// The starting state.
        start: Tensor,
    },
    /// Turns a vector of any integer type into `lengths`.
    AsLengths,
    /// The `columns` for `lengths`: longest first, and of two equal ones the later first.
    Columns,
    /// For `lengths`, the rows to take so that each sequence is reversed.
    ReversedRows,
    /// The `lengths` of a tensor `(steps, batch, width)` that has no padding.
    FullLengths,
    /// The `columns` of a tensor `(steps, batch, width)` that has no padding.
    FullColumns,
    /// The `lengths` of `(..., length, width)`, with a sequence for each matrix of the last two axes.
    MatrixLengths,
    /// Inputs `x, lengths, columns`: joined rows to `(steps, batch, width)`.
    Pad,
    /// Inputs `padded, lengths, columns`: back to joined rows.
    Unpad,
    /// An exporter's own description of a layer that has no lowering, and which of that layer's
    /// outputs this step is.
    Foreign(Arc<dyn Any + Send + Sync>, usize),
}

/// How a key of [`sparse_linear`](crate::layers::sparse_linear) finds its weights.
#[derive(Clone, Copy, Debug)]
pub struct Indexing {
    /// The number of classes.
    pub classes: usize,
    /// The number of weights for each class.
    pub length: usize,
    /// Whether the classes share weights, as they do in Thinc's first version of the layer.
    pub is_v1: bool,
}
