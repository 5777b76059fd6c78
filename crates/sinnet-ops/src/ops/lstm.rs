use std::ops::Range;

use super::sequence::bounds;
use super::{Ops, axes, float_type};
use crate::backend::{Kernel, Recurrence, Span};
use crate::error::expect;
use crate::{Error, Ragged, Result, Tensor};

/// What [`Ops::lstm`] keeps for its gradient.
#[derive(Clone, Debug)]
pub struct LstmState {
    sizes: Vec<usize>,
    start_shape: [usize; 4],
    /// For each layer, its input and each of its directions.
    layers: Vec<(Tensor, Vec<Direction>)>,
}

#[derive(Clone, Debug)]
struct Direction {
    input_weights: Tensor,
    hidden_weights: Tensor,
    /// A row of cells and a row of hidden values.
    start: Tensor,
    gates: Tensor,
    cells: Tensor,
    hidden: Tensor,
}

/// The weights of one direction of one layer.
#[doc(hidden)]
pub struct LstmPart {
    pub input_weights: Tensor,
    pub hidden_weights: Tensor,
    /// The sum of both biases.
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
        let product =
            |factors: &[usize]| factors.iter().fold(1usize, |all, &n| all.saturating_mul(n));
        let layer = |n_in: usize| {
            product(&[4, width, directions, n_in.saturating_add(width).saturating_add(2)])
        };
        let later = product(&[depth.saturating_sub(1), layer(product(&[width, directions]))]);
        layer(n_in).saturating_add(later)
    }

    /// Runs a stack of LSTM layers over rows from [`pack`](Self::pack): `(rows, nI)` to
    /// `(rows, directions * H)`, with the forward direction first.
    ///
    /// `weights` is flat. For each layer and then each direction it holds `(4 H, inputs)`, `(4 H)`,
    /// `(4 H, H)` and `(4 H)`, with the gates in the order forget, input, output, candidate.
    /// `start` is `(2, depth, directions, H)`: the first cells, then the first hidden values.
    pub fn lstm(
        &self,
        x: &Ragged,
        weights: &Tensor,
        start: &Tensor,
    ) -> Result<(Tensor, LstmState)> {
        let (start_shape @ [_, _, _, width], [rows, n_in]) = (axes(start)?, axes(x.data())?);
        let dtype = float_type(&[weights, x.data(), start])?;
        let all_parts = self.lstm_parts(n_in, weights, start)?;
        if !x.lengths().is_sorted_by(|a, b| a >= b) {
            return Err(Error::Invalid(
                "the number of sequences must not grow from step to step".into(),
            ));
        }
        let sizes: Vec<usize> = x.lengths().iter().copied().filter(|&size| size > 0).collect();
        let (mut input, mut layers) = (x.data().clone(), Vec::new());
        for layer in all_parts {
            let mut parts = Vec::new();
            for (direction, part) in layer.into_iter().enumerate() {
                let LstmPart { input_weights, hidden_weights, bias, start } = part;
                let mut gates = self.affine(&input, &input_weights, &bias)?;
                let (mut cells, mut hidden) =
                    (self.allocate([rows, width], dtype)?, self.allocate([rows, width], dtype)?);
                let kernel =
                    Kernel::Lstm(Recurrence { width, sizes: &sizes, is_reversed: direction == 1 });
                self.run(
                    kernel,
                    &[&hidden_weights, &start],
                    &mut [&mut gates, &mut cells, &mut hidden],
                )?;
                parts.push(Direction {
                    input_weights,
                    hidden_weights,
                    start,
                    gates,
                    cells,
                    hidden,
                });
            }
            let output =
                self.concat_columns(&parts.iter().map(|part| &part.hidden).collect::<Vec<_>>())?;
            layers.push((std::mem::replace(&mut input, output), parts));
        }
        Ok((input, LstmState { sizes, start_shape, layers }))
    }

    /// The `weights` and `start` of [`lstm`](Self::lstm), by layer and then by direction.
    #[doc(hidden)]
    pub fn lstm_parts(
        &self,
        n_in: usize,
        weights: &Tensor,
        start: &Tensor,
    ) -> Result<Vec<Vec<LstmPart>>> {
        let start_shape @ [halves, depth, directions, width] = axes(start)?;
        if halves != 2 || depth == 0 || !(1..=2).contains(&directions) || width == 0 {
            let expected = "[2, depth, 1 or 2, cells]".into();
            return Err(Error::Shape {
                what: "a start of shape",
                expected,
                actual: format!("{start_shape:?}"),
            });
        }
        expect(
            "weights of shape",
            &[Self::lstm_weight_count(n_in, width, depth, directions)][..],
            weights.shape(),
        )?;
        let (starts, mut taken) = (start.reshape([2 * depth * directions, width])?, 0);
        let mut take = |shape: &[usize]| {
            let range = taken..taken + shape.iter().product::<usize>();
            taken = range.end;
            self.slice_rows(weights, range)?.reshape(shape)
        };
        let mut part = |index: usize| {
            let n_in = if index < directions { n_in } else { directions * width };
            let (input_weights, input_bias) = (take(&[4 * width, n_in])?, take(&[4 * width])?);
            let (hidden_weights, bias) =
                (take(&[4 * width, width])?, self.add(&input_bias, &take(&[4 * width])?)?);
            let start = self.take_rows(&starts, &[index, depth * directions + index])?;
            Ok(LstmPart { input_weights, hidden_weights, bias, start })
        };
        (0..depth)
            .map(|layer| (layer * directions..(layer + 1) * directions).map(&mut part).collect())
            .collect()
    }

    /// The gradients of [`lstm`](Self::lstm).
    pub fn backprop_lstm(&self, dy: &Tensor, state: &LstmState) -> Result<LstmGradients> {
        let LstmState { sizes, start_shape: start_shape @ [.., directions, width], layers } = state;
        expect("gradient shape", &[sizes.iter().sum(), directions * width][..], dy.shape())?;
        float_type(&[&layers[0].0, dy])?;
        // All three are gathered backwards.
        let (mut d_weights, mut d_start_cells, mut d_start_hidden) =
            (Vec::new(), Vec::new(), Vec::new());
        let mut dy = dy.clone();
        for (input, parts) in layers.iter().rev() {
            let mut dx = self.zeros_like(input)?;
            for (direction, part) in parts.iter().enumerate().rev() {
                let shape = Recurrence { width: *width, sizes, is_reversed: direction == 1 };
                let dy = self.slice_columns(&dy, direction * width..(direction + 1) * width)?;
                let [d_gates, d_cells, d_hidden] = self.backprop_recurrence(shape, &dy, part)?;
                let from_input = self.backprop_affine(&d_gates, input, &part.input_weights)?;
                let last_hidden = self.previous(shape, &part.hidden, &part.start, 1)?;
                let d_hidden_weights = self.gemm(&d_gates, &last_hidden, true, false)?;
                for gradient in
                    [&from_input.bias, &d_hidden_weights, &from_input.bias, &from_input.weights]
                {
                    d_weights.push(gradient.reshape([gradient.len()])?);
                }
                d_start_cells.push(self.sum_rows(&d_cells)?);
                d_start_hidden.push(self.sum_rows(&d_hidden)?);
                self.accumulate(&mut dx, &from_input.input)?;
            }
            dy = dx;
        }
        let d_start: Vec<_> = d_start_hidden.iter().chain(&d_start_cells).rev().collect();
        Ok(LstmGradients {
            input: dy,
            weights: self.concat_rows(&d_weights.iter().rev().collect::<Vec<_>>())?,
            start: self.concat_rows(&d_start)?.reshape(*start_shape)?,
        })
    }

    /// The gradients of the gates' sums, and of each sequence's first cells and hidden values.
    fn backprop_recurrence(
        &self,
        shape: Recurrence<'_>,
        dy: &Tensor,
        part: &Direction,
    ) -> Result<[Tensor; 3]> {
        let zeros =
            || self.zeros([shape.sizes.first().copied().unwrap_or(0), shape.width], dy.dtype());
        let mut gradients = [self.allocate_like(&part.gates)?, zeros()?, zeros()?];
        let last_cells = self.previous(shape, &part.cells, &part.start, 0)?;
        let inputs = [dy, &part.gates, &part.cells, &last_cells, &part.hidden_weights];
        self.run(Kernel::LstmBackward(shape), &inputs, &mut gradients.each_mut())?;
        Ok(gradients)
    }

    /// For each row of `values`, the one that was read before it, or else a row of `start`.
    fn previous(
        &self,
        shape: Recurrence<'_>,
        values: &Tensor,
        start: &Tensor,
        start_row: usize,
    ) -> Result<Tensor> {
        let (Recurrence { width, sizes, is_reversed }, bounds) = (shape, bounds(shape.sizes));
        let span = |source: usize, rows: Range<usize>| Span {
            source: source * width,
            target: rows.start * width,
            len: rows.len() * width,
        };
        let (mut carried, mut started) = (Vec::new(), Vec::new());
        for step in 0..sizes.len() {
            let before = if is_reversed { step + 1 } else { step.wrapping_sub(1) };
            let fresh = bounds[step] + sizes.get(before).map_or(0, |&size| size.min(sizes[step]));
            carried.extend(bounds.get(before).map(|&source| span(source, bounds[step]..fresh)));
            started.extend((fresh..bounds[step + 1]).map(|row| span(start_row, row..row + 1)));
        }
        let mut previous = self.allocate_like(values)?;
        self.copy_spans(values, &mut previous, carried)?;
        self.copy_spans(start, &mut previous, started)?;
        Ok(previous)
    }
}
