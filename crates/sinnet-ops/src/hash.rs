//! The three hashes of Austin Appleby's Murmur family that Thinc's stored weights depend on.

/// MurmurHash3 x64_128 of the id's eight little-endian bytes, as four little-endian words.
#[inline(always)]
pub fn murmur3_128(id: u64, seed: u32) -> [u32; 4] {
    const BYTE_COUNT: u64 = 8;
    // Eight bytes are less than a block, so they are all "tail", and enter only the low half.
    let tail =
        id.wrapping_mul(0x87c3_7b91_1142_53d5).rotate_left(31).wrapping_mul(0x4cf5_ad43_2745_937f);
    let mut low = u64::from(seed) ^ tail ^ BYTE_COUNT;
    let mut high = u64::from(seed) ^ BYTE_COUNT;

    low = low.wrapping_add(high);
    high = high.wrapping_add(low);
    low = finalize_64(low);
    high = finalize_64(high);
    low = low.wrapping_add(high);
    high = high.wrapping_add(low);
    [low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32]
}

/// The last stage of [`murmur3_128`], in which each bit affects all others.
#[inline(always)]
fn finalize_64(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
    bits = (bits ^ (bits >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    bits ^ (bits >> 33)
}

/// MurmurHash3 x86_32.
#[inline]
pub fn murmur3_32(bytes: &[u8], seed: u32) -> u32 {
    let scramble =
        |block: u32| block.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (blocks, rest) = bytes.as_chunks();
    let mut state = seed;
    for &block in blocks {
        state ^= scramble(u32::from_le_bytes(block));
        state = state.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    // The last one to three bytes, as a little-endian number.
    let mut tail = 0;
    for &byte in rest.iter().rev() {
        tail = (tail << 8) | u32::from(byte);
    }
    finalize_32(state ^ scramble(tail) ^ bytes.len() as u32)
}

/// The last stage of [`murmur3_32`], in which each bit affects all others.
#[inline(always)]
pub(crate) fn finalize_32(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

/// MurmurHash64A of the little-endian bytes of `words`, with seed zero.
pub fn murmur2_64(words: &[u64]) -> u64 {
    const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
    let shift_mix = |bits: u64| bits ^ (bits >> 47);
    let byte_count = 8 * words.len() as u64;
    let mut state = byte_count.wrapping_mul(FACTOR);
    for word in words {
        let mixed = shift_mix(word.wrapping_mul(FACTOR)).wrapping_mul(FACTOR);
        state = (state ^ mixed).wrapping_mul(FACTOR);
    }
    shift_mix(shift_mix(state).wrapping_mul(FACTOR))
}

#[test]
fn digests_are_the_standard_ones() {
    assert_eq!(murmur3_128(1, 8), [1161550108, 2247783286, 1742325162, 1224191281]);
    assert_eq!([murmur3_32(b"hello", 0), murmur3_32("é".as_bytes(), 0)], [613153351, 269551495]);
}
