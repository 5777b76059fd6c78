//! Cases for operations on the rows and the values of a matrix.

use super::suite::{Suite, with_gradients};
use crate::{Activation, DType, Tensor};

pub(super) const SHAPES: [[usize; 2]; 5] = [[0, 3], [1, 5], [7, 17], [3, 300], [401, 96]];

pub(super) fn run(suite: &mut Suite<'_>) {
    tall_matrix(suite);
    for shape in SHAPES {
        arithmetic(suite, shape);
        layers(suite, shape);
        joining_and_slicing(suite, shape);
    }
    activations(suite);
}

/// Checks a matrix that is too tall for one pass of a GPU's largest grid: it has more rows than the
/// grid has warps, and more values than the grid has threads.
fn tall_matrix(suite: &mut Suite<'_>) {
    let shape = [17_000, 33];
    suite.case("tall", shape, |ops, inputs| {
        let x = inputs.quarters(&shape)?;
        let ids = inputs.ids(&shape[..1], DType::U64)?;
        Ok(vec![
            ops.sum_rows(&x)?,
            Tensor::new([1], vec![ops.sum_squares(&x)?])?,
            ops.scale(&x, 2.0)?,
            ops.hash_embed(&x, &ids, 0)?,
        ])
    });
}

fn arithmetic(suite: &mut Suite<'_>, shape: [usize; 2]) {
    let [rows, width] = shape;
    suite.case("arithmetic", shape, |ops, inputs| {
        let a = inputs.floats(&shape)?;
        let b = inputs.floats(&shape)?;
        let row = inputs.floats(&[width])?;
        // `total` starts out sharing its memory with `a`, which must not change.
        let mut total = a.clone();
        ops.accumulate(&mut total, &b)?;
        Ok(vec![
            ops.add(&a, &b)?,
            ops.subtract(&a, &b)?,
            ops.multiply(&a, &b)?,
            ops.add(&a, &row)?,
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
}

fn layers(suite: &mut Suite<'_>, shape: [usize; 2]) {
    let [_, width] = shape;
    suite.case("relu", shape, |ops, inputs| {
        // Some of these are exactly zero, where the slope jumps.
        let x = inputs.quarters(&shape)?;
        let dy = inputs.floats(&shape)?;
        let y = ops.activate(Activation::Relu, &x)?;
        Ok(vec![y, ops.backprop_activate(Activation::Relu, &dy, &x)?])
    });
    suite.case("layer_norm", shape, |ops, inputs| {
        let x = inputs.floats(&shape)?;
        let gain = inputs.floats(&[width])?;
        let bias = inputs.floats(&[width])?;
        let dy = inputs.floats(&shape)?;
        let y = ops.layer_norm(&x, &gain, &bias)?;
        let mut outputs = with_gradients(y, ops.backprop_layer_norm(&dy, &x, &gain)?);
        let y = ops.layer_norm_with_epsilon(&x, &gain, &bias, 0.5)?;
        outputs
            .extend(with_gradients(y, ops.backprop_layer_norm_with_epsilon(&dy, &x, &gain, 0.5)?));
        Ok(outputs)
    });
    suite.case("softmax", shape, |ops, inputs| {
        let x = inputs.floats(&shape)?;
        // The exponentials of these would overflow an `f32`.
        let large = ops.scale(&x, 64.0)?;
        Ok(vec![ops.softmax(&x, 1.0)?, ops.softmax(&x, 2.5)?, ops.softmax(&large, 1.0)?])
    });
}

fn joining_and_slicing(suite: &mut Suite<'_>, shape: [usize; 2]) {
    let [rows, width] = shape;
    // Floats, and then an integer type of each size.
    for integer_type in [None, Some(DType::U8), Some(DType::I32), Some(DType::U64)] {
        suite.case("joining and slicing", (shape, integer_type), |ops, inputs| {
            let mut draw = |shape: &[usize]| match integer_type {
                Some(dtype) => inputs.ids(shape, dtype),
                None => inputs.floats(shape),
            };
            let a = draw(&shape)?;
            let beside = draw(&[rows, 2])?;
            let below = draw(&[2, width])?;
            Ok(vec![
                ops.concat_columns(&[&beside, &a, &beside])?,
                ops.concat_rows(&[&below, &a, &below])?,
                ops.slice_columns(&a, 1..width - 1)?,
                ops.slice_rows(&a, rows / 3..rows)?,
            ])
        });
    }
}

fn activations(suite: &mut Suite<'_>) {
    use Activation::*;
    let functions = [
        Relu,
        ClippedLinear { slope: -0.5, offset: 0.25, min: -1.0, max: 2.0 },
        Sigmoid,
        Swish,
        HardSwish,
        HardSwishMobilenet,
        Dish,
        Gelu,
        GeluApprox,
        Activation::MISH,
        Mish { threshold: 1.0 },
        Tanh,
        SechSquared,
        Erf,
        Exp,
        Log,
        Sqrt,
        Reciprocal,
    ];
    for function in functions {
        let needs_positive_input = matches!(function, Log | Sqrt | Reciprocal);
        for (len, high) in [(0, 1.0), (19, 1.0), (17_000, 4.0), (500, 60.0)] {
            let low = if needs_positive_input { 0.1 } else { -high };
            suite.case("activate", (function, len, high), |ops, inputs| {
                let x = inputs.between(&[len], low, high)?;
                let dy = inputs.floats(&[len])?;
                Ok(vec![ops.activate(function, &x)?, ops.backprop_activate(function, &dy, &x)?])
            });
        }
        suite.case("NaN is not hidden by", function, |ops, inputs| {
            let x = inputs.one_of(&[40], &[f64::NAN, 0.5])?;
            Ok(vec![ops.activate(function, &x)?])
        });
    }
}
