//! Hashing and looking up ids, in `uint64` and `int64` operators.

use sinnet::lower::Indexing;

use super::builder::{Operand, Wire};
use sinnet_onnx::{DataType, Tensor};

const LOW_HALF: u64 = u32::MAX as u64;

fn shift<'a>(x: Wire<'a>, direction: &str, bits: u64) -> Wire<'a> {
    x.builder().node("BitShift", &[x, bits.wire(x.builder())], &[("direction", direction.into())])
}

fn fold_down(x: Wire, bits: u64) -> Wire {
    x ^ shift(x, "RIGHT", bits)
}

/// The four rows of a table that each id names: `(n)` to `(n, 4)`. See `murmur3_128`.
pub(super) fn hashed_rows(ids: Wire, seed: u32, rows: usize) -> Wire {
    let finalize = |bits| {
        fold_down(
            fold_down(fold_down(bits, 33) * 0xff51_afd7_ed55_8ccdu64, 33)
                * 0xc4ce_b9fe_1a85_ec53u64,
            33,
        )
    };
    let (block, start) = (
        ids.cast(DataType::U64).with_list("Unsqueeze", &[1]) * 0x87c3_7b91_1142_53d5u64,
        u64::from(seed) ^ 8,
    );
    let low = (((shift(block, "LEFT", 31) ^ shift(block, "RIGHT", 33)) * 0x4cf5_ad43_2745_937fu64)
        ^ start)
        + start;
    let (low, high) = (finalize(low), finalize(low + start));
    let (low, high) = (low + high, low + high + high);
    let words =
        [low & LOW_HALF, shift(low, "RIGHT", 32), high & LOW_HALF, shift(high, "RIGHT", 32)];
    ids.builder().concat(&words, 1).cast(DataType::I64) % rows as i64
}

/// The two places in `W` for each key and class: `(n)` to `(n, 2, classes)`. See `murmur3_32`, whose
/// words are kept in the low half of a `uint64`.
pub(super) fn sparse_places(keys: Wire, Indexing { classes, length, is_v1 }: Indexing) -> Wire {
    let times = |x, factor: u64| Wire::binary(x, "Mul", factor) & LOW_HALF;
    let rotate = |x, bits| (shift(x, "LEFT", bits) ^ shift(x, "RIGHT", 32 - bits)) & LOW_HALF;
    let keys = keys.cast(DataType::U64).with_list("Unsqueeze", &[1, 2]);
    let mut state =
        keys.builder().constant(Tensor::from_patterns(DataType::U64, vec![2, 1], [0, 1]));
    for block in [keys & LOW_HALF, shift(keys, "RIGHT", 32)] {
        let scrambled = times(rotate(times(block, 0xcc9e_2d51), 15), 0x1b87_3593);
        state = (rotate(scrambled ^ state, 13) * 5u64 + 0xe654_6b64u64) & LOW_HALF;
    }
    let hashes = fold_down(
        times(fold_down(times(fold_down(state ^ 8u64, 16), 0x85eb_ca6b), 13), 0xc2b2_ae35),
        16,
    );
    let (starts, stride) = match is_v1 {
        true => ((hashes & (length as u64 - 1)).cast(DataType::I64), 1),
        false => (hashes.cast(DataType::I64) % length as i64, length),
    };
    starts
        + Tensor::from_patterns(
            DataType::I64,
            vec![classes],
            (0..classes).map(|class| (class * stride) as u64),
        )
}

/// The value of each key, by a binary search that is written out: `(n)` to `(n)`.
pub(super) fn remap<'a>(
    keys: Wire<'a>,
    key_type: DataType,
    entries: &[(i128, i128)],
    default: i128,
) -> Wire<'a> {
    let (least, most) = key_type.integer_range().unwrap_or((0, 0));
    let reachable = entries.iter().filter(|entry| (least..=most).contains(&entry.0));
    let mut entries: Vec<(i64, i64)> =
        reachable.map(|&(key, value)| (key as i64, value as i64)).collect();
    entries.sort_unstable();
    // The last entry is repeated up to a power of two.
    entries.resize(
        entries.len().next_power_of_two(),
        entries.last().copied().unwrap_or((0, default as i64)),
    );
    let (builder, keys, (sorted, values)): (_, _, (Vec<i64>, Vec<i64>)) =
        (keys.builder(), keys.cast(DataType::I64), entries.into_iter().unzip());
    let (table, mut place) = (builder.list(&sorted), keys.unary("Shape").zeros(DataType::I64));
    for step in (0..sorted.len().ilog2()).rev() {
        let further = place + (1i64 << step);
        place = keys.binary("Less", table.take(further)).choose(place, further);
    }
    table
        .take(place)
        .binary("Equal", keys)
        .choose(builder.list(&values).take(place), default as i64)
}

/// The first row with each key, in the keys' order, and for each row the number of its key.
pub(super) fn group_rows(keys: Wire, key_type: DataType) -> [Wire; 2] {
    let ordered = match key_type {
        DataType::U64 => (keys ^ (1u64 << 63)).cast(DataType::I64),
        DataType::F32 | DataType::F64 => keys,
        _ => keys.cast(DataType::I64),
    };
    let outputs = keys.builder().call("", "Unique", &[ordered], &[], 3);
    [outputs[1], outputs[2]]
}
