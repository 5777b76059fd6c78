//! Cases for [`Ops::block`](crate::Ops::block), with every choice of stages.

use super::inputs::Inputs;
use super::suite::Suite;
use crate::fused::{Block, BlockGradients, Norm, RowChoice};
use crate::{Ragged, Result, Tensor};

/// A little more than a GPU's warp, and no multiple of any vector's length.
const WIDTH: usize = 34;
const PIECES: usize = 2;

#[derive(Clone, Copy, Debug)]
struct Stages {
    has_norm: bool,
    has_dropout: bool,
    is_residual: bool,
}

pub(super) fn run(suite: &mut Suite<'_>) {
    for has_norm in [false, true] {
        for has_dropout in [false, true] {
            for is_residual in [false, true] {
                let stages = Stages { has_norm, has_dropout, is_residual };
                all_rows(suite, stages);
                only_real_rows(suite, stages);
            }
        }
    }
    sizes(suite);
    winograd(suite);
}

fn all_rows(suite: &mut Suite<'_>, stages: Stages) {
    for (rows, radius) in [(0, 1), (1, 2), (5, 0), (5, 1), (150, 1)] {
        suite.case("block", (rows, radius, stages), |ops, inputs| {
            let block = random_block(inputs, WIDTH, radius, stages)?;
            let x = inputs.quarters(&[rows, WIDTH])?;
            let (y, state) = ops.block(block, &x, &RowChoice::all(&[rows]))?;
            let dy = inputs.floats(y.shape())?;
            Ok(outputs(y, ops.backprop_block(&dy, &state)?))
        });
    }
}

/// Sizes at which the CPU's backward pass takes several strips, blocks and tasks, and windows that are
/// wider than its registers or longer than the input.
fn sizes(suite: &mut Suite<'_>) {
    const PAD: usize = 3;
    let stages = Stages { has_norm: false, has_dropout: false, is_residual: true };
    let cases: [(&[usize], usize, usize); 5] = [
        (&[120, 2, 1, 140, 9], 96, 1),
        (&[100, 1, 40], 50, 2),
        (&[70, 60], 200, 0),
        (&[130, 5], 5, 7),
        (&[1], 17, 9),
    ];
    for (lengths, width, radius) in cases {
        suite.case("block of size", (lengths, width, radius), |ops, inputs| {
            let block = random_block(inputs, width, radius, stages)?;
            let real_rows = inputs.quarters(&[lengths.iter().sum(), width])?;
            let x = ops.flatten(&Ragged::new(real_rows, lengths)?, PAD)?;
            let (y, state) = ops.block(block, &x, &RowChoice::near_real_rows(lengths, PAD, 0))?;
            let dy = ops.flatten(&inputs.ragged(lengths, width)?, PAD)?;
            let real_y = ops.unflatten(&y, lengths, PAD)?;
            Ok(outputs(real_y.data().clone(), ops.backprop_block(&dy, &state)?))
        });
    }
}

/// Winograd's algorithm, with short tiles, windows of zeros, and small rows beside large ones.
fn winograd(suite: &mut Suite<'_>) {
    const LENGTHS: &[usize] = &[70, 1, 2, 3, 45, 18, 31];
    const PAD: usize = 4;
    let stages = Stages { has_norm: true, has_dropout: true, is_residual: true };
    for (width, margin) in [(48, 0), (53, 2)] {
        suite.case("block with Winograd's algorithm", (width, margin), |ops, inputs| {
            let mut block = random_block(inputs, width, 1, stages)?;
            block.allows_winograd = true;
            // Multiples of a quarter would make ties, which this algorithm's rounding breaks.
            block.weights = inputs.floats(block.weights.shape())?;
            let row_count = LENGTHS.iter().sum();
            let scales = inputs.one_of(&[row_count], &[0.01, 0.01, 1.0])?;
            let real_rows = ops.scale_rows(&inputs.floats(&[row_count, width])?, &scales)?;
            let x = ops.flatten(&Ragged::new(real_rows, LENGTHS)?, PAD)?;
            let (y, state) =
                ops.block(block, &x, &RowChoice::near_real_rows(LENGTHS, PAD, margin))?;
            let dy = ops.flatten(&inputs.ragged(LENGTHS, width)?, PAD)?;
            let real_y = ops.unflatten(&y, LENGTHS, PAD)?;
            Ok(outputs(real_y.data().clone(), ops.backprop_block(&dy, &state)?))
        });
    }
}

/// A backend may skip the pad rows between sequences. That must change no other row, and no gradient.
fn only_real_rows(suite: &mut Suite<'_>, stages: Stages) {
    const LENGTHS: &[usize] = &[3, 1, 0, 6];
    const PAD: usize = 3;
    suite.case("block without pad rows", stages, |ops, inputs| {
        let block = random_block(inputs, WIDTH, 1, stages)?;
        let real_rows = inputs.quarters(&[LENGTHS.iter().sum(), WIDTH])?;
        let x = ops.flatten(&Ragged::new(real_rows, LENGTHS)?, PAD)?;
        let (y, state) = ops.block(block, &x, &RowChoice::near_real_rows(LENGTHS, PAD, 0))?;
        let dy = ops.flatten(&inputs.ragged(LENGTHS, WIDTH)?, PAD)?;
        let real_y = ops.unflatten(&y, LENGTHS, PAD)?;
        Ok(outputs(real_y.data().clone(), ops.backprop_block(&dy, &state)?))
    });
}

fn random_block(inputs: &mut Inputs, width: usize, radius: usize, stages: Stages) -> Result<Block> {
    let n_in = (2 * radius + 1) * width;
    let mut block = Block {
        radius,
        weights: inputs.quarters(&[width, PIECES, n_in])?,
        bias: inputs.quarters(&[width, PIECES])?,
        norm: None,
        mask: None,
        is_residual: stages.is_residual,
        allows_winograd: false,
    };
    if stages.has_norm {
        block.norm = Some(Norm { gain: inputs.floats(&[width])?, bias: inputs.floats(&[width])? });
    }
    if stages.has_dropout {
        block.mask = Some(inputs.dropout_mask(0.3)?);
    }
    Ok(block)
}

fn outputs(y: Tensor, gradients: BlockGradients) -> Vec<Tensor> {
    let mut outputs = vec![y, gradients.input, gradients.weights, gradients.bias];
    if let Some(d_norm) = gradients.norm {
        outputs.extend([d_norm.gain, d_norm.bias]);
    }
    outputs
}
