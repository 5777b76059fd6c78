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

pub(super) fn run(suite: &mut Suite<'_>) {
    gemm(suite);
    affine(suite);
    maxout(suite);
}

fn gemm(suite: &mut Suite<'_>) {
    for size in SIZES {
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
    for size in SIZES {
        let (rows, n_in, n_out) = size;
        suite.case("affine", size, |ops, inputs| {
            let x = inputs.floats(&[rows, n_in])?;
            let w = inputs.floats(&[n_out, n_in])?;
            let b = inputs.floats(&[n_out])?;
            let dy = inputs.floats(&[rows, n_out])?;
            Ok(with_gradients(ops.affine(&x, &w, &b)?, ops.backprop_affine(&dy, &x, &w)?))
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
                Ok(with_gradients(y, ops.backprop_maxout(&dy, &winners, &x, &w)?))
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
