//! Matrix multiplication with 16-bit or 8-bit integers, from `f32` inputs to `f32` outputs.
//!
//! ```text
//! c[row, column] = row_scale * column_scale * Σ input[row, k] * weight[k, column] + bias[column]
//! ```
//!
//! The weights are rounded once, with a scale for each column. Each input row is rounded when it
//! comes, with a scale from its own largest value. So no input is ever clipped, and a row's result
//! does not depend on the other rows. A row with a NaN or an infinity gives a row of NaN.
//!
//! A row's error grows with its scale, and a later softmax sees that error whole. So the rows that
//! are far larger than expected are listed, for the caller to multiply in `f32`. So are those whose
//! products are hardly larger than their errors.
//!
//! | Module | Its job |
//! |---|---|
//! | [`layout`] | How integers are laid out for an instruction, and how large they may be |
//! | [`balance`] | A factor for each input, which evens out inputs of different sizes |
//! | [`inputs`] | Rounding the input rows |
//! | [`panels`] | Rounding and packing the weights |
//! | [`noise`] | Finding the rows whose products drown in the errors of rounding |
//! | [`tile`] | The loops, for any instruction set |
//! | [`kernel`] | The choice among the instruction sets, which have a module each |

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
#[cfg(target_arch = "aarch64")]
mod arm;
mod balance;
mod inputs;
mod kernel;
mod layout;
mod noise;
mod panels;
mod portable;
#[cfg(test)]
mod tests;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::cell::RefCell;
use std::ops::Range;

use inputs::Inputs;
pub(super) use kernel::IntegerKernel;
pub use layout::Precision;
use noise::NoiseCheck;
use panels::Panels;
use rten_simd::{Isa, SimdOp};
use tile::Block;

use super::gemm::Column;
use crate::Result;

/// A row is *far* if it is more than this many times as large as the largest that is expected.
const MAX_GROWTH: f32 = 2.0;

thread_local! {
    /// The rounded rows of this thread's latest multiplication, whose memory the next one reuses.
    static INPUTS: RefCell<Inputs> = RefCell::default();
}

/// The right-hand matrix of a multiplication, `(depth, width)`, as integers, with a bias for each column.
pub(super) struct Quantized {
    kernel: IntegerKernel,
    /// Each input is multiplied with its factor, and its weights have been divided by that.
    factors: Vec<f32>,
    panels: Panels,
    /// The largest scale of a row that is not far.
    max_scale: f32,
    noise_check: Option<NoiseCheck>,
}

impl Quantized {
    /// Rounds and packs `columns`. `ranges` has the largest magnitude that is expected of each input,
    /// and is as long as a column. Larger inputs are not clipped.
    pub(super) fn new(
        kernel: IntegerKernel,
        columns: &[Column<'_>],
        ranges: &[f32],
        checks_noise: bool,
    ) -> Result<Self> {
        let factors = balance::input_factors(columns, ranges, kernel.layout().precision);
        let panels = Panels::new(kernel.layout(), columns, &factors)?;
        let max_magnitude = MAX_GROWTH * balance::largest_input(ranges, &factors);
        let max_scale = max_magnitude / kernel.layout().max_input(ranges.len()) as f32;
        let noise_check =
            if checks_noise { Some(NoiseCheck::new(columns, &factors, &panels)) } else { None };
        Ok(Self { kernel, factors, panels, max_scale, noise_check })
    }

    /// `c = a self + bias`, on this thread. Returns the runs of rows that are far, drowned in
    /// noise, or not finite.
    pub(super) fn multiply_block(&self, a: &[f32], c: &mut [f32]) -> Vec<Range<usize>> {
        INPUTS.with_borrow_mut(|inputs| {
            inputs.round(self.kernel.layout(), a, &self.factors);
            self.kernel.multiply(Block { inputs, panels: &self.panels, c });
            FindInexactRows { weights: self, inputs, c }.dispatch()
        })
    }
}

struct FindInexactRows<'a> {
    weights: &'a Quantized,
    inputs: &'a Inputs,
    c: &'a [f32],
}

impl SimdOp for FindInexactRows<'_> {
    type Output = Vec<Range<usize>>;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> Self::Output {
        let Self { weights, inputs, c } = self;
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (row, outputs) in c.chunks_exact(weights.panels.width).enumerate() {
            let scale = inputs.scales[row];
            let is_far = scale > weights.max_scale || scale.is_nan();
            let is_drowned = match &weights.noise_check {
                Some(check) => check.is_drowned(isa, scale, inputs.sizes[row], outputs),
                None => false,
            };
            if !is_far && !is_drowned {
                continue;
            }
            match runs.last_mut() {
                Some(run) if run.end == row => run.end += 1,
                _ => runs.push(row..row + 1),
            }
        }
        runs
    }
}
