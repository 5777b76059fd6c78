//! An LSTM for prediction. Its weights are packed once, and its batch is never padded.

use std::cmp::Reverse;

use crate::backend::Recurrence;
use crate::cpu::gemm::Packed;
use crate::cpu::lstm::forward_packed;
use crate::cpu::recycle::Scratch;
use crate::error::expect;
use crate::ops::{LstmPart, bounds};
use crate::{DType, Ops, Ragged, Result, Tensor};

/// The weights and starting state of [`Ops::lstm`], packed for the CPU's matmul.
pub struct PackedLstm {
    n_in: usize,
    /// The number of cells in each direction.
    width: usize,
    /// For each layer, its forward direction and then any backward one.
    layers: Vec<Vec<Direction>>,
}

/// One direction of one layer.
struct Direction {
    /// With the bias.
    input_weights: Packed,
    hidden_weights: Packed,
    /// A row of cells and a row of hidden values.
    start: Vec<f32>,
}

impl Direction {
    fn pack(part: &LstmPart) -> Result<Self> {
        let n_in = part.input_weights.width();
        let width = part.hidden_weights.width();
        let input_weights = part.input_weights.as_slice()?;
        let hidden_weights = part.hidden_weights.as_slice()?;
        let bias = part.bias.as_slice()?;
        Ok(Self {
            input_weights: Packed::from_transposed(n_in, 4 * width, input_weights, Some(bias))?,
            hidden_weights: Packed::from_transposed(width, 4 * width, hidden_weights, None)?,
            start: part.start.to_vec()?,
        })
    }
}

impl PackedLstm {
    /// For input rows of `n_in` values. `weights` and `start` are as in [`Ops::lstm`].
    pub fn new(n_in: usize, weights: &Tensor, start: &Tensor) -> Result<Self> {
        let mut layers = Vec::new();
        for parts in Ops::cpu().lstm_parts(n_in, weights, start)? {
            layers.push(parts.iter().map(Direction::pack).collect::<Result<_>>()?);
        }
        Ok(Self { n_in, width: start.width(), layers })
    }

    /// `(rows, nI)` to `(rows, directions * H)`, with the rows in the same order.
    pub fn run(&self, x: &Ragged) -> Result<Tensor> {
        let ops = Ops::cpu();
        let width = self.width;
        let rows = x.data().rows();
        expect("shape", &[rows, self.n_in][..], x.data().shape())?;
        if rows == 0 {
            let directions = self.layers[0].len();
            return ops.zeros([0, directions * width], DType::F32);
        }

        let order = StepOrder::of(x.lengths());
        let mut values = ops.take_rows(x.data(), &order.original_rows)?;
        let mut gates = Scratch::new(rows * 4 * width)?;
        let mut cells = Scratch::new(rows * width)?;
        for layer in &self.layers {
            let mut outputs = Vec::new();
            for (index, direction) in layer.iter().enumerate() {
                let Direction { input_weights, hidden_weights, start } = direction;
                let shape = Recurrence { width, sizes: &order.step_sizes, is_reversed: index == 1 };
                let mut output = ops.allocate([rows, width], DType::F32)?;
                let hidden = output.as_mut_slice()?;
                input_weights.multiply(values.as_slice()?, &mut gates)?;
                forward_packed(shape, hidden_weights, start, &mut gates, &mut cells, hidden)?;
                outputs.push(output);
            }
            values = ops.concat_columns(&outputs.iter().collect::<Vec<_>>())?;
        }
        ops.take_rows(&values, &order.reordered_rows)
    }
}

/// The order in which the recurrence takes rows: by step, and within a step longest sequence first.
struct StepOrder {
    /// The number of sequences at each step.
    step_sizes: Vec<usize>,
    /// For each row in this order, where it is in the input.
    original_rows: Vec<usize>,
    /// For each row of the input, where it is in this order.
    reordered_rows: Vec<usize>,
}

impl StepOrder {
    fn of(lengths: &[usize]) -> Self {
        let starts = bounds(lengths);
        let rows = starts[lengths.len()];
        let steps = lengths.iter().copied().max().unwrap_or(0);
        let mut longest_first: Vec<usize> = (0..lengths.len()).collect();
        longest_first.sort_by_key(|&sequence| Reverse(lengths[sequence]));

        let mut step_sizes = Vec::with_capacity(steps);
        let mut original_rows = Vec::with_capacity(rows);
        let mut reordered_rows = vec![0; rows];
        for step in 0..steps {
            let running = longest_first.partition_point(|&sequence| lengths[sequence] > step);
            step_sizes.push(running);
            for &sequence in &longest_first[..running] {
                let row = starts[sequence] + step;
                reordered_rows[row] = original_rows.len();
                original_rows.push(row);
            }
        }
        Self { step_sizes, original_rows, reordered_rows }
    }
}
