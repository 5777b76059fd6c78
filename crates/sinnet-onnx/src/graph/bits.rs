//! Packing elements into bytes, as an ONNX file has them.
//!
//! An element is handled as a *pattern*: a `u64` that has the element's bits as its lowest. In the
//! bytes, elements follow each other with no gaps, lowest bits first. One of fewer than eight bits
//! shares a byte with others, and may lie across two.

/// Packs elements that are `width` bits wide.
pub(super) fn pack(width: usize, patterns: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let patterns = patterns.into_iter();
    let mut bytes = Vec::with_capacity(patterns.size_hint().0 * width / 8);
    match width {
        // The commonest width has an arm of its own, where the copy has a constant length.
        32 => patterns.for_each(|pattern| bytes.extend((pattern as u32).to_le_bytes())),
        8.. => patterns.for_each(|pattern| bytes.extend(&pattern.to_le_bytes()[..width / 8])),
        _ => {
            for (index, pattern) in patterns.enumerate() {
                append_narrow(&mut bytes, width, index, pattern);
            }
        }
    }
    bytes
}

/// Adds the element at `index`, which is narrower than a byte, after those before it.
fn append_narrow(bytes: &mut Vec<u8>, width: usize, index: usize, pattern: u64) {
    let first_bit = index * width;
    bytes.resize((first_bit + width).div_ceil(8), 0);
    let shifted = (pattern & mask(width)) << (first_bit % 8);
    for (byte, part) in bytes[first_bit / 8..].iter_mut().zip(shifted.to_le_bytes()) {
        *byte |= part;
    }
}

/// The element at `index`, among elements that are `width` bits wide.
#[inline]
pub(super) fn unpack(width: usize, bytes: &[u8], index: usize) -> u64 {
    match width {
        8 => unpack_whole_bytes::<1>(bytes, index),
        16 => unpack_whole_bytes::<2>(bytes, index),
        32 => unpack_whole_bytes::<4>(bytes, index),
        64 => unpack_whole_bytes::<8>(bytes, index),
        _ => unpack_narrow(width, bytes, index),
    }
}

fn unpack_whole_bytes<const SIZE: usize>(bytes: &[u8], index: usize) -> u64 {
    let mut pattern = [0; 8];
    pattern[..SIZE].copy_from_slice(&bytes[index * SIZE..][..SIZE]);
    u64::from_le_bytes(pattern)
}

fn unpack_narrow(width: usize, bytes: &[u8], index: usize) -> u64 {
    let first_bit = index * width;
    let byte_at = |position: usize| bytes.get(position).copied().unwrap_or(0);
    let two_bytes = u16::from_le_bytes([byte_at(first_bit / 8), byte_at(first_bit / 8 + 1)]);
    (u64::from(two_bytes) >> (first_bit % 8)) & mask(width)
}

/// A number whose lowest `width` bits are ones.
fn mask(width: usize) -> u64 {
    (1 << width) - 1
}
