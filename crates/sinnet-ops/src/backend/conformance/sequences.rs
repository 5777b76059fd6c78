//! Cases for operations on sequences and on ids.

use super::Suite;
use crate::{DType, Ops, Reduction, Tensor};

const BATCHES: [(&[usize], usize); 5] =
    [(&[], 2), (&[0, 0], 2), (&[1], 1), (&[2, 0, 1, 5, 2, 0], 3), (&[150, 3, 260], 96)];

pub(super) fn run(suite: &mut Suite<'_>) {
    layouts(suite);
    pooling(suite);
    recurrences(suite);
    embeddings(suite);
}

fn layouts(suite: &mut Suite<'_>) {
    for batch @ (lengths, width) in BATCHES {
        for radius in [0, 1, 3] {
            suite.case("seq2col", (batch, radius), |ops, inputs| {
                let y = ops.seq2col(&inputs.ragged(lengths, width)?, radius)?;
                let dx =
                    ops.backprop_seq2col(&inputs.ragged(lengths, y.data().width())?, radius)?;
                Ok(vec![y.data().clone(), dx.data().clone()])
            });
        }
        suite.case("padding", batch, |ops, inputs| {
            let x = inputs.ragged(lengths, width)?;
            let (flat, padded) = (ops.flatten(&x, 2)?, ops.to_padded(&x)?);
            let restored = [ops.unflatten(&flat, lengths, 2)?, ops.to_ragged(&padded)?];
            Ok(vec![
                flat,
                padded.data().clone(),
                restored[0].data().clone(),
                restored[1].data().clone(),
            ])
        });
    }
}

fn embeddings(suite: &mut Suite<'_>) {
    for size @ (count, rows, width) in [(0, 4, 3), (5, 1, 1), (9, 7, 17), (300, 1000, 96)] {
        suite.case("gather_add", size, |ops, inputs| {
            let mut table = inputs.floats(&[rows, width])?;
            let indices = Tensor::from_fn([count, 3], |_| inputs.random.below(rows) as i32 - 1)?;
            let y = ops.gather_add(&table, &ops.upload(&indices)?)?;
            ops.scatter_add(&mut table, &indices, &inputs.floats(y.shape())?)?;
            Ok(vec![y, table])
        });
        for dtype in [DType::U64, DType::I64, DType::U32, DType::I32, DType::U8] {
            suite.case("hash_embed", (size, dtype), |ops, inputs| {
                let (table, ids) = (inputs.floats(&[rows, width])?, inputs.ids(&[count], dtype)?);
                let (mut d_table, seed) =
                    (inputs.floats(&[rows, width])?, inputs.random.next_u64() as u32);
                ops.backprop_hash_embed(
                    &mut d_table,
                    &inputs.floats(&[count, width])?,
                    &ids,
                    seed,
                )?;
                Ok(vec![ops.hash_embed(&table, &ids, seed)?, d_table])
            });
        }
    }
}

fn pooling(suite: &mut Suite<'_>) {
    use Reduction::*;
    for batch @ (lengths, width) in BATCHES {
        for reduction in [Sum, Mean, Max, First, Last] {
            suite.case("reduce", (batch, reduction), |ops, inputs| {
                let least = usize::from(![Sum, Mean].contains(&reduction));
                let lengths: Vec<usize> = lengths.iter().map(|&length| length.max(least)).collect();
                let x = inputs.ragged(&lengths, width)?;
                let (y, reduced) =
                    ops.reduce(reduction, &x.with_data(inputs.quarters(x.data().shape())?)?)?;
                let dx = ops.backprop_reduce(&inputs.floats(y.shape())?, &reduced)?;
                Ok(vec![y, dx.data().clone()])
            });
        }
        suite.case("softmax_sequences", batch, |ops, inputs| {
            let x = inputs.ragged(lengths, width)?;
            let y = ops.softmax_sequences(&x)?;
            let dx =
                ops.backprop_softmax_sequences(&inputs.floats(x.data().shape())?, x.data(), &y)?;
            Ok(vec![y.data().clone(), dx.data().clone()])
        });
    }
    suite.case("NaN is not hidden by the largest piece", (), |ops, inputs| {
        Ok(vec![ops.max_of_pieces(&inputs.with_nans(&[5, 8, 3])?)?.0])
    });
}

fn recurrences(suite: &mut Suite<'_>) {
    let batches: [(&[usize], usize); 5] =
        [(&[], 2), (&[0, 0], 2), (&[1], 1), (&[3, 3, 1, 0], 35), (&[26, 13, 12, 5, 1, 1], 5)];
    for batch @ (sizes, width) in batches {
        for stack @ (depth, directions) in [(1, 1), (2, 2)] {
            suite.case("lstm", (batch, stack), |ops, inputs| {
                let count = Ops::lstm_weight_count(3, width, depth, directions);
                let weights = inputs.draw(&[count], |random| random.uniform(-0.4, 0.4))?;
                let start = inputs.floats(&[2, depth, directions, width])?;
                let (y, state) = ops.lstm(&inputs.ragged(sizes, 3)?, &weights, &start)?;
                let gradients = ops.backprop_lstm(&inputs.floats(y.shape())?, &state)?;
                Ok(vec![y, gradients.input, gradients.weights, gradients.start])
            });
        }
    }
}
