//! An LSTM's prediction, with packed weights and no padded form of its batch.

use std::cmp::Reverse;

use crate::backend::Recurrence;
use crate::cpu::gemm::Packed;
use crate::cpu::lstm::recur;
use crate::cpu::recycle::Scratch;
use crate::error::expect;
use crate::ops::bounds;
use crate::{DType, Ops, Ragged, Result, Tensor};

/// The weights and starting state of [`Ops::lstm`].
pub struct PackedLstm {
    n_in: usize,
    width: usize,
    layers: Vec<Vec<Direction>>,
}

struct Direction {
    input: Packed,
    hidden: Packed,
    /// A row of cells and a row of hidden values.
    start: Vec<f32>,
}

impl PackedLstm {
    /// For rows of `n_in` values.
    pub fn new(n_in: usize, weights: &Tensor, start: &Tensor) -> Result<Self> {
        let pack = |part: &crate::ops::LstmPart| {
            let [w, bias, u] = [&part.input_weights, &part.bias, &part.hidden_weights]
                .map(Tensor::as_slice::<f32>);
            let (w, bias, u, depth, width) =
                (w?, bias?, u?, part.input_weights.width(), start.width());
            Ok(Direction {
                input: Packed::from_columns(depth, 4 * width, |unit| {
                    (&w[unit * depth..][..depth], bias[unit])
                })?,
                hidden: Packed::from_columns(width, 4 * width, |unit| {
                    (&u[unit * width..][..width], 0.0)
                })?,
                start: part.start.to_vec()?,
            })
        };
        let layers = Ops::cpu().lstm_parts(n_in, weights, start)?;
        let layers =
            layers.iter().map(|layer| layer.iter().map(pack).collect()).collect::<Result<_>>()?;
        Ok(Self { n_in, width: start.width(), layers })
    }

    /// `(rows, nI)` to `(rows, directions * H)`, in the same order.
    pub fn run(&self, x: &Ragged) -> Result<Tensor> {
        let (ops, lengths, count, width) = (Ops::cpu(), x.lengths(), x.data().rows(), self.width);
        expect("shape", &[count, self.n_in][..], x.data().shape())?;
        if count == 0 {
            return ops.zeros([0, self.layers[0].len() * width], DType::F32);
        }
        let (mut order, starts) = (Vec::from_iter(0..lengths.len()), bounds(lengths));
        order.sort_by_key(|&index| Reverse(lengths[index]));
        let sizes: Vec<usize> = (0..lengths[order[0]])
            .map(|step| order.partition_point(|&index| lengths[index] > step))
            .collect();
        let (mut by_step, mut places) = (Vec::with_capacity(count), vec![0; count]);
        for (step, &size) in sizes.iter().enumerate() {
            for &index in &order[..size] {
                places[starts[index] + step] = by_step.len();
                by_step.push(starts[index] + step);
            }
        }
        let mut rows = ops.take_rows(x.data(), &by_step)?;
        let (mut gates, mut cells) =
            (Scratch::new(count * 4 * width)?, Scratch::new(count * width)?);
        for layer in &self.layers {
            let mut outputs = Vec::new();
            for (direction, part) in layer.iter().enumerate() {
                let (mut hidden, shape) = (
                    ops.allocate([count, width], DType::F32)?,
                    Recurrence { width, sizes: &sizes, is_reversed: direction == 1 },
                );
                part.input.multiply(rows.as_slice()?, &mut gates)?;
                recur(
                    shape,
                    &part.hidden,
                    &part.start,
                    [&mut gates, &mut cells, hidden.as_mut_slice()?],
                )?;
                outputs.push(hidden);
            }
            rows = ops.concat_columns(&outputs.iter().collect::<Vec<_>>())?;
        }
        ops.take_rows(&rows, &places)
    }
}
