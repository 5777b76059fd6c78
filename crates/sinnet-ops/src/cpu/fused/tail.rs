//! The row-wise operations that follow the matmul in a fused layer.

use super::rows::{Share, Tile, spread};
use super::source::Source;
use crate::cpu::simd::vectorized;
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
    },
    /// A softmax with this temperature.
    Softmax(f64),
    /// Adds the next of the addends that [`Dense::run`](super::Dense::run) is given.
    Add,
}

impl Tail {
    /// Checks that this operation can run on rows of `width`.
    pub(super) fn check_width(&self, width: usize) -> Result<()> {
        if let Self::LayerNorm { gain, bias } = self {
            let counts = [gain.as_slice::<f32>()?.len(), bias.as_slice::<f32>()?.len()];
            expect("gain and bias counts", [width, width], counts)?;
        }
        Ok(())
    }
}

/// A layer's [`Tail`]s, with the values that they read in one run.
pub(super) struct BoundTail<'a> {
    steps: Vec<Step<'a>>,
    /// The addend of a final [`Tail::Add`]. Adding it while the output is written saves a pass.
    final_addend: Option<&'a [f32]>,
    width: usize,
}

enum Step<'a> {
    Activate(Activation),
    LayerNorm { gain: &'a [f32], bias: &'a [f32] },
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
                Tail::LayerNorm { gain, bias } => {
                    Step::LayerNorm { gain: gain.as_slice()?, bias: bias.as_slice()? }
                }
                Tail::Softmax(temperature) => Step::Softmax { temperature: *temperature },
                Tail::Add => {
                    let addend = addends[next_addend];
                    next_addend += 1;
                    addend.check_shape(row_count, width)?;
                    Step::Add(addend)
                }
            });
        }

        let mut final_addend = None;
        if let Some(&Step::Add(Source::Whole(addend))) = steps.last() {
            final_addend = Some(addend);
            steps.pop();
        }
        Ok(Self { steps, final_addend, width })
    }

    /// Applies the operations to `values`, the compact rows of a share's tiles, and writes the share's
    /// output. `spare` is as long as `values`, and both are overwritten.
    pub(super) fn apply<'b>(
        &self,
        mut values: &'b mut [f32],
        mut spare: &'b mut [f32],
        (tiles, first_row, output): Share<'_>,
    ) {
        let width = self.width;
        for step in &self.steps {
            // Only adding works in place. The others write to `spare`, and then the two trade roles.
            match *step {
                Step::Add(addend) => {
                    vectorized!(add_rows(tiles, addend, width, values));
                    continue;
                }
                Step::Activate(function) => {
                    vectorized!(activation::forward(function, values, spare));
                }
                Step::LayerNorm { gain, bias } => {
                    vectorized!(rowwise::layer_norm(values, gain, bias, spare));
                }
                Step::Softmax { temperature } => {
                    vectorized!(rowwise::softmax(width, temperature, values, spare));
                }
            }
            std::mem::swap(&mut values, &mut spare);
        }
        vectorized!(spread(tiles, values, self.final_addend, width, first_row, output));
    }
}

/// Adds the matching rows of `addend`, a full matrix, to the `compact` rows of `tiles`.
#[inline(always)]
fn add_rows(tiles: &[Tile], addend: Source<'_>, width: usize, compact: &mut [f32]) {
    let rows = tiles.iter().flat_map(|tile| tile.rows.clone());
    for (row, sum) in rows.zip(compact.chunks_exact_mut(width)) {
        match addend {
            Source::Whole(values) => elementwise::accumulate(&values[row * width..], sum),
            Source::Rows(rows) => {
                if let Some(values) = rows[row] {
                    elementwise::accumulate(values, sum);
                }
            }
        }
    }
}
