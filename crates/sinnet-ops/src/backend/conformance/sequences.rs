//! Cases for operations on sequences and on ids.

use super::suite::Suite;
use crate::{DType, Ops, Ragged, Reduction, Tensor};

#[derive(Clone, Copy, Debug)]
struct Batch {
    lengths: &'static [usize],
    width: usize,
}

const BATCHES: [Batch; 5] = [
    Batch { lengths: &[], width: 2 },
    Batch { lengths: &[0, 0], width: 2 },
    Batch { lengths: &[1], width: 1 },
    Batch { lengths: &[2, 0, 1, 5, 2, 0], width: 3 },
    Batch { lengths: &[150, 3, 260], width: 96 },
];

/// An LSTM takes rows ordered by step, so these lengths are the number of sequences at each step.
const LSTM_BATCHES: [Batch; 5] = [
    Batch { lengths: &[], width: 2 },
    Batch { lengths: &[0, 0], width: 2 },
    Batch { lengths: &[1], width: 1 },
    Batch { lengths: &[3, 3, 1, 0], width: 35 },
    Batch { lengths: &[26, 13, 12, 5, 1, 1], width: 5 },
];

pub(super) fn run(suite: &mut Suite<'_>) {
    for batch in BATCHES {
        layouts(suite, batch);
        pooling(suite, batch);
    }
    suite.case("NaN is not hidden by", "max_of_pieces", |ops, inputs| {
        let (y, _) = ops.max_of_pieces(&inputs.with_nans(&[5, 8, 3])?)?;
        Ok(vec![y])
    });
    for batch in LSTM_BATCHES {
        lstm(suite, batch);
    }
    embeddings(suite);
}

fn layouts(suite: &mut Suite<'_>, batch: Batch) {
    let Batch { lengths, width } = batch;
    for radius in [0, 1, 3] {
        suite.case("seq2col", (batch, radius), |ops, inputs| {
            let y = ops.seq2col(&inputs.ragged(lengths, width)?, radius)?;
            let dy = inputs.ragged(lengths, y.data().width())?;
            let dx = ops.backprop_seq2col(&dy, radius)?;
            Ok(vec![y.data().clone(), dx.data().clone()])
        });
    }
    suite.case("padding", batch, |ops, inputs| {
        let x = inputs.ragged(lengths, width)?;
        let flat = ops.flatten(&x, 2)?;
        let unflattened = ops.unflatten(&flat, lengths, 2)?;
        let padded = ops.to_padded(&x)?;
        let unpadded = ops.to_ragged(&padded)?;
        Ok(vec![flat, unflattened.data().clone(), padded.data().clone(), unpadded.data().clone()])
    });
}

fn pooling(suite: &mut Suite<'_>, batch: Batch) {
    use Reduction::*;
    let Batch { lengths, width } = batch;
    for reduction in [Sum, Mean, Max, First, Last] {
        // Only a sum and a mean accept empty sequences.
        let min_length = if matches!(reduction, Sum | Mean) { 0 } else { 1 };
        let lengths: Vec<usize> = lengths.iter().map(|&length| length.max(min_length)).collect();
        suite.case("reduce", (batch, reduction), |ops, inputs| {
            let rows = inputs.quarters(&[lengths.iter().sum(), width])?;
            let (y, reduced) = ops.reduce(reduction, &Ragged::new(rows, &lengths[..])?)?;
            let dx = ops.backprop_reduce(&inputs.floats(y.shape())?, &reduced)?;
            Ok(vec![y, dx.data().clone()])
        });
    }
    suite.case("softmax_sequences", batch, |ops, inputs| {
        let x = inputs.ragged(lengths, width)?;
        let dy = inputs.floats(x.data().shape())?;
        let y = ops.softmax_sequences(&x)?;
        let dx = ops.backprop_softmax_sequences(&dy, x.data(), &y)?;
        Ok(vec![y.data().clone(), dx.data().clone()])
    });
}

fn lstm(suite: &mut Suite<'_>, batch: Batch) {
    const N_IN: usize = 3;
    let Batch { lengths, width } = batch;
    for (depth, directions) in [(1, 1), (2, 2)] {
        suite.case("lstm", (batch, depth, directions), |ops, inputs| {
            let weight_count = Ops::lstm_weight_count(N_IN, width, depth, directions);
            let weights = inputs.between(&[weight_count], -0.4, 0.4)?;
            let start = inputs.floats(&[2, depth, directions, width])?;
            let (y, state) = ops.lstm(&inputs.ragged(lengths, N_IN)?, &weights, &start)?;
            let gradients = ops.backprop_lstm(&inputs.floats(y.shape())?, &state)?;
            Ok(vec![y, gradients.input, gradients.weights, gradients.start])
        });
    }
}

fn embeddings(suite: &mut Suite<'_>) {
    for size in [(0, 4, 3), (5, 1, 1), (9, 7, 17), (300, 1000, 96)] {
        let (id_count, table_rows, width) = size;
        suite.case("gather_add", size, |ops, inputs| {
            let mut table = inputs.floats(&[table_rows, width])?;
            // These start at -1, so that a negative index is among them.
            let indices =
                Tensor::from_fn([id_count, 3], |_| inputs.random.below(table_rows) as i32 - 1)?;
            let y = ops.gather_add(&table, &ops.upload(&indices)?)?;
            ops.scatter_add(&mut table, &indices, &inputs.floats(y.shape())?)?;
            Ok(vec![y, table])
        });
        for id_type in [DType::U64, DType::I64, DType::U32, DType::I32, DType::U8] {
            suite.case("hash_embed", (size, id_type), |ops, inputs| {
                let table = inputs.floats(&[table_rows, width])?;
                let ids = inputs.ids(&[id_count], id_type)?;
                let seed = inputs.random.next_u64() as u32;
                let dy = inputs.floats(&[id_count, width])?;
                let mut d_table = inputs.floats(&[table_rows, width])?;
                ops.backprop_hash_embed(&mut d_table, &dy, &ids, seed)?;
                Ok(vec![ops.hash_embed(&table, &ids, seed)?, d_table])
            });
        }
    }
}
