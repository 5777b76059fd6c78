//! Batches of sequences, as joined rows and their lengths.
//!
//! Rows are moved by gathering wherever that will do, since every runtime is good at it.

use sinnet::Result;
use sinnet::ops::{LstmPart, Reduction};

use super::activations::clip;
use super::builder::Wire;
use super::tensors::to_onnx;
use sinnet_onnx::{DataType, Tensor};

/// What follows from the lengths.
#[derive(Clone, Copy)]
pub(super) struct Sequences<'a> {
    lengths: Wire<'a>,
    /// The number of sequences and of rows, each as a vector of one.
    count: Wire<'a>,
    rows: Wire<'a>,
    starts: Wire<'a>,
    ends: Wire<'a>,
    /// For each row: its sequence, and its place in that.
    owners: Wire<'a>,
    places: Wire<'a>,
}

fn scatter<'a>(onto: Wire<'a>, indices: Wire<'a>, values: Wire<'a>, reduction: &str) -> Wire<'a> {
    onto.builder().node(
        "ScatterElements",
        &[onto, indices, values],
        &[("reduction", reduction.into())],
    )
}

/// The integers `x`, unless one of the flags `faults` is true. Then the run fails.
///
/// ONNX has no assertion, but an index that is out of range is an error.
fn fail_if_any<'a>(faults: Wire<'a>, x: Wire<'a>) -> Wire<'a> {
    let fault_count = faults.cast(DataType::I64).with_list("ReduceSum", &[0]);
    x + x.builder().list(&[0]).take(fault_count)
}

/// `x` with a row of zeros after its last.
fn with_zero_row(x: Wire, data_type: DataType) -> Wire {
    let builder = x.builder();
    builder.concat(
        &[x, builder.concat(&[builder.list(&[1]), x.sizes(1, i64::MAX)], 0).zeros(data_type)],
        0,
    )
}

/// `total` rows of zeros, with those of `x` at `places`.
fn place_rows<'a>(x: Wire<'a>, data_type: DataType, places: Wire<'a>, total: Wire<'a>) -> Wire<'a> {
    let rows = x.sizes(0, 1);
    with_zero_row(x, data_type).take(scatter(
        rows.binary("Expand", total),
        places,
        rows.count_up(),
        "none",
    ))
}

/// A window over all rows as one sequence.
pub(super) fn plain_window(x: Wire, radius: i64) -> Wire {
    let padded = x.with_list("Pad", &[radius, 0, radius, 0]);
    let side =
        |at: i64| padded.slice(0, at, if at == 2 * radius { i64::MAX } else { at - 2 * radius }, 1);
    x.builder().concat(
        &(0..=2 * radius).map(|at| if at == radius { x } else { side(at) }).collect::<Vec<_>>(),
        1,
    )
}

impl<'a> Sequences<'a> {
    /// The sequences that `lengths` cut `x` into. As in Sinnet, the run fails unless they fit its rows.
    pub(super) fn of_rows(x: Wire<'a>, lengths: Wire<'a>) -> Self {
        let rows = x.sizes(0, 1);
        // One that is too long could make the sum wrap around to the right number.
        let is_too_long = lengths.binary("Greater", rows);
        let is_wrong_sum = lengths.with_list("ReduceSum", &[0]).binary("Equal", rows).unary("Not");
        Self::new(fail_if_any(x.builder().concat(&[is_too_long, is_wrong_sum], 0), lengths))
    }

    /// The run fails if a length is negative.
    pub(super) fn new(lengths: Wire<'a>) -> Self {
        let lengths = fail_if_any(lengths.binary("Less", 0i64), lengths);
        let (count, rows, ends) = (
            lengths.unary("Shape"),
            lengths.with_list("ReduceSum", &[0]),
            lengths.binary("CumSum", 0i64),
        );
        // A row's sequence is the number of sequences that have ended by then.
        let endings = scatter(
            (rows + 1i64).zeros(DataType::I64),
            ends,
            count.zeros(DataType::I64) + 1i64,
            "add",
        );
        let (owners, starts) = (endings.binary("CumSum", 0i64).slice(0, 0, -1, 1), ends - lengths);
        Self {
            lengths,
            count,
            rows,
            starts,
            ends,
            owners,
            places: rows.count_up() - starts.take(owners),
        }
    }

    pub(super) fn window(self, x: Wire<'a>, radius: i64) -> Wire<'a> {
        let (source, numbers, lengths) =
            (with_zero_row(x, DataType::F32), self.rows.count_up(), self.lengths.take(self.owners));
        let side = |offset: i64| {
            let is_inside = if offset < 0 {
                self.places.binary("Greater", -offset - 1)
            } else {
                (self.places + offset).binary("Less", lengths)
            };
            source.take(is_inside.choose(numbers + offset, self.rows))
        };
        x.builder().concat(
            &(-radius..=radius)
                .map(|offset| if offset == 0 { x } else { side(offset) })
                .collect::<Vec<_>>(),
            1,
        )
    }

    pub(super) fn reduce(self, x: Wire<'a>, reduction: Reduction) -> Wire<'a> {
        let builder = x.builder();
        // An empty sequence must fail as it does in Sinnet.
        let one_row = |indices| x.take(fail_if_any(self.lengths.binary("Less", 1i64), indices));
        let owners = || {
            let one_wide_row = builder.concat(&[builder.list(&[1]), x.sizes(1, 2)], 0);
            self.owners.with_list("Unsqueeze", &[1]).binary("Expand", one_wide_row)
        };
        let sum = |terms| {
            let shape = builder.concat(&[self.count, x.sizes(1, 2)], 0);
            scatter(shape.zeros(DataType::F32), owners(), terms, "add")
        };
        match reduction {
            Reduction::First => one_row(self.starts),
            Reduction::Last => one_row(self.ends - 1i64),
            // A runtime's maximum may pass over NaN, which a sum cannot.
            Reduction::Max => {
                scatter(one_row(self.starts), owners(), x, "max")
                    + sum(x.unary("IsNaN").choose(x, 0.0f32))
            }
            Reduction::Mean => {
                sum(x)
                    / self
                        .lengths
                        .binary("Max", 1i64)
                        .cast(DataType::F32)
                        .with_list("Unsqueeze", &[1])
            }
            _ => sum(x),
        }
    }

    pub(super) fn softmax(self, x: Wire<'a>) -> Wire<'a> {
        let grown = clip(x, -20.0, 20.0).unary("Exp");
        grown / self.reduce(grown, Reduction::Sum).take(self.owners)
    }

    /// Where each row goes when `pad` rows are put before each sequence that has any, and the row count.
    fn spread(self, pad: i64) -> (Wire<'a>, Wire<'a>) {
        let gaps = self.lengths.binary("Min", 1i64) * pad;
        (
            self.rows.count_up() + gaps.binary("CumSum", 0i64).take(self.owners),
            self.rows + gaps.with_list("ReduceSum", &[0]) + pad,
        )
    }

    pub(super) fn flatten(self, x: Wire<'a>, data_type: DataType, pad: i64) -> Wire<'a> {
        let (places, total) = self.spread(pad);
        place_rows(x, data_type, places, total)
    }

    pub(super) fn unflatten(self, flat: Wire<'a>, pad: i64) -> Wire<'a> {
        flat.take(self.spread(pad).0)
    }

    /// The rows to take, so that each sequence is reversed.
    pub(super) fn reversed_rows(self) -> Wire<'a> {
        self.ends.take(self.owners) - self.places - 1i64
    }

    /// Longest first, and the later of two equal ones.
    pub(super) fn columns(self) -> Wire<'a> {
        let numbers = self.count.count_up();
        // tract cannot sort integers that come from shapes.
        let keys = (self.lengths * self.count + numbers).cast(DataType::F64);
        let order = self.lengths.builder().call("", "TopK", &[keys, self.count], &[], 2)[1];
        scatter(numbers, order, numbers, "none")
    }

    /// The longest length, and at least `least`.
    fn steps(self, least: i64) -> Wire<'a> {
        let builder = self.lengths.builder();
        builder.concat(&[self.lengths, builder.list(&[least])], 0).with_list("ReduceMax", &[0])
    }

    pub(super) fn pad(self, x: Wire<'a>, data_type: DataType, columns: Wire<'a>) -> Wire<'a> {
        let (steps, places) = (self.steps(0), self.places * self.count + columns.take(self.owners));
        place_rows(x, data_type, places, steps * self.count).reshape(&[
            steps,
            self.count,
            x.sizes(1, 2),
        ])
    }

    pub(super) fn unpad(self, padded: Wire<'a>, columns: Wire<'a>) -> Wire<'a> {
        let rows = padded.reshape(&[padded.sizes(0, 1) * self.count, padded.sizes(2, 3)]);
        rows.take(self.places * self.count + columns.take(self.owners))
    }

    /// The backward direction reads reversed sequences forwards. So padding always comes last, and
    /// `LSTM` needs no `sequence_lens`, which runtimes treat in different ways.
    pub(super) fn lstm(self, mut x: Wire<'a>, layers: &[Vec<LstmPart>]) -> Result<Wire<'a>> {
        // Runtimes refuse an empty batch.
        let (builder, steps, batch) = (x.builder(), self.steps(1), self.count.binary("Max", 1i64));
        let backwards = self.lengths.take(self.owners) - self.places - 1i64;
        for layer in layers {
            let mut outputs = Vec::new();
            for (part, step) in layer.iter().zip([self.places, backwards]) {
                let (places, width) = (step * batch + self.owners, part.start.width());
                let input = place_rows(x, DataType::F32, places, steps * batch).reshape(&[
                    steps,
                    batch,
                    builder.list(&[part.input_weights.width() as i64]),
                ]);
                let [w, r, b] = [&part.input_weights, &part.hidden_weights, &part.bias]
                    .map(|gates| in_onnx_order(gates).map(|gates| builder.constant(gates)));
                let bias = builder
                    .concat(&[b?, builder.list(&[1, 4 * width as i64]).zeros(DataType::F32)], 1);
                let (start, shape) = (
                    builder.constant(to_onnx(&part.start)?),
                    builder.concat(&[builder.list(&[1]), batch, builder.list(&[width as i64])], 0),
                );
                let [cells, hidden] = [0i64, 1].map(|row| start.take(row).binary("Expand", shape));
                let inputs = [input, w?, r?, bias, builder.named(String::new()), hidden, cells];
                let y = builder.node("LSTM", &inputs, &[("hidden_size", (width as i64).into())]);
                outputs.push(y.with_list("Reshape", &[-1, width as i64]).take(places));
            }
            x = builder.concat(&outputs, 1);
        }
        Ok(x)
    }
}

/// From forget, input, output, candidate to input, output, forget, candidate, under an axis for the direction.
fn in_onnx_order(gates: &sinnet::Tensor) -> Result<Tensor> {
    let bytes = gates.to_le_bytes()?;
    let reordered =
        [1, 2, 0, 3].map(|gate| &bytes[gate * bytes.len() / 4..][..bytes.len() / 4]).concat();
    Tensor::from_bytes(DataType::F32, [&[1], gates.shape()].concat(), reordered)
}
