//! The kernels that every backend implements, and the sizes and settings that they carry.

use std::ops::Range;

use crate::Activation;

/// One operation on flat, row-major buffers, documented as `[inputs] -> [outputs]`.
///
/// An output holds arbitrary values at first, and the kernel writes all of it. One that is marked
/// *updated* keeps its values, for the kernel to change. All buffers have the same float type, unless
/// another type is named.
#[derive(Clone, Copy, Debug)]
pub enum Kernel<'a> {
    /// `[] -> [zeros]`, of any type.
    Zero,
    /// `[source] -> [updated target]`, of any type. Targets of spans do not overlap.
    CopySpans(&'a [Span]),
    /// `[source] -> [updated target]`, of any type.
    CopyColumns(Columns),
    /// `[integers] -> [u64]`. Negative numbers wrap.
    WidenIds,
    /// `[a, b] -> [a op b]`. A shorter `b` repeats.
    Binary(Binary),
    /// `[x] -> [updated total]`.
    Accumulate,
    /// `[x] -> [x * factor]`.
    Scale(f64),
    /// `[x] -> [the sum of its rows]`.
    SumRows(Matrix),
    /// `[x, a factor for each row] -> [y]`.
    ScaleRows(Matrix),
    /// `[a, b] -> [the dot product of each pair of rows]`.
    RowDots(Matrix),
    /// `[source] -> [updated target]`. Adds rows of the source to rows of the target.
    AddRows(RowPairs<'a>),
    /// `[x] -> [y, i32 winning rows]`. No sequence is empty, and its rows count from its own start.
    /// Ties go to the first row, and NaN wins.
    ReduceMax(Segments<'a>),
    /// `[dy, i32 winning rows] -> [dx]`.
    ReduceMaxBackward(Segments<'a>),
    /// `[w, start] -> [updated gates, cells, hidden]`. At first the gates hold what the layer's input
    /// contributes. The kernel adds what the previous step contributes, and activates them.
    Lstm(Recurrence<'a>),
    /// `[d_hidden, gates, cells, previous cells, w] -> [d_gates, d_start_cells, d_start_hidden]`.
    /// The last two are updated: they start as zeros, with a row for each sequence.
    LstmBackward(Recurrence<'a>),
    /// `[x] -> [the sum of its squares]`, as one `f64`.
    SumSquares,
    /// `[a, b] -> [a b]`.
    Gemm(MatmulSize),
    /// `[a, b] -> [updated total]`. Adds `a b` to the total.
    AddGemm(MatmulSize),
    /// `[x, w, b] -> [x wᵀ + b]`, with one piece.
    Affine(DenseSize),
    /// `[x, w, b] -> [y, u8 winning pieces]`. Ties go to the first piece, and NaN wins.
    Maxout(DenseSize),
    /// `[dy, u8 winning pieces, x, w] -> [dx, dw, db]`. If `dx` is not wanted, it is empty.
    MaxoutBackward(DenseSize),
    /// A maxout, then any of layer norm, dropout and a residual sum, with the result of each stage:
    /// `[x, w, b, gain, bias, residual] -> [best, u8 winning pieces, normalized, dropped, sum]`.
    /// The buffers of a stage that is left out are empty.
    MaxoutBlock(DenseSize, Option<Mask>),
    /// `[x] -> [f(x)]`.
    Activate(Activation),
    /// `[dy, x] -> [dy f'(x)]`.
    ActivateBackward(Activation),
    /// `[x, gain, bias] -> [y]`, with the epsilon that is added to the variance.
    LayerNorm(Matrix, f64),
    /// `[dy, x, gain] -> [dx, d_gain, d_bias]`.
    LayerNormBackward(Matrix, f64),
    /// The same for a block's layer norm that dropout follows. `dy` is the gradient of the dropout's
    /// output.
    LayerNormDropoutBackward(Matrix, Mask),
    /// `[x] -> [softmax(x / temperature)]`, for each row.
    Softmax(Matrix, f64),
    /// `[qkv, bias] -> [y]`. The bias is empty if there is none.
    Attention(Heads<'a>),
    /// `[dy, qkv, bias] -> [d_qkv, d_bias]`.
    AttentionBackward(Heads<'a>),
    /// `[x] -> [windows]`.
    Seq2Col(Windows<'a>),
    /// `[d_windows] -> [dx]`.
    Seq2ColBackward(Windows<'a>),
    /// `[table, u64 ids] -> [y]`.
    HashEmbed(HashedTable),
    /// `[dy, u64 ids] -> [updated d_table]`.
    HashEmbedBackward(HashedTable),
    /// `[x] -> [x * mask]`.
    Dropout(Mask),
    /// `[guess, target, mask] -> [d, summary]`, where `d = (guess - target) * mask * factor`.
    /// The summary is two `f64`: the sum of `d`'s squares, and the count of guesses outside 0 to 1.
    MaskedDifference(f64),
    /// `[] -> [weights, gradient, first moment, second moment, average]`, all updated.
    /// State that the step does not use is empty.
    Step(Step),
}

/// What Thinc's layer normalization adds to the variance, and so what that of a block does.
pub const LAYER_NORM_EPSILON: f64 = 1e-8;

/// A run of values to copy, in values from the start of each buffer.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Span {
    pub source: usize,
    pub target: usize,
    pub len: usize,
}

/// A block of `rows` by `width` values to copy between matrices of different widths.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Columns {
    pub rows: usize,
    pub width: usize,
    pub source_width: usize,
    pub source_start: usize,
    pub target_width: usize,
    pub target_start: usize,
}

/// An operation on pairs of values.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// The size of a matrix.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Matrix {
    pub rows: usize,
    pub width: usize,
}

/// The size of a matmul of `(m, k)` and `(k, n)`. Either matrix may be stored transposed.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct MatmulSize {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub transpose_a: bool,
    pub transpose_b: bool,
}

/// A dense layer: `x` is `(rows, n_in)`, `w` is `(n_out, pieces, n_in)`, `b` is `(n_out, pieces)`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct DenseSize {
    pub rows: usize,
    pub n_in: usize,
    pub n_out: usize,
    pub pieces: usize,
}

/// The shape of `seq2col`, which puts each row between its neighbours in the same sequence.
#[derive(Clone, Copy, Debug)]
pub struct Windows<'a> {
    /// The width of one row.
    pub width: usize,
    /// The number of neighbours on each side.
    pub radius: usize,
    /// The row at which each sequence starts, followed by the row count.
    pub bounds: &'a [usize],
}

/// Rows to add to other rows, in order.
#[derive(Clone, Copy, Debug)]
pub struct RowPairs<'a> {
    /// The width of one row.
    pub width: usize,
    /// Each is a row of the target and a row of the source.
    pub pairs: &'a [(u32, u32)],
}

/// Rows cut into sequences.
#[derive(Clone, Copy, Debug)]
pub struct Segments<'a> {
    /// The width of one row.
    pub width: usize,
    /// The row at which each sequence starts, followed by the row count.
    pub bounds: &'a [usize],
}

/// The shape of attention. `qkv` is `(rows, 3, count, head_width)`, and `y` is `(rows, count, head_width)`.
#[derive(Clone, Copy, Debug)]
pub struct Heads<'a> {
    /// The number of heads.
    pub count: usize,
    /// The width of one head's query, key or value.
    pub head_width: usize,
    /// The row at which each sequence starts, followed by the row count. Sequences may be empty.
    pub bounds: &'a [usize],
    /// The length of the longest sequence.
    pub max_length: usize,
    /// The bias is `(2 * bias_radius + 1, count)`.
    pub bias_radius: usize,
    /// Drops weights, as if they were a tensor `(rows, count, max_length)`. It never repeats.
    pub mask: Option<Mask>,
}

impl Heads<'_> {
    /// The width of all heads together.
    pub fn width(&self) -> usize {
        self.count * self.head_width
    }

    /// The factor for the dot product of a query and a key.
    pub fn scale(&self) -> f64 {
        (self.head_width as f64).sqrt().recip()
    }

    /// The rows of each sequence that has any.
    pub fn sequences(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds.windows(2).map(|ends| ends[0]..ends[1]).filter(|rows| !rows.is_empty())
    }

    /// Where the bias has its value for these two rows of one sequence.
    #[inline(always)]
    pub fn bias_position(&self, head: usize, query: usize, key: usize) -> usize {
        let distance = (key + self.bias_radius).saturating_sub(query).min(2 * self.bias_radius);
        distance * self.count + head
    }

    /// Where the mask has the first weight of this row of the batch.
    #[inline(always)]
    pub fn mask_position(&self, head: usize, row: usize) -> usize {
        (row * self.count + head) * self.max_length
    }
}

/// One direction of one LSTM layer, on rows that are ordered by step and then by sequence.
///
/// `w` is `(4 * width, width)`. `start` is the state before the first step: a row of cells, then a
/// row of hidden values. A row of gates is `4 * width` wide: forget, input, output, candidate.
#[derive(Clone, Copy, Debug)]
pub struct Recurrence<'a> {
    /// The number of cells.
    pub width: usize,
    /// The number of sequences at each step. It is above zero, and no more than at the step before.
    pub sizes: &'a [usize],
    /// Whether sequences are read from their last step to their first.
    pub is_reversed: bool,
}

/// An embedding table in which the hash of an id picks four rows.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct HashedTable {
    pub rows: usize,
    pub width: usize,
    pub seed: u32,
}

/// A dropout mask, computed from the position of each value rather than stored.
#[derive(Clone, Copy, Debug)]
pub struct Mask {
    /// Selects the random bits.
    pub key: u64,
    /// A value is kept when its 32 random bits, as a number, are at least this.
    pub threshold: u32,
    /// The factor for kept values.
    pub scale: f64,
    /// The mask repeats after this many values.
    pub period: usize,
}

/// One optimizer step on one tensor. The fields apply in order, and then the gradient is zeroed.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// `gradient += l2 * weights`.
    pub l2: f64,
    /// A gradient with a larger norm is scaled down to this one. Zero turns clipping off.
    pub clip: f64,
    /// Turns the gradient into Adam's direction. Plain descent has none.
    pub adam: Option<Adam>,
    /// `weights -= learn_rate * direction`.
    pub learn_rate: f64,
    /// `weights -= decay * weights`.
    pub decay: f64,
    /// `average += average_rate * (weights - average)`.
    pub average_rate: Option<f64>,
}

impl Step {
    /// How far an average moves towards the weights at its `t`th update. Early updates move it further,
    /// since it starts at zero.
    pub fn average_rate(t: u64, max_decay: f64) -> f64 {
        1.0 - ((1.0 + t as f64) / (10.0 + t as f64)).min(max_decay)
    }
}

/// Adam's constants. Bias correction is part of [`Step::learn_rate`].
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Adam {
    pub beta1: f64,
    pub beta2: f64,
    pub eps: f64,
    /// Whether the direction is the first moment alone, as in RAdam's first steps.
    pub is_momentum_only: bool,
}
