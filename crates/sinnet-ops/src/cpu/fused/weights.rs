//! A packed matrix of weights, as floats or as integers.

use crate::Result;
use crate::cpu::gemm::{Column, Packed};
use crate::cpu::quantized::{IntegerKernel, Precision, Quantized};

/// The numbers that a layer's weights are to be packed as.
#[derive(Clone, Copy)]
pub(super) enum Packing<'a> {
    Floats,
    Integers {
        kernel: IntegerKernel,
        /// The largest magnitude that is expected in each column of an input row.
        ranges: &'a [f32],
    },
}

impl<'a> Packing<'a> {
    /// The packing for sums of up to `depth` terms. It has more bits than `precision` where this CPU
    /// has no kernel for so few.
    pub(super) fn new(precision: Precision, depth: usize, ranges: &'a [f32]) -> Self {
        match IntegerKernel::choose(precision, depth) {
            Some(kernel) => Self::Integers { kernel, ranges },
            None => Self::Floats,
        }
    }

    pub(super) fn precision(self) -> Precision {
        match self {
            Self::Floats => Precision::F32,
            Self::Integers { kernel, .. } => kernel.precision(),
        }
    }
}

/// The right-hand matrix of a multiplication, `(depth, width)`, with a bias for each column.
pub(super) enum Weights {
    Floats(Packed),
    Integers(Quantized),
}

impl Weights {
    /// Packs the columns that `column_at` gives for the indices below `width`. The `depth` spans one
    /// input row, or the several of a window.
    pub(super) fn from_columns<'a>(
        packing: Packing<'_>,
        depth: usize,
        width: usize,
        column_at: impl Fn(usize) -> Column<'a> + Sync,
    ) -> Result<Self> {
        match packing {
            Packing::Floats => Ok(Self::Floats(Packed::from_columns(depth, width, column_at)?)),
            Packing::Integers { kernel, ranges } => {
                let columns: Vec<_> = (0..width).map(column_at).collect();
                let ranges = ranges.repeat(depth / ranges.len());
                Ok(Self::Integers(Quantized::new(kernel, &columns, &ranges)?))
            }
        }
    }

    /// `c = a self + bias`, on this thread.
    pub(super) fn multiply_block(&self, a: &[f32], c: &mut [f32]) {
        match self {
            Self::Floats(weights) => weights.multiply_block(a, c),
            Self::Integers(weights) => weights.multiply_block(a, c),
        }
    }
}
