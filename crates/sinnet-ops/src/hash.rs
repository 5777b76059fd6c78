//! The three hashes of Austin Appleby's Murmur family that Thinc's and spaCy's stored weights depend on.

/// [`murmur3_128_of_bytes`] of the id's eight little-endian bytes.
#[inline(always)]
pub fn murmur3_128(id: u64, seed: u32) -> [u32; 4] {
    murmur3_128_of_bytes(&id.to_le_bytes(), seed)
}

/// MurmurHash3 x64_128, as four little-endian words.
#[inline(always)]
pub fn murmur3_128_of_bytes(bytes: &[u8], seed: u32) -> [u32; 4] {
    const FACTORS: [u64; 2] = [0x87c3_7b91_1142_53d5, 0x4cf5_ad43_2745_937f];
    let scramble_low = |half: &[u8]| {
        little_endian(half).wrapping_mul(FACTORS[0]).rotate_left(31).wrapping_mul(FACTORS[1])
    };
    let scramble_high = |half: &[u8]| {
        little_endian(half).wrapping_mul(FACTORS[1]).rotate_left(33).wrapping_mul(FACTORS[0])
    };

    let (blocks, tail) = bytes.as_chunks::<16>();
    let mut low = u64::from(seed);
    let mut high = u64::from(seed);
    for block in blocks {
        low = (low ^ scramble_low(&block[..8])).rotate_left(27).wrapping_add(high);
        low = low.wrapping_mul(5).wrapping_add(0x52dc_e729);
        high = (high ^ scramble_high(&block[8..])).rotate_left(31).wrapping_add(low);
        high = high.wrapping_mul(5).wrapping_add(0x3849_5ab5);
    }
    let (low_tail, high_tail) = tail.split_at(tail.len().min(8));
    low ^= scramble_low(low_tail) ^ bytes.len() as u64;
    high ^= scramble_high(high_tail) ^ bytes.len() as u64;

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
    finalize_32(state ^ scramble(little_endian(rest) as u32) ^ bytes.len() as u32)
}

/// The last stage of [`murmur3_32`], in which each bit affects all others.
#[inline(always)]
pub(crate) fn finalize_32(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

/// MurmurHash64A.
#[inline]
pub fn murmur2_64(bytes: &[u8], seed: u64) -> u64 {
    const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
    let shift_mix = |bits: u64| bits ^ (bits >> 47);
    let (blocks, tail) = bytes.as_chunks();
    let mut state = seed ^ (bytes.len() as u64).wrapping_mul(FACTOR);
    for &block in blocks {
        let mixed = shift_mix(u64::from_le_bytes(block).wrapping_mul(FACTOR)).wrapping_mul(FACTOR);
        state = (state ^ mixed).wrapping_mul(FACTOR);
    }
    if !tail.is_empty() {
        state = (state ^ little_endian(tail)).wrapping_mul(FACTOR);
    }
    shift_mix(shift_mix(state).wrapping_mul(FACTOR))
}

/// Up to eight bytes as a number.
#[inline(always)]
fn little_endian(bytes: &[u8]) -> u64 {
    match bytes.try_into() {
        Ok(all_eight) => u64::from_le_bytes(all_eight),
        Err(_) => bytes.iter().rev().fold(0, |number, &byte| (number << 8) | u64::from(byte)),
    }
}

#[test]
fn digests_are_the_standard_ones() {
    assert_eq!(murmur3_128(1, 8), [1161550108, 2247783286, 1742325162, 1224191281]);
    assert_eq!([murmur3_32(b"hello", 0), murmur3_32("é".as_bytes(), 0)], [613153351, 269551495]);
}
