//! Affine layers and maxout. cuBLAS does their matmuls, and small kernels do the rest.
//!
//! A *unit* is one piece of one output. The weights have a row for each.

use sinnet_ops::Result;
use sinnet_ops::backend::{Binary, DenseSize, LAYER_NORM_EPSILON, Mask, MatmulSize, Matrix};

use super::arguments::Arguments;
use super::launcher::{Grid, Launcher};
use crate::memory::Memory;

/// The stages that run in the same launch as a maxout. One whose output is null or empty is skipped.
#[derive(Default)]
pub(super) struct LaterStages<'a> {
    pub(super) gain: Option<&'a Memory>,
    pub(super) norm_bias: Option<&'a Memory>,
    pub(super) normalized: Option<&'a Memory>,
    pub(super) mask: Option<Mask>,
    pub(super) dropped: Option<&'a Memory>,
    pub(super) residual: Option<&'a Memory>,
    pub(super) sum: Option<&'a Memory>,
}

impl Launcher {
    /// `total += a b`.
    pub(super) fn add_gemm(
        &self,
        size: MatmulSize,
        a: &Memory,
        b: &Memory,
        total: &Memory,
    ) -> Result<()> {
        let matmul = self.scratch(total.dtype, total.len)?;
        self.gemm(size, a, b, &matmul)?;
        self.binary(Binary::Add, total, &matmul, total)
    }

    pub(super) fn affine(
        &self,
        size: DenseSize,
        [x, w, b]: [&Memory; 3],
        y: &Memory,
    ) -> Result<()> {
        self.gemm(forward_matmul(size), x, w, y)?;
        self.binary(Binary::Add, y, b, y)
    }

    /// One matmul and one launch, however many stages follow the maxout. A GPU runs such small steps
    /// faster than the host can launch them, so the number of launches decides the speed.
    pub(super) fn maxout(
        &self,
        size: DenseSize,
        [x, w, b]: [&Memory; 3],
        [y, winners]: [&Memory; 2],
        stages: LaterStages<'_>,
    ) -> Result<()> {
        let matmul = self.scratch(x.dtype, size.rows * size.n_out * size.pieces)?;
        self.gemm(forward_matmul(size), x, w, &matmul)?;
        let arguments: Arguments = &[
            &size.rows,
            &size.n_out,
            &size.pieces,
            &matmul,
            b,
            y,
            winners,
            &LAYER_NORM_EPSILON,
            &stages.gain,
            &stages.norm_bias,
            &stages.normalized,
            &stages.mask,
            &stages.dropped,
            &stages.residual,
            &stages.sum,
        ];
        self.launch("maxout_block", x.dtype, Grid::warp_for_each(size.rows), arguments)
    }

    /// Gives the losing pieces a gradient of zero, and goes on as for an affine layer. On a GPU, dense
    /// matmuls are faster than skipping those zeros.
    pub(super) fn maxout_backward(
        &self,
        size: DenseSize,
        [dy, winners, x, w]: [&Memory; 4],
        [dx, dw, db]: [&Memory; 3],
    ) -> Result<()> {
        let DenseSize { rows, n_in, n_out, pieces } = size;
        let units = n_out * pieces;

        let d_units = self.scratch(dy.dtype, rows * units)?;
        let arguments: Arguments = &[&d_units.len, &pieces, dy, winners, &d_units];
        self.launch("spread_to_winners", dy.dtype, Grid::thread_for_each(d_units.len), arguments)?;

        if dx.len > 0 {
            let for_dx =
                MatmulSize { m: rows, n: n_in, k: units, transpose_a: false, transpose_b: false };
            self.gemm(for_dx, &d_units, w, dx)?;
        }
        let for_dw =
            MatmulSize { m: units, n: n_in, k: rows, transpose_a: true, transpose_b: false };
        self.gemm(for_dw, &d_units, x, dw)?;
        self.sum_rows(Matrix { rows, width: units }, &d_units, db)
    }
}

/// The size of `x wᵀ`, which has a column for each unit.
fn forward_matmul(size: DenseSize) -> MatmulSize {
    let units = size.n_out * size.pieces;
    MatmulSize { m: size.rows, n: units, k: size.n_in, transpose_a: false, transpose_b: true }
}
