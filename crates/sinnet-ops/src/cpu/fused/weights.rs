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
        /// The most by which a transform enlarges the rows before they are multiplied.
        gain: f32,
    },
}

impl<'a> Packing<'a> {
    /// The packing for sums of up to `depth` terms. It has more bits than `precision` where this CPU
    /// has no kernel for so few.
    pub(super) fn new(precision: Precision, depth: usize, ranges: &'a [f32]) -> Self {
        match IntegerKernel::choose(precision, depth) {
            Some(kernel) => Self::Integers { kernel, ranges, gain: 1.0 },
            None => Self::Floats,
        }
    }

    /// The packing for rows that have been made up to `gain` times as large.
    pub(super) fn with_gain(self, gain: f32) -> Self {
        match self {
            Self::Floats => Self::Floats,
            Self::Integers { kernel, ranges, .. } => Self::Integers { kernel, ranges, gain },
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
pub(super) struct Weights {
    /// With `integers`, these multiply only the rows that are far outside the expected ranges.
    floats: Packed,
    integers: Option<Quantized>,
    depth: usize,
    width: usize,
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
        let mut integers = None;
        if let Packing::Integers { kernel, ranges, gain } = packing {
            let columns: Vec<_> = (0..width).map(&column_at).collect();
            let ranges = ranges.iter().cycle().take(depth);
            let ranges: Vec<f32> = ranges.map(|range| gain * range).collect();
            integers = Some(Quantized::new(kernel, &columns, &ranges)?);
        }
        let floats = Packed::from_columns(depth, width, column_at)?;
        Ok(Self { floats, integers, depth, width })
    }

    /// `c = a self + bias`, on this thread.
    pub(super) fn multiply_block(&self, a: &[f32], c: &mut [f32]) {
        let Some(integers) = &self.integers else { return self.floats.multiply_block(a, c) };
        for far_rows in integers.multiply_block(a, c) {
            let a = &a[far_rows.start * self.depth..far_rows.end * self.depth];
            let c = &mut c[far_rows.start * self.width..far_rows.end * self.width];
            self.floats.multiply_block(a, c);
        }
    }
}
