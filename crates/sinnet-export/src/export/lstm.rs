//! Sinnet's LSTM as ONNX's `LSTM` nodes, one for each layer and direction.
//!
//! The backward direction reads reversed sequences forwards. So padding always comes last, and `LSTM`
//! needs no `sequence_lens`, which runtimes treat in different ways.

use sinnet::Result;
use sinnet::ops::LstmPart;
use sinnet_onnx::{DataType, Tensor};

use super::builder::Wire;
use super::sequences::{Placement, Sequences};

/// Sinnet stores the gates as forget, input, output, candidate. ONNX wants input, output, forget, candidate.
const GATES_IN_ONNX_ORDER: [usize; 4] = [1, 2, 0, 3];

/// Runs `layers`, each of one or two directions, over the joined rows `x`.
pub(super) fn lstm<'a>(
    mut x: Wire<'a>,
    sequences: Sequences<'a>,
    layers: &[Vec<LstmPart>],
) -> Result<Wire<'a>> {
    let builder = x.builder();
    // Runtimes refuse an empty batch, so there is at least one step and one sequence.
    let steps = sequences.max_length(1);
    let batch_size = sequences.sequence_count.binary("Max", 1i64);
    // The step at which each direction reads each row.
    let forward_step = sequences.position_of_row;
    let backward_step = sequences.lengths.take(sequences.sequence_of_row) - forward_step - 1i64;

    for directions in layers {
        let mut outputs = Vec::new();
        for (part, step_of_row) in directions.iter().zip([forward_step, backward_step]) {
            let destinations = step_of_row * batch_size + sequences.sequence_of_row;
            let placement = Placement { destinations, total_rows: steps * batch_size };
            let padded_rows = placement.place(x, DataType::F32);
            let input_width = builder.ints(&[part.input_weights.width() as i64]);
            let padded = padded_rows.reshape(&[steps, batch_size, input_width]);
            outputs.push(one_direction(padded, batch_size, part)?.take(destinations));
        }
        x = builder.concat(&outputs, 1);
    }
    Ok(x)
}

/// `(steps, batch, input width)` to `(steps * batch, width)`.
fn one_direction<'a>(padded: Wire<'a>, batch_size: Wire<'a>, part: &LstmPart) -> Result<Wire<'a>> {
    let builder = padded.builder();
    let width = part.start.width() as i64;
    let input_weights = builder.constant(reorder_gates(&part.input_weights)?);
    let hidden_weights = builder.constant(reorder_gates(&part.hidden_weights)?);

    // ONNX has a bias for the input and one for the hidden state. Sinnet keeps their sum.
    let input_bias = builder.constant(reorder_gates(&part.bias)?);
    let hidden_bias = builder.zeros(builder.ints(&[1, 4 * width]), DataType::F32);
    let bias = builder.concat(&[input_bias, hidden_bias], 1);

    let start = builder.weights(&part.start)?;
    let state_shape = builder.concat(&[builder.ints(&[1]), batch_size, builder.ints(&[width])], 0);
    let first_cells = start.take(0i64).expand(state_shape);
    let first_hidden = start.take(1i64).expand(state_shape);

    let no_lengths = builder.absent();
    let inputs =
        [padded, input_weights, hidden_weights, bias, no_lengths, first_hidden, first_cells];
    let output = builder.node("LSTM", &inputs, &[("hidden_size", width.into())]);
    Ok(output.binary("Reshape", builder.ints(&[-1, width])))
}

/// The weights of the four gates in ONNX's order, under a leading axis for the one direction.
fn reorder_gates(gates: &sinnet::Tensor) -> Result<Tensor> {
    let bytes = gates.to_le_bytes()?;
    let bytes_per_gate = bytes.len() / 4;
    let mut reordered = Vec::with_capacity(bytes.len());
    for gate in GATES_IN_ONNX_ORDER {
        reordered.extend_from_slice(&bytes[gate * bytes_per_gate..][..bytes_per_gate]);
    }
    Tensor::from_bytes(DataType::F32, [&[1], gates.shape()].concat(), reordered)
}
