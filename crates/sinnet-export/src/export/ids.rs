//! Hashing and looking up ids, in `uint64` and `int64` operators.
//!
//! The hashes are MurmurHash3 of an 8-byte key, as in `murmur3_128` and `murmur3_32` of `sinnet-ops`.

use sinnet::lower::Indexing;
use sinnet_onnx::{DataType, Tensor};

use super::builder::{Operand, Wire};

const LOW_32_BITS: u64 = u32::MAX as u64;
/// MurmurHash3 mixes the length of the key into its state.
const KEY_BYTES: u64 = 8;

fn shift<'a>(x: Wire<'a>, direction: &str, bits: u64) -> Wire<'a> {
    let builder = x.builder();
    builder.node("BitShift", &[x, bits.into_wire(builder)], &[("direction", direction.into())])
}

fn shift_right(x: Wire, bits: u64) -> Wire {
    shift(x, "RIGHT", bits)
}

/// `x ^ (x >> bits)`
fn xor_shift(x: Wire, bits: u64) -> Wire {
    x ^ shift_right(x, bits)
}

fn rotate_left_64(x: Wire, bits: u64) -> Wire {
    shift(x, "LEFT", bits) ^ shift_right(x, 64 - bits)
}

/// Rotates a 32-bit word that is kept in the low half of a `uint64`.
fn rotate_left_32(x: Wire, bits: u64) -> Wire {
    (shift(x, "LEFT", bits) ^ shift_right(x, 32 - bits)) & LOW_32_BITS
}

fn multiply_32(x: Wire, factor: u64) -> Wire {
    (x * factor) & LOW_32_BITS
}

/// MurmurHash3's final mix of a 64-bit word.
fn finalize_64(word: Wire) -> Wire {
    let word = xor_shift(word, 33) * 0xff51_afd7_ed55_8ccd_u64;
    let word = xor_shift(word, 33) * 0xc4ce_b9fe_1a85_ec53_u64;
    xor_shift(word, 33)
}

/// MurmurHash3's final mix of a 32-bit word.
fn finalize_32(word: Wire) -> Wire {
    let word = multiply_32(xor_shift(word, 16), 0x85eb_ca6b);
    let word = multiply_32(xor_shift(word, 13), 0xc2b2_ae35);
    xor_shift(word, 16)
}

/// The four rows of a `HashEmbed`'s table that each id names: `(n)` to `(n, 4)`.
pub(super) fn hashed_rows(ids: Wire, seed: u32, table_rows: usize) -> Wire {
    let keys = ids.cast(DataType::U64).unsqueeze(&[1]);
    let block = rotate_left_64(keys * 0x87c3_7b91_1142_53d5_u64, 31) * 0x4cf5_ad43_2745_937f_u64;

    // Both halves of the state start from the seed, and the key goes into the first alone.
    let start = u64::from(seed) ^ KEY_BYTES;
    let state = (block ^ start) + start;
    let first = finalize_64(state);
    let second = finalize_64(state + start);
    let low = first + second;
    let high = first + second + second;

    let words =
        [low & LOW_32_BITS, shift_right(low, 32), high & LOW_32_BITS, shift_right(high, 32)];
    ids.builder().concat(&words, 1).cast(DataType::I64) % table_rows as i64
}

/// The two positions in a `SparseLinear`'s weights for each key and class: `(n)` to `(n, 2, classes)`.
pub(super) fn sparse_positions(keys: Wire, indexing: Indexing) -> Wire {
    let Indexing { classes, length, is_v1 } = indexing;
    let keys = keys.cast(DataType::U64).unsqueeze(&[1, 2]);

    // The hashes with the seeds 0 and 1 are computed side by side, along axis 1.
    let seeds = Tensor::from_patterns(DataType::U64, vec![2, 1], [0, 1]);
    let mut state = keys.builder().constant(seeds);
    for block in [keys & LOW_32_BITS, shift_right(keys, 32)] {
        let block = multiply_32(block, 0xcc9e_2d51);
        let block = multiply_32(rotate_left_32(block, 15), 0x1b87_3593);
        state = (rotate_left_32(block ^ state, 13) * 5_u64 + 0xe654_6b64_u64) & LOW_32_BITS;
    }
    let hashes = finalize_32(state ^ KEY_BYTES);

    let first_class_positions = if is_v1 {
        (hashes & (length as u64 - 1)).cast(DataType::I64)
    } else {
        hashes.cast(DataType::I64) % length as i64
    };
    let class_stride = if is_v1 { 1 } else { length };
    let class_offsets: Vec<i64> = (0..classes).map(|class| (class * class_stride) as i64).collect();
    first_class_positions + Tensor::vector(&class_offsets)
}

/// The value of each key in `entries`, or `default`: `(n)` to `(n)`.
///
/// It is a binary search with its steps written out, since ONNX's standard operators have no map.
pub(super) fn remap<'a>(
    keys: Wire<'a>,
    key_type: DataType,
    entries: &[(i128, i128)],
    default: i128,
) -> Wire<'a> {
    let default = default as i64;
    let (sorted_keys, values): (Vec<i64>, Vec<i64>) =
        search_table(entries, key_type, default).into_iter().unzip();

    let builder = keys.builder();
    let keys = keys.cast(DataType::I64);
    let table = builder.ints(&sorted_keys);
    // The last position whose entry is not greater than the key, found one bit at a time.
    let mut position = builder.zeros(keys.unary("Shape"), DataType::I64);
    for bit in (0..sorted_keys.len().ilog2()).rev() {
        let further = position + (1i64 << bit);
        position = keys.less(table.take(further)).choose(position, further);
    }
    let is_found = table.take(position).binary("Equal", keys);
    is_found.choose(builder.ints(&values).take(position), default)
}

/// The keys and values as `int64`, sorted, and with the last repeated up to a power of two.
fn search_table(entries: &[(i128, i128)], key_type: DataType, default: i64) -> Vec<(i64, i64)> {
    let (min_key, max_key) = key_type.integer_range().unwrap_or((0, 0));
    let mut table = Vec::new();
    for &(key, value) in entries {
        // A key that the input's type cannot hold would wrap around to one that it can.
        if (min_key..=max_key).contains(&key) {
            table.push((key as i64, value as i64));
        }
    }
    table.sort_unstable();
    let last = table.last().copied().unwrap_or((0, default));
    table.resize(table.len().next_power_of_two(), last);
    table
}

/// The distinct items of a vector of keys, in ascending order.
pub(super) struct DistinctKeys<'a> {
    /// The row in which each distinct key first occurs.
    pub(super) first_occurrence: Wire<'a>,
    /// For each row, the position of its key in `first_occurrence`.
    pub(super) group_of_row: Wire<'a>,
}

pub(super) fn distinct_keys(keys: Wire, key_type: DataType) -> DistinctKeys {
    let sortable = match key_type {
        // With the top bit flipped, they keep their order as signed numbers.
        DataType::U64 => (keys ^ (1u64 << 63)).cast(DataType::I64),
        DataType::F32 | DataType::F64 => keys,
        _ => keys.cast(DataType::I64),
    };
    let outputs = keys.builder().call("", "Unique", &[sortable], &[], 3);
    DistinctKeys { first_occurrence: outputs[1], group_of_row: outputs[2] }
}
