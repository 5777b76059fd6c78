//! Cases for [`Ops::block`], with every choice of stages.

use super::{Inputs, Suite};
use crate::fused::{Block, Norm, RowChoice};
use crate::{DropoutMask, Ops, Result, Tensor};

/// A little more than a GPU's warp, and no multiple of any vector's length.
const WIDTH: usize = 34;
const PIECES: usize = 2;

#[derive(Clone, Copy, Debug)]
struct Case {
    rows: usize,
    radius: usize,
    has_norm: bool,
    has_dropout: bool,
    is_residual: bool,
}

pub(super) fn run(suite: &mut Suite<'_>) {
    for (rows, radius) in [(0, 1), (1, 2), (5, 0), (5, 1), (150, 1)] {
        for has_norm in [false, true] {
            for has_dropout in [false, true] {
                for is_residual in [false, true] {
                    let case = Case { rows, radius, has_norm, has_dropout, is_residual };
                    suite.case("block", case, |ops, inputs| forward_and_back(ops, inputs, case));
                }
            }
        }
    }
}

fn forward_and_back(ops: &Ops, inputs: &mut Inputs, case: Case) -> Result<Vec<Tensor>> {
    let n_in = (2 * case.radius + 1) * WIDTH;
    let mut block = Block {
        radius: case.radius,
        weights: inputs.quarters(&[WIDTH, PIECES, n_in])?,
        bias: inputs.quarters(&[WIDTH, PIECES])?,
        norm: None,
        mask: None,
        is_residual: case.is_residual,
    };
    if case.has_norm {
        block.norm = Some(Norm { gain: inputs.floats(&[WIDTH])?, bias: inputs.floats(&[WIDTH])? });
    }
    if case.has_dropout {
        block.mask = Some(DropoutMask::new(0.3, &mut inputs.random)?);
    }

    let x = inputs.quarters(&[case.rows, WIDTH])?;
    let (y, state) = ops.block(block, &x, &RowChoice::all(&[case.rows]))?;
    let gradients = ops.backprop_block(&inputs.floats(y.shape())?, &state)?;

    let mut outputs = vec![y, gradients.input, gradients.weights, gradients.bias];
    if let Some(d_norm) = gradients.norm {
        outputs.extend([d_norm.gain, d_norm.bias]);
    }
    Ok(outputs)
}
