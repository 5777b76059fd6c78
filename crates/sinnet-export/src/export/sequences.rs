//! Batches of sequences, as joined rows and their lengths.
//!
//! Rows are moved by gathering wherever that will do, since every runtime is good at it.

use sinnet::ops::Reduction;
use sinnet_onnx::DataType;

use super::activations::{MAX_EXPONENT, clip};
use super::builder::Wire;

/// The index vectors that follow from a batch's lengths. The comments show them for the lengths `[2, 0, 3]`.
#[derive(Clone, Copy)]
pub(super) struct Sequences<'a> {
    pub(super) lengths: Wire<'a>,
    /// `[3]`
    pub(super) sequence_count: Wire<'a>,
    /// `[5]`
    row_count: Wire<'a>,
    /// Each sequence's first row: `[0, 2, 2]`
    starts: Wire<'a>,
    /// The row after each sequence's last: `[2, 2, 5]`
    ends: Wire<'a>,
    /// `[0, 0, 2, 2, 2]`
    pub(super) sequence_of_row: Wire<'a>,
    /// Each row's position in its sequence: `[0, 1, 0, 1, 2]`
    pub(super) position_of_row: Wire<'a>,
}

/// Where rows go in a longer array, and the number of rows of that array as a vector of one.
pub(super) struct Placement<'a> {
    pub(super) destinations: Wire<'a>,
    pub(super) total_rows: Wire<'a>,
}

/// Sequences in blocks of equal size, which one batched operator can work on.
pub(super) struct Blocks<'a> {
    /// The number of blocks, as a vector of one.
    pub(super) count: Wire<'a>,
    /// Where each row lies in the joined blocks.
    pub(super) placement: Placement<'a>,
    /// The same sequences, with a row for each block.
    pub(super) sequences: Sequences<'a>,
}

impl<'a> Placement<'a> {
    /// The longer array, with the rows of `x` at their destinations and zeros elsewhere.
    pub(super) fn place(&self, x: Wire<'a>, data_type: DataType) -> Wire<'a> {
        let row_count = x.size(0);
        let source = with_zero_row(x, data_type);
        // Each row of the result names the row to take. That is the row of zeros, unless one of `x` goes there.
        let zero_row_everywhere = row_count.expand(self.total_rows);
        let row_numbers = x.builder().range(row_count);
        source.take(scatter(zero_row_everywhere, self.destinations, row_numbers, "none"))
    }
}

/// `onto`, with `values` at `indices` along axis 0. `reduction` is ONNX's name for how they combine.
fn scatter<'a>(onto: Wire<'a>, indices: Wire<'a>, values: Wire<'a>, reduction: &str) -> Wire<'a> {
    let attributes = [("reduction", reduction.into())];
    onto.builder().node("ScatterElements", &[onto, indices, values], &attributes)
}

/// The integers `x`, unless one of the flags `faults` is true. Then the run fails.
///
/// ONNX has no assertion, but an index that is out of range is an error.
fn fail_if_any<'a>(faults: Wire<'a>, x: Wire<'a>) -> Wire<'a> {
    let fault_count = faults.cast(DataType::I64).reduce("ReduceSum", 0);
    let zero_or_failure = x.builder().ints(&[0]).take(fault_count);
    x + zero_or_failure
}

/// `x` with a row of zeros after its last.
fn with_zero_row(x: Wire, data_type: DataType) -> Wire {
    let builder = x.builder();
    let row_shape = builder.concat(&[builder.ints(&[1]), x.sizes(1, i64::MAX)], 0);
    builder.concat(&[x, builder.zeros(row_shape, data_type)], 0)
}

/// Each row joined with the `radius` rows on either side of it, where all rows are one sequence.
pub(super) fn plain_window(x: Wire, radius: i64) -> Wire {
    let builder = x.builder();
    let padded = x.binary("Pad", builder.ints(&[radius, 0, radius, 0]));
    let mut shifted = Vec::new();
    for offset in -radius..=radius {
        if offset == 0 {
            shifted.push(x);
            continue;
        }
        // The end counts from the end of `padded`, where a 0 cannot be written.
        let end = if offset == radius { i64::MAX } else { offset - radius };
        shifted.push(padded.slice(0, radius + offset, end, 1));
    }
    builder.concat(&shifted, 1)
}

impl<'a> Sequences<'a> {
    /// The sequences that `lengths` cut `x` into. As in Sinnet, the run fails unless they fit its rows.
    pub(super) fn of_rows(x: Wire<'a>, lengths: Wire<'a>) -> Self {
        let row_count = x.size(0);
        // One that is too long could make the sum wrap around to the right number.
        let is_too_long = lengths.binary("Greater", row_count);
        let is_wrong_sum = lengths.reduce("ReduceSum", 0).binary("Equal", row_count).unary("Not");
        let faults = x.builder().concat(&[is_too_long, is_wrong_sum], 0);
        Self::new(fail_if_any(faults, lengths))
    }

    /// The run fails if a length is negative.
    pub(super) fn new(lengths: Wire<'a>) -> Self {
        let builder = lengths.builder();
        let lengths = fail_if_any(lengths.less(0i64), lengths);
        let sequence_count = lengths.unary("Shape");
        let row_count = lengths.reduce("ReduceSum", 0);
        let ends = lengths.cumulative_sum();

        // A row's sequence is the number of sequences that have ended by then.
        let no_endings = builder.zeros(row_count + 1i64, DataType::I64);
        let ones = builder.zeros(sequence_count, DataType::I64) + 1i64;
        let endings_at_row = scatter(no_endings, ends, ones, "add");
        let sequence_of_row = endings_at_row.cumulative_sum().slice(0, 0, -1, 1);

        let starts = ends - lengths;
        let position_of_row = builder.range(row_count) - starts.take(sequence_of_row);
        Self { lengths, sequence_count, row_count, starts, ends, sequence_of_row, position_of_row }
    }

    /// Each row joined with the `radius` rows on either side of it, with zeros beyond its sequence.
    pub(super) fn window(self, x: Wire<'a>, radius: i64) -> Wire<'a> {
        let source = with_zero_row(x, DataType::F32);
        let zero_row = self.row_count;
        let row_numbers = x.builder().range(self.row_count);
        let own_length = self.lengths.take(self.sequence_of_row);
        let mut shifted = Vec::new();
        for offset in -radius..=radius {
            if offset == 0 {
                shifted.push(x);
                continue;
            }
            let is_in_sequence = if offset < 0 {
                self.position_of_row.binary("Greater", -offset - 1)
            } else {
                (self.position_of_row + offset).less(own_length)
            };
            shifted.push(source.take(is_in_sequence.choose(row_numbers + offset, zero_row)));
        }
        x.builder().concat(&shifted, 1)
    }

    /// One row for each sequence.
    pub(super) fn reduce(self, x: Wire<'a>, reduction: Reduction) -> Wire<'a> {
        match reduction {
            Reduction::First => self.take_one_row_each(x, self.starts),
            Reduction::Last => self.take_one_row_each(x, self.ends - 1i64),
            Reduction::Max => {
                let first_rows = self.take_one_row_each(x, self.starts);
                let maxima = scatter(first_rows, self.sequence_of_element(x), x, "max");
                // A runtime's maximum may pass over NaN, which a sum cannot.
                let only_nans = x.unary("IsNaN").choose(x, 0.0f32);
                maxima + self.sum(only_nans, x)
            }
            Reduction::Mean => {
                let sums = self.sum(x, x);
                let divisors = self.lengths.binary("Max", 1i64).cast(DataType::F32);
                sums / divisors.unsqueeze(&[1])
            }
            _ => self.sum(x, x),
        }
    }

    /// The rows of `x` at `indices`. As in Sinnet, the run fails if a sequence is empty.
    fn take_one_row_each(self, x: Wire<'a>, indices: Wire<'a>) -> Wire<'a> {
        x.take(fail_if_any(self.lengths.less(1i64), indices))
    }

    /// The sequence of each element of `x`, since `ScatterElements` takes an index for each.
    fn sequence_of_element(self, x: Wire<'a>) -> Wire<'a> {
        let builder = x.builder();
        let row_shape = builder.concat(&[builder.ints(&[1]), x.size(1)], 0);
        self.sequence_of_row.unsqueeze(&[1]).expand(row_shape)
    }

    /// The sum of each sequence's rows of `terms`, which has the shape of `x`.
    fn sum(self, terms: Wire<'a>, x: Wire<'a>) -> Wire<'a> {
        let builder = x.builder();
        let shape = builder.concat(&[self.sequence_count, x.size(1)], 0);
        scatter(builder.zeros(shape, DataType::F32), self.sequence_of_element(x), terms, "add")
    }

    /// The softmax of each column over the rows of each sequence.
    pub(super) fn softmax(self, x: Wire<'a>) -> Wire<'a> {
        let exponentials = clip(x, -MAX_EXPONENT, MAX_EXPONENT).unary("Exp");
        let sums = self.reduce(exponentials, Reduction::Sum);
        exponentials / sums.take(self.sequence_of_row)
    }

    /// Where the rows go with `pad` rows before each sequence that is not empty, and after the last.
    fn spread_apart(self, pad: i64) -> Placement<'a> {
        let gaps = self.lengths.binary("Min", 1i64) * pad;
        let row_numbers = gaps.builder().range(self.row_count);
        let destinations = row_numbers + gaps.cumulative_sum().take(self.sequence_of_row);
        let total_rows = self.row_count + gaps.reduce("ReduceSum", 0) + pad;
        Placement { destinations, total_rows }
    }

    /// The rows of `x`, with `pad` rows of zeros around each sequence.
    pub(super) fn flatten(self, x: Wire<'a>, data_type: DataType, pad: i64) -> Wire<'a> {
        self.spread_apart(pad).place(x, data_type)
    }

    /// Undoes [`flatten`](Self::flatten).
    pub(super) fn unflatten(self, flat: Wire<'a>, pad: i64) -> Wire<'a> {
        flat.take(self.spread_apart(pad).destinations)
    }

    /// Cuts each sequence into blocks of `size` rows, of which its last may have room left.
    pub(super) fn in_blocks(self, size: i64) -> Blocks<'a> {
        let sequences = Self::new((self.lengths + (size - 1)) / size);
        let first_block = sequences.starts.take(self.sequence_of_row);
        let destinations = first_block * size + self.position_of_row;
        let placement = Placement { destinations, total_rows: sequences.row_count * size };
        Blocks { count: sequences.row_count, placement, sequences }
    }

    /// The rows to take, so that each sequence is reversed.
    pub(super) fn reversed_rows(self) -> Wire<'a> {
        self.ends.take(self.sequence_of_row) - self.position_of_row - 1i64
    }

    /// Each sequence's column in a padded batch: longest first, and the later of two equal ones.
    pub(super) fn columns(self) -> Wire<'a> {
        let builder = self.lengths.builder();
        let numbers = builder.range(self.sequence_count);
        // The keys are floats, since tract cannot sort integers that come from shapes.
        let sort_keys = (self.lengths * self.sequence_count + numbers).cast(DataType::F64);
        let sequence_of_column =
            builder.call("", "TopK", &[sort_keys, self.sequence_count], &[], 2)[1];
        // Scattering the numbers inverts that permutation.
        scatter(numbers, sequence_of_column, numbers, "none")
    }

    /// The longest length, but at least `min`, as a vector of one.
    pub(super) fn max_length(self, min: i64) -> Wire<'a> {
        let builder = self.lengths.builder();
        builder.concat(&[self.lengths, builder.ints(&[min])], 0).reduce("ReduceMax", 0)
    }

    /// Where each row lies in a padded batch, with its axes of steps and columns read as one.
    fn padded_rows(self, columns: Wire<'a>) -> Wire<'a> {
        self.position_of_row * self.sequence_count + columns.take(self.sequence_of_row)
    }

    /// Joined rows `(rows, width)` as a padded batch `(steps, sequences, width)`.
    pub(super) fn pad(self, x: Wire<'a>, data_type: DataType, columns: Wire<'a>) -> Wire<'a> {
        let steps = self.max_length(0);
        let destinations = self.padded_rows(columns);
        let placement = Placement { destinations, total_rows: steps * self.sequence_count };
        placement.place(x, data_type).reshape(&[steps, self.sequence_count, x.size(1)])
    }

    /// Undoes [`pad`](Self::pad).
    pub(super) fn unpad(self, padded: Wire<'a>, columns: Wire<'a>) -> Wire<'a> {
        let rows = padded.reshape(&[padded.size(0) * self.sequence_count, padded.size(2)]);
        rows.take(self.padded_rows(columns))
    }
}
