//! Finding the rows whose products drown in the errors of rounding.
//!
//! Those errors are in proportion to the inputs and the weights. If a row's terms cancel each other,
//! as when its values share a large offset that the weights remove, little but the errors is left.
//! The errors' size is known, so such a row can be told by its small products.

use rten_simd::Isa;

use super::inputs::RowSizes;
use super::panels::Panels;
use crate::cpu::gemm::Column;
use crate::cpu::vector::{Vector, for_each_span};

/// The most that a row's errors may be, over its products. They are usually about 0.01 in 8 bits.
const MAX_NOISE_SHARE: f64 = 0.07;
/// These first columns stand for all, so that the check costs little.
const MAX_CHECKED_COLUMNS: usize = 64;
/// The variance of the error in rounding to a whole number.
const ROUNDING_VARIANCE: f64 = 1.0 / 12.0;

/// How much of a row's rounding errors, and of the weights', reaches the checked columns.
pub(super) struct NoiseCheck {
    /// The squared error of the products, for each unit of squared error in the inputs.
    per_input_error: f64,
    /// The squared error that the weights' rounding adds, for each unit of squared input.
    per_input: f64,
    /// Those of the checked columns.
    biases: Vec<f32>,
}

impl NoiseCheck {
    /// For the `panels` that were made from `columns` and `factors`.
    pub(super) fn new(columns: &[Column<'_>], factors: &[f32], panels: &Panels) -> Self {
        let mut check = Self { per_input_error: 0.0, per_input: 0.0, biases: Vec::new() };
        for (column, &scale) in columns.iter().zip(&panels.scales).take(MAX_CHECKED_COLUMNS) {
            for (&weight, &factor) in column.values.iter().zip(factors) {
                if factor > 0.0 {
                    let balanced = f64::from(weight) / f64::from(factor);
                    check.per_input_error += balanced * balanced / factors.len() as f64;
                }
            }
            check.per_input += f64::from(scale).powi(2) * ROUNDING_VARIANCE;
            check.biases.push(column.bias);
        }
        check
    }

    /// Whether the `outputs` of a row with this `scale` and these `sizes` are mostly noise.
    #[inline(always)]
    pub(super) fn is_drowned<I: Isa>(
        &self,
        isa: I,
        scale: f32,
        sizes: RowSizes,
        outputs: &[f32],
    ) -> bool {
        let noise = f64::from(sizes.squared_errors) * self.per_input_error
            + f64::from(sizes.squares) * self.per_input;
        // In units of the row's scale, the squares neither overflow nor vanish.
        let unit = scale.recip();
        let mut squares = Vector::splat(isa, 0.0);
        for_each_span(
            isa,
            self.biases.len(),
            #[inline(always)]
            |span| {
                let products = (span.load(outputs) - span.load(&self.biases)) * unit;
                squares = products.mul_add(products, squares);
            },
        );
        noise > f64::from(squares.sum()) * MAX_NOISE_SHARE.powi(2)
    }
}
