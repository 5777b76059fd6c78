//! Integer products with AVX2, AVX-512 and their VNNI extensions.
//!
//! VNNI multiplies and adds to the sums in one instruction. Without it, that takes two for 16 bits
//! and three for 8. The 8-bit instructions take unsigned inputs and signed weights.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::layout::Layout;
use super::tile::{Block, Implementation, Words};

/// `vpmaddubsw` adds two products in 16 bits, and saturates if they do not fit. With weights up to
/// this they always fit: `2 * 255 * 64 < 2¹⁵`.
const MAX_WEIGHT_WITHOUT_VNNI: i32 = 64;

/// What this CPU can run, with the fastest of each precision first.
pub(super) fn available() -> Vec<Implementation> {
    let unsigned = |lanes| Layout { input_offset: 128, ..Layout::i8(lanes) };
    let unsaturated = |lanes| Layout { max_weight: MAX_WEIGHT_WITHOUT_VNNI, ..unsigned(lanes) };

    let mut found = Vec::new();
    #[cfg(target_os = "linux")]
    if super::amx::is_available() {
        found.push(Implementation { layout: unsigned(16), multiply: super::amx::multiply_i8 });
    }
    if is_x86_feature_detected!("avx512vnni") {
        found.push(Implementation { layout: Layout::i16(16), multiply: avx512_vnni_i16 });
        found.push(Implementation { layout: unsigned(16), multiply: avx512_vnni_i8 });
    }
    if is_x86_feature_detected!("avx512bw") {
        found.push(Implementation { layout: Layout::i16(16), multiply: avx512_i16 });
        found.push(Implementation { layout: unsaturated(16), multiply: avx512_i8 });
    }
    if is_x86_feature_detected!("avxvnni") {
        found.push(Implementation { layout: Layout::i16(8), multiply: avx_vnni_i16 });
        found.push(Implementation { layout: unsigned(8), multiply: avx_vnni_i8 });
    }
    if is_x86_feature_detected!("avx2") {
        found.push(Implementation { layout: Layout::i16(8), multiply: avx2_i16 });
        found.push(Implementation { layout: unsaturated(8), multiply: avx2_i8 });
    }
    found
}

#[target_feature(enable = "avx2")]
fn avx2_i16(block: Block<'_>) {
    block.multiply::<__m256i, 8, 6>(|sums, input, weights| {
        _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_set1_epi32(input), weights))
    });
}

/// Its tiles are smaller, to leave a register for the ones.
#[target_feature(enable = "avx2")]
fn avx2_i8(block: Block<'_>) {
    block.multiply::<__m256i, 8, 4>(|sums, input, weights| {
        let pairs = _mm256_maddubs_epi16(_mm256_set1_epi32(input), weights);
        _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
    });
}

#[target_feature(enable = "avxvnni")]
fn avx_vnni_i16(block: Block<'_>) {
    block.multiply::<__m256i, 8, 6>(|sums, input, weights| {
        _mm256_dpwssd_avx_epi32(sums, _mm256_set1_epi32(input), weights)
    });
}

#[target_feature(enable = "avxvnni")]
fn avx_vnni_i8(block: Block<'_>) {
    block.multiply::<__m256i, 8, 6>(|sums, input, weights| {
        _mm256_dpbusd_avx_epi32(sums, _mm256_set1_epi32(input), weights)
    });
}

#[target_feature(enable = "avx512bw")]
fn avx512_i16(block: Block<'_>) {
    block.multiply::<__m512i, 16, 6>(|sums, input, weights| {
        _mm512_add_epi32(sums, _mm512_madd_epi16(_mm512_set1_epi32(input), weights))
    });
}

#[target_feature(enable = "avx512bw")]
fn avx512_i8(block: Block<'_>) {
    block.multiply::<__m512i, 16, 6>(|sums, input, weights| {
        let pairs = _mm512_maddubs_epi16(_mm512_set1_epi32(input), weights);
        _mm512_add_epi32(sums, _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)))
    });
}

#[target_feature(enable = "avx512vnni")]
fn avx512_vnni_i16(block: Block<'_>) {
    block.multiply::<__m512i, 16, 6>(|sums, input, weights| {
        _mm512_dpwssd_epi32(sums, _mm512_set1_epi32(input), weights)
    });
}

#[target_feature(enable = "avx512vnni")]
pub(super) fn avx512_vnni_i8(block: Block<'_>) {
    block.multiply::<__m512i, 16, 6>(|sums, input, weights| {
        _mm512_dpbusd_epi32(sums, _mm512_set1_epi32(input), weights)
    });
}

#[allow(unsafe_code)]
impl Words<8> for __m256i {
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

#[allow(unsafe_code)]
impl Words<16> for __m512i {
    #[inline(always)]
    fn from_words(words: [i32; 16]) -> Self {
        // SAFETY: The types have one size, and any bits are valid for both.
        unsafe { transmute(words) }
    }

    #[inline(always)]
    fn to_words(self) -> [i32; 16] {
        // SAFETY: As above.
        unsafe { transmute(self) }
    }
}
