//! How integers are laid out for an instruction, and how large they may be.
//!
//! Every instruction used here multiplies the two or four integers in one 32-bit *word* with those in
//! another, and adds the products to a 32-bit sum. One such word along the depth is a *step*.
//!
//! The order of a sum's terms is free. So the depth is cut into two or four equal parts, and a word
//! takes one value from each. Whole vectors of words can then be made with shifts alone.

use std::fmt;

/// The kind of number that a layer multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// 32-bit floats, as in the model.
    F32,
    /// 16-bit integers.
    I16,
    /// 8-bit integers.
    I8,
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F32 => "float32",
            Self::I16 => "int16",
            Self::I8 => "int8",
        })
    }
}

/// The width of a panel of weights, in vectors.
pub(super) const PANEL_VECTORS: usize = 2;
/// With longer sums, too few of their 32 bits would be left for each term.
pub(super) const MAX_DEPTH: usize = 1 << 16;

/// What one kernel expects of its inputs and weights.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub(super) precision: Precision,
    /// The words in a vector.
    pub(super) lanes: usize,
    /// The largest magnitude of a weight.
    pub(super) max_weight: i32,
    /// Added to every input, for the instructions that take unsigned inputs.
    pub(super) input_offset: i32,
}

impl Layout {
    /// 16-bit inputs and weights.
    pub(super) const fn i16(lanes: usize) -> Self {
        Self { precision: Precision::I16, lanes, max_weight: i16::MAX as i32, input_offset: 0 }
    }

    /// 8-bit inputs and weights, both signed.
    #[cfg(any(test, target_arch = "aarch64", target_arch = "x86_64"))]
    pub(super) const fn i8(lanes: usize) -> Self {
        Self { precision: Precision::I8, lanes, max_weight: i8::MAX as i32, input_offset: 0 }
    }

    pub(super) fn values_per_word(self) -> usize {
        if self.precision == Precision::I8 { 4 } else { 2 }
    }

    /// The words that hold `depth` values.
    pub(super) fn step_count(self, depth: usize) -> usize {
        depth.div_ceil(self.values_per_word())
    }

    /// The columns in a panel of weights.
    pub(super) fn panel_width(self) -> usize {
        PANEL_VECTORS * self.lanes
    }

    /// The magnitude that the largest input of each row is scaled to.
    pub(super) fn max_input(self, depth: usize) -> i32 {
        if self.precision == Precision::I8 {
            return i8::MAX.into();
        }
        // Inputs and weights must share the 31 bits of a sum. This gives them about equal shares,
        // when a row's largest value is four times its average one.
        let share = 2 * (i32::MAX as usize / depth).isqrt();
        share.min(i16::MAX as usize) as i32
    }

    /// The most that the magnitudes of one column's weights may add up to. Then no sum can overflow,
    /// even if every input is as large as it can be and has the sign of its weight.
    pub(super) fn max_weight_total(self, depth: usize) -> i32 {
        i32::MAX / self.max_input(depth)
    }
}
