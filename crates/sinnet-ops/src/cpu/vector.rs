//! Arithmetic on one SIMD vector at a time, for kernels whose rows are short.
//!
//! The compiler vectorizes a plain loop for long slices: it takes four vectors a turn, and leaves the
//! rest to narrower code. In a row of 96 values, that rest takes most of the time. A kernel that goes
//! along a row with [`for_each_span`] has no such rest, unless the row ends inside a vector.
//!
//! Everything here must be inlined into the `eval` of a `SimdOp`, closures included.

use std::f32::consts::LN_2;
use std::ops::{Add, Div, Mul, Sub};

use rten_simd::ops::{BitOps, FloatOps, IntOps, MaskOps, NumOps};
use rten_simd::{Isa, Simd};

/// The positions in a row that one vector covers.
#[derive(Clone, Copy)]
pub(super) struct Span<I> {
    isa: I,
    start: usize,
    /// The vector's length, or less at the end of a row.
    len: usize,
}

/// Calls `work` for each span of a row of `width` values, from left to right.
#[inline(always)]
pub(super) fn for_each_span<I: Isa>(isa: I, width: usize, mut work: impl FnMut(Span<I>)) {
    let lanes = isa.f32().len();
    for index in 0..width / lanes {
        work(Span { isa, start: index * lanes, len: lanes });
    }
    let rest = width % lanes;
    if rest > 0 {
        work(Span { isa, start: width - rest, len: rest });
    }
}

impl<I: Isa> Span<I> {
    /// The span that is `offset` values further along the row.
    #[inline(always)]
    pub(super) fn shifted(self, offset: usize) -> Self {
        Self { start: self.start + offset, ..self }
    }

    /// This span of `row`. Lanes beyond the span are zero.
    #[inline(always)]
    pub(super) fn load(self, row: &[f32]) -> Vector<I> {
        let ops = self.isa.f32();
        let values = &row[self.start..self.start + self.len];
        let values = if self.len == ops.len() { ops.load(values) } else { ops.load_pad(values).0 };
        Vector { isa: self.isa, values }
    }

    /// Writes this span of `row`.
    #[inline(always)]
    pub(super) fn store(self, vector: Vector<I>, row: &mut [f32]) {
        let target = &mut row[self.start..self.start + self.len];
        target.copy_from_slice(&vector.values.to_array().as_ref()[..self.len]);
    }

    /// Writes this span of a row of integers.
    #[inline(always)]
    pub(super) fn store_words(self, words: I::I32, row: &mut [i32]) {
        let target = &mut row[self.start..self.start + self.len];
        target.copy_from_slice(&words.to_array().as_ref()[..self.len]);
    }

    /// `vector`, with zeros in the lanes beyond this span.
    #[inline(always)]
    pub(super) fn masked(self, vector: Vector<I>) -> Vector<I> {
        if self.len == self.isa.f32().len() { vector } else { vector.padded(self.len, 0.0) }
    }
}

/// A register of `f32`.
#[derive(Clone, Copy)]
pub(super) struct Vector<I: Isa> {
    isa: I,
    values: I::F32,
}

impl<I: Isa> Vector<I> {
    /// `value` in every lane.
    #[inline(always)]
    pub(super) fn splat(isa: I, value: f32) -> Self {
        Self { isa, values: isa.f32().splat(value) }
    }

    /// The first values of `values`, which must fill a vector.
    #[inline(always)]
    pub(super) fn load(isa: I, values: &[f32]) -> Self {
        Self { isa, values: isa.f32().load(values) }
    }

    /// Writes to `target`, which is as long as a vector.
    #[inline(always)]
    pub(super) fn store(self, target: &mut [f32]) {
        target.copy_from_slice(self.values.to_array().as_ref());
    }

    #[inline(always)]
    fn with(self, values: I::F32) -> Self {
        Self { isa: self.isa, values }
    }

    /// The first `len` lanes, followed by `padding`.
    #[inline(always)]
    pub(super) fn padded(self, len: usize, padding: f32) -> Self {
        let ops = self.isa.f32();
        self.with(ops.select(self.values, ops.splat(padding), ops.first_n_mask(len)))
    }

    /// The bits of each lane, as an integer.
    #[inline(always)]
    pub(super) fn to_bits(self) -> I::I32 {
        self.values.reinterpret_cast()
    }

    /// `self * factor + term`, rounded once where the CPU can do that.
    #[inline(always)]
    pub(super) fn mul_add(self, factor: Self, term: Self) -> Self {
        self.with(self.isa.f32().mul_add(self.values, factor.values, term.values))
    }

    #[inline(always)]
    pub(super) fn abs(self) -> Self {
        self.with(self.isa.f32().abs(self.values))
    }

    /// `2^x` for `x` of at most zero, within 3e-7 relatively. It is zero below -125.
    #[inline(always)]
    pub(super) fn exp2_of_negative(self) -> Self {
        /// Adding this leaves the nearest whole number in the low bits, with an exponent's bias.
        const ROUNDER: f32 = ((3 << 22) + 127) as f32;
        const MANTISSA_BITS: i32 = 23;
        /// Taylor's series of `2^x`, from the power 0 up.
        const SERIES: [f32; 7] = {
            let mut series = [1.0; 7];
            let mut power = 1;
            while power < series.len() {
                series[power] = series[power - 1] * LN_2 / power as f32;
                power += 1;
            }
            series
        };

        let shifted = self + ROUNDER;
        let fraction = self - (shifted - ROUNDER);
        let mut of_fraction = Self::splat(self.isa, SERIES[6]);
        for &coefficient in SERIES[..6].iter().rev() {
            of_fraction = of_fraction.mul_add(fraction, Self::splat(self.isa, coefficient));
        }
        let whole_bits = self.isa.i32().shift_left::<MANTISSA_BITS>(shifted.to_bits());
        let power = of_fraction * self.with(whole_bits.reinterpret_cast());

        let ops = self.isa.f32();
        self.with(ops.select(ops.zero(), power.values, ops.gt(ops.splat(-125.0), self.values)))
    }

    /// The larger of each two lanes, or NaN if either is.
    #[inline(always)]
    pub(super) fn max(self, other: Self) -> Self {
        let ops = self.isa.f32();
        let larger = ops.select(self.values, other.values, ops.ge(self.values, other.values));
        let is_number = ops.eq(self.values, self.values);
        self.with(ops.select(larger, self.values, is_number))
    }

    /// A faster [`max`](Self::max) for the results of [`abs`](Self::abs). It compares their bits,
    /// which keeps their order and puts NaN above all numbers.
    #[inline(always)]
    pub(super) fn max_magnitude(self, other: Self) -> Self {
        self.with(self.isa.i32().max(self.to_bits(), other.to_bits()).reinterpret_cast())
    }

    /// The largest lane, compared as in [`max_magnitude`](Self::max_magnitude).
    #[inline(always)]
    pub(super) fn largest_magnitude(self) -> f32 {
        let mut largest = 0;
        for &bits in self.to_bits().to_array().as_ref() {
            largest = largest.max(bits);
        }
        f32::from_bits(largest.cast_unsigned())
    }

    /// The largest lane. It is arbitrary if any is NaN.
    #[inline(always)]
    pub(super) fn largest(self) -> f32 {
        // The compiler vectorizes a maximum of integers, and not one of floats. With the other bits of
        // negative floats flipped, both have the same order.
        let in_order = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
        let mut largest = i32::MIN;
        for &bits in self.to_bits().to_array().as_ref() {
            largest = largest.max(in_order(bits));
        }
        f32::from_bits(in_order(largest).cast_unsigned())
    }

    /// Whether any lane is `bound` or more.
    #[inline(always)]
    pub(super) fn reaches(self, bound: f32) -> bool {
        let ops = self.isa.f32();
        self.isa.m32().any(ops.ge(self.values, ops.splat(bound)))
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub(super) fn sum(self) -> f32 {
        self.isa.f32().sum(self.values)
    }
}

/// Defines an operator between two vectors, and between a vector and a number.
macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl<I: Isa> $trait for Vector<I> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(self.isa.f32().$method(self.values, other.values))
            }
        }

        impl<I: Isa> $trait<f32> for Vector<I> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(self.isa, other))
            }
        }
    };
}
operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);
