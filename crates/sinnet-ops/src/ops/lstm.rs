//! A stack of LSTM layers, each with one direction or two.
//!
//! A gate is the sum of a term from the input and a term from the previous step. The first needs no
//! recurrence, so it is one affine layer over all rows. [`Kernel::Lstm`] then goes through the steps.

use super::sequence::bounds;
use super::{Ops, axes, float_type};
use crate::backend::{Kernel, Recurrence, Span};
use crate::error::{expect, wrong_shape};
use crate::{Error, Ragged, Result, Tensor};

/// Forget, input, output and candidate.
const GATES: usize = 4;
/// The rows of [`LstmPart::start`].
const CELLS_ROW: usize = 0;
const HIDDEN_ROW: usize = 1;

/// What [`Ops::lstm`] keeps for its gradient.
#[derive(Clone, Debug)]
pub struct LstmState {
    /// The number of sequences at each step.
    step_sizes: Vec<usize>,
    /// `[2, depth, directions, H]`.
    start_shape: [usize; 4],
    layers: Vec<LayerState>,
}

#[derive(Clone, Debug)]
struct LayerState {
    input: Tensor,
    directions: Vec<DirectionState>,
}

/// The weights of one direction of one layer, and what it computed for each row.
#[derive(Clone, Debug)]
struct DirectionState {
    part: LstmPart,
    /// `(rows, 4 H)`, after their activation functions.
    gates: Tensor,
    /// `(rows, H)`.
    cells: Tensor,
    /// `(rows, H)`. This is the direction's output.
    hidden: Tensor,
}

/// The gradients of one direction of one layer.
struct DirectionGradients {
    input: Tensor,
    /// Flat, and in the order of the `weights` of [`Ops::lstm`].
    weights: Vec<Tensor>,
    start_cells: Tensor,
    start_hidden: Tensor,
}

/// The weights of one direction of one layer.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct LstmPart {
    /// `(4 H, inputs)`.
    pub input_weights: Tensor,
    /// `(4 H, H)`.
    pub hidden_weights: Tensor,
    /// `(4 H)`: the sum of both biases.
    pub bias: Tensor,
    /// A row of cells and a row of hidden values.
    pub start: Tensor,
}

/// The gradients of [`Ops::lstm`], each shaped like its original.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LstmGradients {
    /// The gradient of the input's rows.
    pub input: Tensor,
    /// The gradient of the weights.
    pub weights: Tensor,
    /// The gradient of the starting state.
    pub start: Tensor,
}

impl Ops {
    /// The number of weights of an LSTM with `width` cells in each direction of each layer.
    pub fn lstm_weight_count(n_in: usize, width: usize, depth: usize, directions: usize) -> usize {
        // The arithmetic saturates, so that absurd sizes fail a later check instead of overflowing.
        let output_width = width.saturating_mul(directions);
        let gate_count = output_width.saturating_mul(GATES);
        let layer_weights = |n_in: usize| {
            // A gate has a weight for each input and for each hidden value, and two biases.
            let weights_per_gate = n_in.saturating_add(width).saturating_add(2);
            gate_count.saturating_mul(weights_per_gate)
        };
        let later_layers = layer_weights(output_width).saturating_mul(depth.saturating_sub(1));
        layer_weights(n_in).saturating_add(later_layers)
    }

    /// Runs a stack of LSTM layers over rows from [`pack`](Self::pack): `(rows, nI)` to
    /// `(rows, directions * H)`, with the forward direction first.
    ///
    /// `weights` is flat. For each layer and then each direction, it holds the input weights
    /// `(4 H, inputs)`, their bias `(4 H)`, the hidden weights `(4 H, H)` and their bias `(4 H)`. The gates
    /// are in the order forget, input, output, candidate.
    ///
    /// `start` is `(2, depth, directions, H)`: the initial cells, then the initial hidden values.
    pub fn lstm(
        &self,
        x: &Ragged,
        weights: &Tensor,
        start: &Tensor,
    ) -> Result<(Tensor, LstmState)> {
        let start_shape @ [_, _, _, width] = axes(start)?;
        let [_, n_in] = axes(x.data())?;
        float_type(&[weights, x.data(), start])?;
        let parts_by_layer = self.lstm_parts(n_in, weights, start)?;
        if !x.lengths().is_sorted_by(|a, b| a >= b) {
            return Err(Error::Invalid(
                "the number of sequences must not grow from step to step".into(),
            ));
        }
        let step_sizes: Vec<usize> = x.lengths().iter().copied().filter(|&size| size > 0).collect();

        let mut layers = Vec::new();
        let mut values = x.data().clone();
        for parts in parts_by_layer {
            let mut directions = Vec::new();
            for (index, part) in parts.into_iter().enumerate() {
                let shape = Recurrence { width, sizes: &step_sizes, is_reversed: index == 1 };
                directions.push(self.lstm_direction(shape, &values, part)?);
            }
            let outputs: Vec<_> = directions.iter().map(|direction| &direction.hidden).collect();
            let output = self.concat_columns(&outputs)?;
            layers.push(LayerState { input: values, directions });
            values = output;
        }
        Ok((values, LstmState { step_sizes, start_shape, layers }))
    }

    /// Runs one direction of one layer.
    fn lstm_direction(
        &self,
        shape: Recurrence<'_>,
        input: &Tensor,
        part: LstmPart,
    ) -> Result<DirectionState> {
        let mut gates = self.affine(input, &part.input_weights, &part.bias)?;
        let mut cells = self.allocate([input.rows(), shape.width], input.dtype())?;
        let mut hidden = self.allocate_like(&cells)?;
        let inputs = [&part.hidden_weights, &part.start];
        self.run(Kernel::Lstm(shape), &inputs, &mut [&mut gates, &mut cells, &mut hidden])?;
        Ok(DirectionState { part, gates, cells, hidden })
    }

    /// Splits the `weights` and `start` of [`lstm`](Self::lstm) by layer, and then by direction.
    #[doc(hidden)]
    pub fn lstm_parts(
        &self,
        n_in: usize,
        weights: &Tensor,
        start: &Tensor,
    ) -> Result<Vec<Vec<LstmPart>>> {
        let [2, depth @ (1..), directions @ 1..=2, width @ (1..)] = axes(start)? else {
            let pattern = "[2, depth, 1 or 2, cells]";
            return Err(wrong_shape("a start of shape", pattern, start.shape()));
        };
        let weight_count = Self::lstm_weight_count(n_in, width, depth, directions);
        expect("weights of shape", &[weight_count][..], weights.shape())?;

        let mut offset = 0;
        let mut next_weights = |shape: &[usize]| {
            let range = offset..offset + shape.iter().product::<usize>();
            offset = range.end;
            self.slice_rows(weights, range)?.reshape(shape)
        };
        let part_count = depth * directions;
        let start_rows = start.reshape([2 * part_count, width])?;

        let mut layers = Vec::new();
        for layer in 0..depth {
            let layer_inputs = if layer == 0 { n_in } else { directions * width };
            let mut parts = Vec::new();
            for direction in 0..directions {
                let input_weights = next_weights(&[GATES * width, layer_inputs])?;
                let input_bias = next_weights(&[GATES * width])?;
                let hidden_weights = next_weights(&[GATES * width, width])?;
                let hidden_bias = next_weights(&[GATES * width])?;
                let bias = self.add(&input_bias, &hidden_bias)?;

                let cells_row = layer * directions + direction;
                let start = self.take_rows(&start_rows, &[cells_row, part_count + cells_row])?;
                parts.push(LstmPart { input_weights, hidden_weights, bias, start });
            }
            layers.push(parts);
        }
        Ok(layers)
    }

    /// The gradients of [`lstm`](Self::lstm).
    pub fn backprop_lstm(&self, dy: &Tensor, state: &LstmState) -> Result<LstmGradients> {
        let LstmState { step_sizes, start_shape, layers } = state;
        let [.., directions, width] = *start_shape;
        let rows = step_sizes.iter().sum();
        expect("gradient shape", &[rows, directions * width][..], dy.shape())?;
        float_type(&[&layers[0].input, dy])?;

        // These lists are filled from the last direction of the last layer to the first of the first.
        let mut d_weights = Vec::new();
        let mut d_start_cells = Vec::new();
        let mut d_start_hidden = Vec::new();
        let mut d_output = dy.clone();
        for layer in layers.iter().rev() {
            let mut d_input = self.zeros_like(&layer.input)?;
            for (index, direction) in layer.directions.iter().enumerate().rev() {
                let shape = Recurrence { width, sizes: step_sizes, is_reversed: index == 1 };
                let d_hidden = self.slice_columns(&d_output, index * width..(index + 1) * width)?;
                let gradients =
                    self.backprop_direction(shape, &d_hidden, &layer.input, direction)?;
                self.accumulate(&mut d_input, &gradients.input)?;
                d_weights.push(gradients.weights);
                d_start_cells.push(gradients.start_cells);
                d_start_hidden.push(gradients.start_hidden);
            }
            d_output = d_input;
        }

        let d_weights: Vec<_> = d_weights.iter().rev().flatten().collect();
        let d_start: Vec<_> =
            d_start_cells.iter().rev().chain(d_start_hidden.iter().rev()).collect();
        Ok(LstmGradients {
            input: d_output,
            weights: self.concat_rows(&d_weights)?,
            start: self.concat_rows(&d_start)?.reshape(*start_shape)?,
        })
    }

    /// The gradients of [`lstm_direction`](Self::lstm_direction).
    fn backprop_direction(
        &self,
        shape: Recurrence<'_>,
        d_hidden: &Tensor,
        input: &Tensor,
        state: &DirectionState,
    ) -> Result<DirectionGradients> {
        let DirectionState { part, gates, cells, hidden } = state;

        // Back through the steps, to the gates before their activation functions, and to the state
        // that each sequence started from.
        let sequence_count = shape.sizes.first().copied().unwrap_or(0);
        let mut d_gates = self.allocate_like(gates)?;
        let mut d_start_cells = self.zeros([sequence_count, shape.width], d_hidden.dtype())?;
        let mut d_start_hidden = self.zeros_like(&d_start_cells)?;
        self.run(
            Kernel::LstmBackward(shape),
            &[
                d_hidden,
                gates,
                cells,
                &self.previous_rows(shape, cells, &part.start, CELLS_ROW)?,
                &part.hidden_weights,
            ],
            &mut [&mut d_gates, &mut d_start_cells, &mut d_start_hidden],
        )?;

        // The gates are affine in the input and in the previous hidden values, for all rows at once.
        let d_affine = self.backprop_affine(&d_gates, input, &part.input_weights)?;
        let previous_hidden = self.previous_rows(shape, hidden, &part.start, HIDDEN_ROW)?;
        let d_hidden_weights = self.gemm(&d_gates, &previous_hidden, true, false)?;

        // Only the sum of the two biases is used, so they have the same gradient.
        let mut weights = Vec::new();
        for gradient in [&d_affine.weights, &d_affine.bias, &d_hidden_weights, &d_affine.bias] {
            weights.push(gradient.reshape([gradient.len()])?);
        }
        Ok(DirectionGradients {
            input: d_affine.input,
            weights,
            start_cells: self.sum_rows(&d_start_cells)?,
            start_hidden: self.sum_rows(&d_start_hidden)?,
        })
    }

    /// For each row of `values`, the row of the same sequence that the recurrence computed just before
    /// it. A sequence's first row gets `start[start_row]`.
    fn previous_rows(
        &self,
        shape: Recurrence<'_>,
        values: &Tensor,
        start: &Tensor,
        start_row: usize,
    ) -> Result<Tensor> {
        let Recurrence { width, sizes, is_reversed } = shape;
        let step_starts = bounds(sizes);
        let mut from_values = Vec::new();
        let mut from_start = Vec::new();
        for step in 0..sizes.len() {
            let previous_step = if is_reversed { Some(step + 1) } else { step.checked_sub(1) };
            // The longest sequences come first, so those that both steps have are the first of each.
            let mut continuing = 0;
            if let Some(previous_step) = previous_step
                && previous_step < sizes.len()
            {
                continuing = sizes[step].min(sizes[previous_step]);
                from_values.push(Span {
                    source: step_starts[previous_step] * width,
                    target: step_starts[step] * width,
                    len: continuing * width,
                });
            }
            for row in step_starts[step] + continuing..step_starts[step + 1] {
                from_start.push(Span {
                    source: start_row * width,
                    target: row * width,
                    len: width,
                });
            }
        }
        let mut previous = self.allocate_like(values)?;
        self.copy_spans(values, &mut previous, from_values)?;
        self.copy_spans(start, &mut previous, from_start)?;
        Ok(previous)
    }
}
