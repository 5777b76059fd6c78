//! The row-wise operations that follow the matmul in a fused layer.

use std::ops::Range;

use rten_simd::{Isa, SimdOp};

use super::gelu::Gelu;
use super::source::Source;
use crate::cpu::simd::vectorized;
use crate::cpu::vector::{Vector, for_each_span};
use crate::error::expect;
use crate::reference::{activation, elementwise, rowwise};
use crate::{Activation, Result, Tensor};

/// An operation on each output row of a [`Dense`](super::Dense).
#[derive(Clone, Debug)]
pub enum Tail {
    /// An activation function.
    Activate(Activation),
    /// Layer normalization.
    LayerNorm {
        /// `(nO)`.
        gain: Tensor,
        /// `(nO)`.
        bias: Tensor,
        /// What is added to the variance.
        epsilon: f64,
    },
    /// A softmax with this temperature.
    Softmax(f64),
    /// Adds the next of the addends that [`Dense::run`](super::Dense::run) is given.
    Add,
}

impl Tail {
    /// Checks that this operation can run on rows of `width`.
    pub(super) fn check_width(&self, width: usize) -> Result<()> {
        if let Self::LayerNorm { gain, bias, .. } = self {
            let counts = [gain.as_slice::<f32>()?.len(), bias.as_slice::<f32>()?.len()];
            expect("gain and bias counts", [width, width], counts)?;
        }
        Ok(())
    }
}

/// A layer's [`Tail`]s, with the values that they read in one run.
pub(super) struct BoundTail<'a> {
    steps: Vec<Step<'a>>,
    width: usize,
}

enum Step<'a> {
    Activate(Activation),
    LayerNorm { gain: &'a [f32], bias: &'a [f32], epsilon: f32 },
    Softmax { temperature: f64 },
    Add(Source<'a>),
}

impl<'a> BoundTail<'a> {
    /// Gives each [`Tail::Add`] its addend, which must be `(row_count, width)`.
    pub(super) fn new(
        tail: &'a [Tail],
        addends: &[Source<'a>],
        row_count: usize,
        width: usize,
    ) -> Result<Self> {
        let add_count = tail.iter().filter(|operation| matches!(operation, Tail::Add)).count();
        expect("addend count", add_count, addends.len())?;

        let mut steps = Vec::with_capacity(tail.len());
        let mut next_addend = 0;
        for operation in tail {
            steps.push(match operation {
                Tail::Activate(function) => Step::Activate(*function),
                Tail::LayerNorm { gain, bias, epsilon } => Step::LayerNorm {
                    gain: gain.as_slice()?,
                    bias: bias.as_slice()?,
                    epsilon: *epsilon as f32,
                },
                Tail::Softmax(temperature) => Step::Softmax { temperature: *temperature },
                Tail::Add => {
                    let addend = addends[next_addend];
                    next_addend += 1;
                    addend.check_shape(row_count, width)?;
                    Step::Add(addend)
                }
            });
        }
        Ok(Self { steps, width })
    }

    /// Applies the operations to `values`, which are these `rows` of the output. `spare` is scratch
    /// space of at least their length.
    pub(super) fn apply(&self, rows: Range<usize>, values: &mut [f32], spare: &mut [f32]) {
        let width = self.width;
        let spare = &mut spare[..values.len()];
        for step in &self.steps {
            match *step {
                Step::Add(addend) => vectorized!(add_rows(addend, rows.clone(), width, values)),
                Step::LayerNorm { gain, bias, epsilon } => {
                    LayerNorm { gain, bias, epsilon, values }.dispatch()
                }
                Step::Activate(Activation::Gelu) => Gelu { values }.dispatch(),
                Step::Activate(function) => {
                    spare.copy_from_slice(values);
                    vectorized!(activation::forward(function, spare, values));
                }
                Step::Softmax { temperature } => {
                    spare.copy_from_slice(values);
                    vectorized!(rowwise::softmax(width, temperature, spare, values));
                }
            }
        }
    }
}

/// Adds these `rows` of `addend` to `sums`.
#[inline(always)]
fn add_rows(addend: Source<'_>, rows: Range<usize>, width: usize, sums: &mut [f32]) {
    match addend {
        Source::Whole(values) => elementwise::accumulate(&values[rows.start * width..], sums),
        Source::Rows(all_rows) => {
            for (row, sum) in all_rows[rows].iter().zip(sums.chunks_exact_mut(width)) {
                if let Some(values) = row {
                    elementwise::accumulate(values, sum);
                }
            }
        }
    }
}

/// [`rowwise::layer_norm`] in place.
struct LayerNorm<'a> {
    gain: &'a [f32],
    bias: &'a [f32],
    epsilon: f32,
    values: &'a mut [f32],
}

/// Within one row each pass needs the result of the pass before, so the CPU would idle without other
/// rows to work on. This many take each pass together.
const NORM_ROWS: usize = 8;

impl SimdOp for LayerNorm<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let width = self.gain.len();
        let bias = &self.bias[..width];
        for group in self.values.chunks_mut(NORM_ROWS * width) {
            let mut means = [0.0; NORM_ROWS];
            for (mean, row) in means.iter_mut().zip(group.chunks_exact(width)) {
                *mean = mean_of(isa, row);
            }
            let mut scales = [0.0; NORM_ROWS];
            for ((scale, &mean), row) in
                scales.iter_mut().zip(&means).zip(group.chunks_exact(width))
            {
                *scale = (variance_of(isa, row, mean) + self.epsilon).sqrt().recip();
            }
            for ((row, &mean), &scale) in group.chunks_exact_mut(width).zip(&means).zip(&scales) {
                for_each_span(
                    isa,
                    width,
                    #[inline(always)]
                    |span| {
                        let normalized = (span.load(row) - mean) * scale;
                        span.store(normalized.mul_add(span.load(self.gain), span.load(bias)), row);
                    },
                );
            }
        }
    }
}

#[inline(always)]
fn mean_of<I: Isa>(isa: I, row: &[f32]) -> f32 {
    let mut sums = Vector::splat(isa, 0.0);
    for_each_span(
        isa,
        row.len(),
        #[inline(always)]
        |span| sums = sums + span.load(row),
    );
    sums.sum() / row.len() as f32
}

#[inline(always)]
fn variance_of<I: Isa>(isa: I, row: &[f32], mean: f32) -> f32 {
    let mut squares = Vector::splat(isa, 0.0);
    for_each_span(
        isa,
        row.len(),
        #[inline(always)]
        |span| {
            let deviations = span.masked(span.load(row) - mean);
            squares = deviations.mul_add(deviations, squares);
        },
    );
    squares.sum() / row.len() as f32
}
