//! Rounding the input rows of a multiplication to integers.

use rten_simd::ops::{BitOps, IntOps};
use rten_simd::{Isa, SimdOp};

use super::layout::{Layout, Precision};
use crate::cpu::recycle::CACHE_LINE_LEN;
use crate::cpu::vector::{Vector, for_each_span};

/// Adding this leaves a number's nearest whole number in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;
/// Rows that are smaller than this are scaled as if they were this large, so that the factor that
/// scales them stays finite.
const MIN_MAGNITUDE: f32 = 1e-33;

/// Rows of integers, each with its scale.
#[derive(Default)]
pub(super) struct Inputs {
    /// See [`words`](Self::words). They start on a cache line, as AMX needs for its full speed.
    words: Vec<i32>,
    /// For each row, what its integer 1 stands for. It is NaN for a row that is not finite, or that
    /// is too small to scale.
    pub(super) scales: Vec<f32>,
    pub(super) sizes: Vec<RowSizes>,
    /// The rows times their factors, each padded with zeros to a whole number of words. They start
    /// on a cache line, since a store across two is slow.
    balanced: Vec<f32>,
}

/// Sums over one row, in units of its scale.
#[derive(Clone, Copy, Default)]
pub(super) struct RowSizes {
    pub(super) squares: f32,
    /// The squares of what rounding changed.
    pub(super) squared_errors: f32,
}

/// Rows are rounded this many at a time. Within one row each step needs the result of the step before,
/// so the CPU would idle without other rows to work on.
const GROUP_ROWS: usize = 4;

impl Inputs {
    /// Replaces these rows with those of `a`, which has a column for each of `factors`.
    pub(super) fn round(&mut self, layout: Layout, a: &[f32], factors: &[f32]) {
        let depth = factors.len();
        let rows = a.len() / depth;
        let step_count = layout.step_count(depth);
        let padded_depth = step_count * layout.values_per_word();
        self.scales.resize(rows, 0.0);
        self.sizes.resize(rows, RowSizes::default());
        let word_count = rows * step_count + CACHE_LINE_LEN;
        if self.words.len() < word_count {
            self.words.resize(word_count, 0);
        }
        self.balanced.resize(GROUP_ROWS * padded_depth + CACHE_LINE_LEN, 0.0);
        if depth < padded_depth {
            self.balanced.fill(0.0);
        }
        RoundRows { inputs: self, layout, a, factors }.dispatch();
    }

    /// `(rows, steps)`. What follows those is left over from earlier rows.
    #[inline(always)]
    pub(super) fn words(&self) -> &[i32] {
        &self.words[first_on_cache_line(&self.words)..]
    }
}

/// The index of the first of some 32-bit `values` that starts a cache line.
#[inline(always)]
pub(super) fn first_on_cache_line<T>(values: &[T]) -> usize {
    let address = values.as_ptr().addr() / size_of::<T>();
    address.next_multiple_of(CACHE_LINE_LEN) - address
}

/// The loops of [`Inputs::round`], once the buffers have their sizes.
struct RoundRows<'a> {
    inputs: &'a mut Inputs,
    layout: Layout,
    a: &'a [f32],
    factors: &'a [f32],
}

impl SimdOp for RoundRows<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { inputs: Inputs { words, scales, sizes, balanced }, layout, a, factors } = self;
        let depth = factors.len();
        let step_count = layout.step_count(depth);
        let padded_depth = step_count * layout.values_per_word();
        let balanced_start = first_on_cache_line(balanced);
        let balanced = &mut balanced[balanced_start..];
        let words_start = first_on_cache_line(words);
        let words = &mut words[words_start..];
        let max_input = layout.max_input(depth) as f32;
        let rounder = ROUNDER + layout.input_offset as f32;

        let groups = a.chunks(GROUP_ROWS * depth).zip(scales.chunks_mut(GROUP_ROWS));
        let results = words.chunks_mut(GROUP_ROWS * step_count).zip(sizes.chunks_mut(GROUP_ROWS));
        for ((a, scales), (words, sizes)) in groups.zip(results) {
            let mut multipliers = [0.0; GROUP_ROWS];
            let mut is_tiny = [false; GROUP_ROWS];
            for (row, scale) in scales.iter_mut().enumerate() {
                let target = &mut balanced[row * padded_depth..][..depth];
                let magnitude = balance_row(isa, &a[row * depth..][..depth], factors, target);
                multipliers[row] = max_input / magnitude;
                is_tiny[row] = magnitude == MIN_MAGNITUDE;
                *scale = if magnitude.is_finite() { magnitude / max_input } else { f32::NAN };
            }
            for row in 0..scales.len() {
                let values = &balanced[row * padded_depth..][..padded_depth];
                let words = &mut words[row * step_count..][..step_count];
                sizes[row] = if layout.precision == Precision::I8 {
                    round_row::<I, 4, 8>(isa, values, multipliers[row], rounder, words)
                } else {
                    round_row::<I, 2, 16>(isa, values, multipliers[row], rounder, words)
                };
                if is_tiny[row] && sizes[row].squares > 0.0 {
                    scales[row] = f32::NAN;
                }
            }
        }
    }
}

/// Writes `row * factors`, and returns its largest magnitude, which is NaN if any value is.
#[inline(always)]
fn balance_row<I: Isa>(isa: I, row: &[f32], factors: &[f32], balanced: &mut [f32]) -> f32 {
    let mut magnitudes = Vector::splat(isa, MIN_MAGNITUDE);
    for_each_span(
        isa,
        factors.len(),
        #[inline(always)]
        |span| {
            let values = span.load(row) * span.load(factors);
            span.store(values, balanced);
            magnitudes = magnitudes.max_magnitude(values.abs());
        },
    );
    magnitudes.largest_magnitude()
}

/// Rounds `values * multiplier` to `BITS` bits, and puts one from each of their `PARTS` parts into
/// each word. The first part goes to the lowest bits.
#[inline(always)]
fn round_row<I: Isa, const PARTS: usize, const BITS: i32>(
    isa: I,
    values: &[f32],
    multiplier: f32,
    rounder: f32,
    words: &mut [i32],
) -> RowSizes {
    let ops = isa.i32();
    let step_count = words.len();
    let mask = ops.splat((1 << BITS) - 1);
    // With a sum for each part, no addition waits for the one before.
    let zero = Vector::splat(isa, 0.0);
    let mut squares = [zero; PARTS];
    let mut squared_errors = [zero; PARTS];
    let parts: [&[f32]; PARTS] =
        std::array::from_fn(|part| &values[part * step_count..][..step_count]);
    for_each_span(
        isa,
        step_count,
        #[inline(always)]
        |span| {
            let mut word = ops.zero();
            for part in (0..PARTS).rev() {
                let exact = span.load(parts[part]) * multiplier;
                let rounded = exact + rounder;
                let error = (rounded - rounder) - exact;
                squares[part] = exact.mul_add(exact, squares[part]);
                squared_errors[part] = error.mul_add(error, squared_errors[part]);
                word = ops.or(ops.shift_left::<BITS>(word), ops.and(rounded.to_bits(), mask));
            }
            span.store_words(word, words);
        },
    );
    for part in 1..PARTS {
        squares[0] = squares[0] + squares[part];
        squared_errors[0] = squared_errors[0] + squared_errors[part];
    }
    RowSizes { squares: squares[0].sum(), squared_errors: squared_errors[0].sum() }
}
