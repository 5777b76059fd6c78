//! Cases for products, for operations on rows and values, and for the optimizer's step.

use super::Suite;
use crate::backend::{Adam, Step, StepState};
use crate::{Activation, DType, DropoutMask, Gradients, Tensor};

pub(super) fn run(suite: &mut Suite<'_>) {
    products(suite);
    blocks(suite);
    rows(suite);
    activations(suite);
    optimizer_steps(suite);
}

fn with_gradients(y: Tensor, gradients: Gradients) -> Vec<Tensor> {
    vec![y, gradients.input, gradients.weights, gradients.bias]
}

fn products(suite: &mut Suite<'_>) {
    let sizes = [
        (0, 3, 2),
        (1, 1, 1),
        (2, 5, 17),
        (9, 31, 16),
        (10, 48, 7),
        (53, 70, 33),
        (151, 100, 50),
        (14, 801, 21),
    ];
    for size @ (rows, n_in, n_out) in sizes {
        for flags @ (transpose_a, transpose_b) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            suite.case("gemm", (size, flags), |ops, inputs| {
                let a = inputs.floats(&if transpose_a { [n_in, rows] } else { [rows, n_in] })?;
                let b = inputs.floats(&if transpose_b { [n_out, n_in] } else { [n_in, n_out] })?;
                Ok(vec![ops.gemm(&a, &b, transpose_a, transpose_b)?])
            });
        }
        suite.case("affine", size, |ops, inputs| {
            let (x, w) = (inputs.floats(&[rows, n_in])?, inputs.floats(&[n_out, n_in])?);
            let y = ops.affine(&x, &w, &inputs.floats(&[n_out])?)?;
            Ok(with_gradients(y, ops.backprop_affine(&inputs.floats(&[rows, n_out])?, &x, &w)?))
        });
        for pieces in [1, 2, 3, if rows < 10 { 256 } else { 5 }] {
            suite.case("maxout", (size, pieces), |ops, inputs| {
                let (x, w) =
                    (inputs.quarters(&[rows, n_in])?, inputs.quarters(&[n_out, pieces, n_in])?);
                let (y, winners) = ops.maxout(&x, &w, &inputs.quarters(&[n_out, pieces])?)?;
                let dy = inputs.floats(&[rows, n_out])?;
                Ok(with_gradients(y, ops.backprop_maxout(&dy, &winners, &x, &w)?))
            });
        }
    }
    suite.case("NaN is not hidden", (), |ops, inputs| {
        let (x, w) = (inputs.quarters(&[3, 2])?, inputs.quarters(&[40, 3, 2])?);
        let b = inputs.with_nans(&[40, 3])?;
        Ok(vec![ops.maxout(&x, &w, &b)?.0, ops.softmax(&b, 1.0)?])
    });
}

/// A backend may fuse operations that follow each other, so they are checked in every order.
fn blocks(suite: &mut Suite<'_>) {
    const STAGES: [&str; 6] = ["norm", "drop", "add", "add a row", "norm backward", "overwrite"];
    let orders =
        (0..STAGES.len().pow(3)).map(|number| [1, 6, 36].map(|unit| STAGES[number / unit % 6]));
    for order in orders {
        suite.case("maxout, then", order, |ops, inputs| {
            let (mut x, w, b) = (
                inputs.quarters(&[3, 34])?,
                inputs.quarters(&[34, 2, 34])?,
                inputs.quarters(&[34, 2])?,
            );
            let (gain, bias) = (inputs.floats(&[34])?, inputs.floats(&[34])?);
            let mut outputs = vec![ops.maxout(&x, &w, &b)?.0];
            for stage in order {
                let last = &outputs[outputs.len() - 1];
                outputs.push(match stage {
                    "norm" => ops.layer_norm(last, &gain, &bias)?,
                    "drop" => ops.dropout(last, &DropoutMask::new(0.3, &mut inputs.random)?)?,
                    "add" => ops.add(&x, last)?,
                    "add a row" => ops.add(last, &bias)?,
                    "norm backward" => ops.backprop_layer_norm(last, &x, &gain)?.input,
                    _ => ops.accumulate(&mut x, last).map(|()| x.clone())?,
                });
            }
            Ok(outputs)
        });
    }
}

fn rows(suite: &mut Suite<'_>) {
    // More rows and values than the largest grid of a GPU has warps and threads.
    suite.case("tall", (), |ops, inputs| {
        let (x, ids) = (inputs.quarters(&[17_000, 33])?, inputs.ids(&[17_000], DType::U64)?);
        let sums = [ops.sum_rows(&x)?, Tensor::new([1], vec![ops.sum_squares(&x)?])?];
        Ok([sums, [ops.scale(&x, 2.0)?, ops.hash_embed(&x, &ids, 0)?]].concat())
    });
    for shape @ [rows, width] in [[0, 3], [1, 5], [7, 17], [3, 300], [401, 96]] {
        suite.case("arithmetic", shape, |ops, inputs| {
            let (a, b, row) =
                (inputs.floats(&shape)?, inputs.floats(&shape)?, inputs.floats(&[width])?);
            let mut total = a.clone();
            ops.accumulate(&mut total, &b)?;
            Ok(vec![
                ops.add(&a, &b)?,
                ops.subtract(&a, &b)?,
                ops.multiply(&a, &b)?,
                ops.subtract(&a, &row)?,
                ops.divide(&a, &ops.full([width], a.dtype(), 3.0)?)?,
                ops.scale_rows(&a, &inputs.floats(&[rows])?)?,
                ops.row_dots(&a, &b)?,
                ops.scale(&a, -0.3)?,
                ops.sum_rows(&a)?,
                Tensor::new([1], vec![ops.sum_squares(&a)?])?,
                ops.zeros_like(&a)?,
                total,
                a,
            ])
        });
        suite.case("relu", shape, |ops, inputs| {
            let (x, dy) = (inputs.quarters(&shape)?, inputs.floats(&shape)?);
            Ok(vec![
                ops.activate(Activation::Relu, &x)?,
                ops.backprop_activate(Activation::Relu, &dy, &x)?,
            ])
        });
        suite.case("layer_norm", shape, |ops, inputs| {
            let (x, gain) = (inputs.floats(&shape)?, inputs.floats(&[width])?);
            let y = ops.layer_norm(&x, &gain, &inputs.floats(&[width])?)?;
            Ok(with_gradients(y, ops.backprop_layer_norm(&inputs.floats(&shape)?, &x, &gain)?))
        });
        suite.case("softmax", shape, |ops, inputs| {
            let x = inputs.floats(&shape)?;
            Ok(vec![
                ops.softmax(&x, 1.0)?,
                ops.softmax(&x, 2.5)?,
                ops.softmax(&ops.scale(&x, 64.0)?, 1.0)?,
            ])
        });
        suite.case("cross_entropy", shape, |ops, inputs| {
            let guesses = inputs.draw(&shape, |random| random.uniform(0.0, 1.0))?;
            let (targets, mask) = (inputs.floats(&shape)?, inputs.quarters(&shape)?);
            let (gradient, loss) = ops.cross_entropy(&guesses, &targets, &mask, 0.25)?;
            let refuses_logits = ops.cross_entropy(&targets, &targets, &mask, 1.0).is_err();
            Ok(vec![
                gradient,
                Tensor::new([1], vec![loss])?,
                Tensor::new([1], vec![refuses_logits])?,
            ])
        });
        for rate in [0.0, 0.3, 1.0] {
            suite.case("dropout", (shape, rate), |ops, inputs| {
                let (x, mask) =
                    (inputs.floats(&shape)?, DropoutMask::new(rate, &mut inputs.random)?);
                Ok(vec![ops.dropout(&x, &mask)?, ops.dropout(&x, &mask.whole_columns())?])
            });
        }
        for dtype in [None, Some(DType::U8), Some(DType::I32), Some(DType::U64)] {
            suite.case("joining and slicing", (shape, dtype), |ops, inputs| {
                let mut part = |shape: &[usize]| match dtype {
                    Some(dtype) => inputs.ids(shape, dtype),
                    None => inputs.floats(shape),
                };
                let (a, beside, below) = (part(&shape)?, part(&[rows, 2])?, part(&[2, width])?);
                Ok(vec![
                    ops.concat_columns(&[&beside, &a, &beside])?,
                    ops.concat_rows(&[&below, &a, &below])?,
                    ops.slice_columns(&a, 1..width - 1)?,
                    ops.slice_rows(&a, rows / 3..rows)?,
                ])
            });
        }
    }
}

fn activations(suite: &mut Suite<'_>) {
    use Activation::*;
    let clipped = ClippedLinear { slope: -0.5, offset: 0.25, min: -1.0, max: 2.0 };
    let gates = [
        Swish,
        HardSwish,
        HardSwishMobilenet,
        Dish,
        Gelu,
        GeluApprox,
        Activation::MISH,
        Mish { threshold: 1.0 },
    ];
    let others = [Relu, clipped, Sigmoid, Tanh, SechSquared, Erf, Exp, Log, Sqrt, Reciprocal];
    for function in gates.into_iter().chain(others) {
        for (len, radius) in [(0, 1.0), (19, 1.0), (17_000, 4.0), (500, 60.0)] {
            suite.case("activate", (function, len, radius), |ops, inputs| {
                let low = if [Log, Sqrt, Reciprocal].contains(&function) { 0.1 } else { -radius };
                let x = inputs.draw(&[len], |random| random.uniform(low, radius))?;
                let dx = ops.backprop_activate(function, &inputs.floats(&[len])?, &x)?;
                Ok(vec![ops.activate(function, &x)?, dx])
            });
        }
        suite.case("NaN is not hidden by", function, |ops, inputs| {
            let x = inputs.draw(&[40], |random| [f64::NAN, 0.5][random.below(2)])?;
            Ok(vec![ops.activate(function, &x)?])
        });
    }
}

fn optimizer_steps(suite: &mut Suite<'_>) {
    let sgd =
        Step { l2: 0.0, clip: 0.0, adam: None, learn_rate: 0.1, decay: 0.0, average_rate: None };
    let adam = Some(Adam { beta1: 0.875, beta2: 0.984375, eps: 1e-3, is_momentum_only: false });
    let steps = [
        sgd,
        Step { l2: 0.1, clip: 1.0, average_rate: Some(0.3), ..sgd },
        Step { adam, clip: 1e6, decay: 0.01, ..sgd },
        Step { adam: adam.map(|adam| Adam { is_momentum_only: true, ..adam }), ..sgd },
        Step { adam, l2: 0.1, clip: 1.0, average_rate: Some(0.3), ..sgd },
    ];
    for (len, step) in [0, 1, 37, 40_001].into_iter().flat_map(|len| steps.map(|step| (len, step)))
    {
        suite.case("step", (len, step), |ops, inputs| {
            let (mut weights, mut state) = (inputs.floats(&[len])?, StepState::default());
            let mut outputs = Vec::new();
            for _ in 0..3 {
                let mut gradient = inputs.floats(&[len])?;
                ops.step(&step, &mut weights, &mut gradient, &mut state)?;
                outputs.extend([weights.clone(), gradient]);
            }
            outputs.extend(
                [state.first_moment, state.second_moment, state.average].into_iter().flatten(),
            );
            Ok(outputs)
        });
    }
}
