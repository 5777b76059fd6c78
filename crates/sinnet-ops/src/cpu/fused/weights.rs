//! A packed matrix of weights, as floats or as integers.

use crate::Result;
use crate::cpu::gemm::{Column, Packed};
use crate::cpu::quantized::{IntegerKernel, Precision, Quantized};

/// How a layer multiplies integers.
#[derive(Clone, Debug, PartialEq)]
pub struct Rounding {
    /// The layer uses more bits where so few would be no faster on this CPU.
    pub precision: Precision,
    /// The largest magnitude that is expected in each column of an input row. It guides the rounding.
    /// Larger inputs are not clipped, and far larger rows are multiplied in `f32`.
    pub input_ranges: Vec<f32>,
    /// Whether a row whose products are hardly larger than their errors is multiplied in `f32` too.
    pub checks_noise: bool,
}

/// The numbers that a layer's weights are to be packed as.
#[derive(Clone, Copy)]
pub(super) enum Packing<'a> {
    Floats,
    Integers {
        kernel: IntegerKernel,
        rounding: &'a Rounding,
        /// The most by which a transform enlarges the rows before they are multiplied.
        gain: f32,
    },
}

impl<'a> Packing<'a> {
    /// The packing for sums of up to `depth` terms. It has more bits than `precision` where this CPU
    /// has no kernel for so few.
    pub(super) fn new(precision: Precision, depth: usize, rounding: &'a Rounding) -> Self {
        match IntegerKernel::choose(precision, depth) {
            Some(kernel) => Self::Integers { kernel, rounding, gain: 1.0 },
            None => Self::Floats,
        }
    }

    /// The packing for rows that have been made up to `gain` times as large.
    pub(super) fn with_gain(self, gain: f32) -> Self {
        match self {
            Self::Floats => Self::Floats,
            Self::Integers { kernel, rounding, .. } => Self::Integers { kernel, rounding, gain },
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
    /// With `integers`, these multiply only the rows for which those are too inexact.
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
        if let Packing::Integers { kernel, rounding, gain } = packing {
            let columns: Vec<_> = (0..width).map(&column_at).collect();
            let ranges = rounding.input_ranges.iter().cycle().take(depth);
            let ranges: Vec<f32> = ranges.map(|range| gain * range).collect();
            integers = Some(Quantized::new(kernel, &columns, &ranges, rounding.checks_noise)?);
        }
        let floats = Packed::from_columns(depth, width, column_at)?;
        Ok(Self { floats, integers, depth, width })
    }

    /// `c = a self + bias`, on this thread.
    pub(super) fn multiply_block(&self, a: &[f32], c: &mut [f32]) {
        let Some(integers) = &self.integers else { return self.floats.multiply_block(a, c) };
        let inexact_rows: Vec<usize> =
            integers.multiply_block(a, c).into_iter().flatten().collect();
        if inexact_rows.is_empty() {
            return;
        }
        // Reading the floats takes longer than multiplying a row, so all rows share one pass.
        let inputs = inexact_rows.iter().map(|row| &a[row * self.depth..][..self.depth]);
        let mut outputs = vec![0.0; inexact_rows.len() * self.width];
        self.floats.multiply_rows(inputs, &mut outputs);
        for (row, output) in inexact_rows.iter().zip(outputs.chunks_exact(self.width)) {
            c[row * self.width..][..self.width].copy_from_slice(output);
        }
    }

    /// The weights as floats, unless it multiplies integers.
    pub(super) fn as_floats(&self) -> Option<&Packed> {
        if self.integers.is_some() { None } else { Some(&self.floats) }
    }
}
