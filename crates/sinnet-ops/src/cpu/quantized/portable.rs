//! Integer products in plain code: for CPUs that have no module here, and to test those that have.

use super::layout::Layout;
use super::tile::{Block, Implementation, Words};

pub(super) const I16: Implementation =
    Implementation { layout: Layout::i16(4), multiply: multiply_i16::<4> };

impl<const LANES: usize> Words<LANES> for [i32; LANES] {
    #[inline(always)]
    fn from_words(words: Self) -> Self {
        words
    }

    #[inline(always)]
    fn to_words(self) -> Self {
        self
    }
}

fn multiply_i16<const LANES: usize>(block: Block<'_>) {
    let halves = |word: i32| [i32::from(word as i16), word >> 16];
    block.multiply::<[i32; LANES], LANES, 4>(|sums, input, weights| {
        add_products(sums, halves(input), weights.map(halves))
    });
}

/// Sums wrap around, as they do in vector instructions. Only rows that are not finite, and the offset
/// of unsigned inputs, can make them.
#[inline(always)]
fn add_products<const LANES: usize, const PARTS: usize>(
    mut sums: [i32; LANES],
    inputs: [i32; PARTS],
    weights: [[i32; PARTS]; LANES],
) -> [i32; LANES] {
    for (sum, weights) in sums.iter_mut().zip(weights) {
        for (input, weight) in inputs.into_iter().zip(weights) {
            *sum = sum.wrapping_add(input * weight);
        }
    }
    sums
}

/// Plain code for the layout of any instruction set.
#[cfg(test)]
pub(super) fn with_layout(layout: Layout) -> Implementation {
    fn multiply_i8<const LANES: usize, const IS_UNSIGNED: bool>(block: Block<'_>) {
        let signed = |word: i32| word.to_le_bytes().map(|byte| i32::from(byte.cast_signed()));
        let unsigned = |word: i32| word.to_le_bytes().map(i32::from);
        block.multiply::<[i32; LANES], LANES, 6>(|sums, input, weights| {
            let inputs = if IS_UNSIGNED { unsigned(input) } else { signed(input) };
            add_products(sums, inputs, weights.map(signed))
        });
    }

    let multiply = match (layout.values_per_word(), layout.lanes, layout.input_offset) {
        (2, 4, 0) => multiply_i16::<4>,
        (2, 8, 0) => multiply_i16::<8>,
        (2, 16, 0) => multiply_i16::<16>,
        (4, 8, 0) => multiply_i8::<8, false>,
        (4, 8, 128) => multiply_i8::<8, true>,
        (4, 16, 128) => multiply_i8::<16, true>,
        _ => panic!("no portable kernel has the layout {layout:?}"),
    };
    Implementation { layout, multiply }
}
