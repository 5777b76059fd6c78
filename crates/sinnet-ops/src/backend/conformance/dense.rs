//! Cases for matmuls, affine layers and maxout.

use super::suite::{Suite, with_gradients};

/// Rows, inputs and outputs.
const SIZES: [(usize, usize, usize); 8] = [
    (0, 3, 2),
    (1, 1, 1),
    (2, 5, 17),
    (9, 31, 16),
    (10, 48, 7),
    (53, 70, 33),
    (151, 100, 50),
    (14, 801, 21),
];

/// Sizes at which the CPU's matmul takes another way: few rows or columns, every height of a last
/// tile, two ranges of the depth, two blocks of columns, and enough work for several threads.
const MATMUL_SIZES: [(usize, usize, usize); 12] = [
    (1, 70, 150),
    (2, 19, 97),
    (3, 45, 66),
    (4, 33, 129),
    (5, 9, 72),
    (12, 67, 41),
    (13, 8, 24),
    (40, 21, 1),
    (41, 37, 4),
    (15, 1031, 135),
    (3, 1100, 170),
    (170, 1025, 3),
];

pub(super) fn run(suite: &mut Suite<'_>) {
    gemm(suite);
    affine(suite);
    maxout(suite);
}

fn gemm(suite: &mut Suite<'_>) {
    for size in SIZES.into_iter().chain(MATMUL_SIZES) {
        let (m, k, n) = size;
        for transpose_a in [false, true] {
            for transpose_b in [false, true] {
                suite.case("gemm", (size, transpose_a, transpose_b), |ops, inputs| {
                    let a = inputs.floats(&if transpose_a { [k, m] } else { [m, k] })?;
                    let b = inputs.floats(&if transpose_b { [n, k] } else { [k, n] })?;
                    Ok(vec![ops.gemm(&a, &b, transpose_a, transpose_b)?])
                });
            }
        }
    }
}

fn affine(suite: &mut Suite<'_>) {
    for size in SIZES.into_iter().chain(MATMUL_SIZES) {
        let (rows, n_in, n_out) = size;
        suite.case("affine", size, |ops, inputs| {
            let x = inputs.floats(&[rows, n_in])?;
            let w = inputs.floats(&[n_out, n_in])?;
            let b = inputs.floats(&[n_out])?;
            let dy = inputs.floats(&[rows, n_out])?;
            Ok(with_gradients(ops.affine(&x, &w, &b)?, ops.backprop_affine(&dy, &x, &w)?))
        });
        suite.case("add_weight_gradient", size, |ops, inputs| {
            let x = inputs.floats(&[rows, n_in])?;
            let dy = inputs.floats(&[rows, n_out])?;
            let mut total = inputs.floats(&[n_out, n_in])?;
            ops.add_weight_gradient(&mut total, &dy, &x)?;
            Ok(vec![total])
        });
    }
}

fn maxout(suite: &mut Suite<'_>) {
    for size in SIZES {
        let (rows, n_in, n_out) = size;
        // The largest piece count is too slow for the larger sizes.
        let many_pieces = if rows < 10 { 256 } else { 5 };
        for pieces in [1, 2, 3, many_pieces] {
            suite.case("maxout", (size, pieces), |ops, inputs| {
                let x = inputs.quarters(&[rows, n_in])?;
                let w = inputs.quarters(&[n_out, pieces, n_in])?;
                let b = inputs.quarters(&[n_out, pieces])?;
                let dy = inputs.floats(&[rows, n_out])?;
                let (y, winners) = ops.maxout(&x, &w, &b)?;
                let mut results = with_gradients(y, ops.backprop_maxout(&dy, &winners, &x, &w)?);
                let params_alone = ops.backprop_maxout_params(&dy, &winners, &x, &w)?;
                results.extend([params_alone.weights, params_alone.bias]);
                Ok(results)
            });
        }
    }
    suite.case("NaN is not hidden by", "maxout and softmax", |ops, inputs| {
        let x = inputs.quarters(&[3, 2])?;
        let w = inputs.quarters(&[40, 3, 2])?;
        let b = inputs.with_nans(&[40, 3])?;
        let (y, _) = ops.maxout(&x, &w, &b)?;
        Ok(vec![y, ops.softmax(&b, 1.0)?])
    });
}
