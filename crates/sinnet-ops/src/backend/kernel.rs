//! The coarse operations that every backend implements.

/// One operation on flat, row-major buffers, documented as `[inputs] -> [outputs]`.
///
/// Outputs hold arbitrary values on entry and are written whole, unless marked as updated.
/// Buffers share one float type, unless another type is named.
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
    /// `[x] -> [the sum of its squares]`, as one `f64`.
    SumSquares,
    /// `[a, b] -> [a b]`.
    Gemm(Product),
    /// `[x, w, b] -> [x wᵀ + b]`, with one piece.
    Affine(Dense),
    /// `[x, w, b] -> [y, u8 winning pieces]`. Ties go to the first piece, and NaN wins.
    Maxout(Dense),
    /// `[dy, u8 winning pieces, x, w] -> [dx, dw, db]`.
    MaxoutBackward(Dense),
    /// `[x] -> [f(x)]`.
    Activate(Activation),
    /// `[dy, x] -> [dy f'(x)]`.
    ActivateBackward(Activation),
    /// `[x, gain, bias] -> [y]`.
    LayerNorm(Matrix),
    /// `[dy, x, gain] -> [dx, d_gain, d_bias]`.
    LayerNormBackward(Matrix),
    /// `[x] -> [softmax(x / temperature)]`, for each row.
    Softmax(Matrix, f64),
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

/// Added to the variance in layer normalization.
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
}

/// A function applied to each value.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`. NaN stays NaN.
    Relu,
}

/// The size of a matrix.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Matrix {
    pub rows: usize,
    pub width: usize,
}

/// The product of `(m, k)` and `(k, n)`, each of which may be stored transposed.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Product {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub transpose_a: bool,
    pub transpose_b: bool,
}

/// A dense layer: `x` is `(rows, n_in)`, `w` is `(n_out, pieces, n_in)`, `b` is `(n_out, pieces)`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Dense {
    pub rows: usize,
    pub n_in: usize,
    pub n_out: usize,
    pub pieces: usize,
}

/// Each row beside its neighbours within the same sequence.
#[derive(Clone, Copy, Debug)]
pub struct Windows<'a> {
    /// The width of one row.
    pub width: usize,
    /// The number of neighbours on each side.
    pub reach: usize,
    /// The row at which each sequence starts, followed by the row count.
    pub bounds: &'a [usize],
}

/// An embedding table in which each id names four rows.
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
    /// A value is kept when its 32 random bits reach this.
    pub threshold: u32,
    /// The factor for kept values.
    pub scale: f64,
    /// The mask repeats after this many values.
    pub period: usize,
}

/// One optimizer step on one tensor, in the order of its fields. It ends with a zero gradient.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// `gradient += l2 * weights`.
    pub l2: f64,
    /// The gradient is scaled down to this norm, unless it is zero.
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

/// Adam's constants. Bias correction is part of [`Step::learn_rate`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Adam {
    pub beta1: f64,
    pub beta2: f64,
    pub eps: f64,
}
