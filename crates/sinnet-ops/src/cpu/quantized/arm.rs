//! Integer products with NEON, and with its dot products where the CPU has them.
//!
//! NEON has 32 registers of four words, so a [`Words`] here is two of them.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};
use std::mem::transmute;

use super::layout::Layout;
use super::tile::{Block, Implementation, Words};

type Pair = [int32x4_t; 2];

/// What this CPU can run.
pub(super) fn available() -> Vec<Implementation> {
    let mut found = Vec::new();
    if is_aarch64_feature_detected!("neon") {
        found.push(Implementation { layout: Layout::i16(8), multiply: neon_i16 });
    }
    if is_aarch64_feature_detected!("dotprod") {
        found.push(Implementation { layout: Layout::i8(8), multiply: dot_product_i8 });
    }
    found
}

/// No instruction adds a pair of 16-bit products, so the two halves of the words are taken in turn.
/// Its tiles are smaller, to leave registers for those halves.
#[target_feature(enable = "neon")]
fn neon_i16(block: Block<'_>) {
    block.multiply::<Pair, 8, 4>(|sums, input, weights| {
        let left = vreinterpretq_s16_s32(weights[0]);
        let right = vreinterpretq_s16_s32(weights[1]);
        let low_halves = vuzp1q_s16(left, right);
        let high_halves = vuzp2q_s16(left, right);
        let input = vreinterpret_s16_s32(vdup_n_s32(input));

        let left = vmlal_lane_s16::<0>(sums[0], vget_low_s16(low_halves), input);
        let right = vmlal_high_lane_s16::<0>(sums[1], low_halves, input);
        [
            vmlal_lane_s16::<1>(left, vget_low_s16(high_halves), input),
            vmlal_high_lane_s16::<1>(right, high_halves, input),
        ]
    });
}

#[target_feature(enable = "dotprod")]
fn dot_product_i8(block: Block<'_>) {
    block.multiply::<Pair, 8, 6>(|sums, input, weights| {
        let input = vdupq_n_s32(input);
        [sdot(sums[0], input, weights[0]), sdot(sums[1], input, weights[1])]
    });
}

/// Adds the four products of the bytes of each word to its sum. Rust has no stable intrinsic for it.
#[allow(unsafe_code)]
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: The instruction touches only these registers, and this function requires its feature.
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {a:v}.16b, {b:v}.16b",
            sums = inout(vreg) sums,
            a = in(vreg) a,
            b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

#[allow(unsafe_code)]
impl Words<8> for Pair {
    #[inline(always)]
    fn from_words(words: [i32; 8]) -> Self {
        // SAFETY: The types have one size, and any bits are valid for both.
        unsafe { transmute(words) }
    }

    #[inline(always)]
    fn to_words(self) -> [i32; 8] {
        // SAFETY: As above.
        unsafe { transmute(self) }
    }
}
