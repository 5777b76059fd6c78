//! The fused kernels of a block, as the separate kernels that they stand for.

use super::{Float, elementwise, rowwise};
use crate::backend::{Binary, LAYER_NORM_EPSILON, Mask};

/// The stages after a maxout, with the output of each. A stage that is left out has empty buffers.
pub(super) struct LaterStages<'a, F> {
    pub(super) gain: &'a [F],
    pub(super) norm_bias: &'a [F],
    pub(super) normalized: &'a mut [F],
    pub(super) mask: Option<Mask>,
    pub(super) dropped: &'a mut [F],
    pub(super) residual: &'a [F],
    pub(super) sum: &'a mut [F],
}

/// Takes `best`, the output of a maxout, through layer norm, dropout and the residual sum.
pub(super) fn after_maxout<F: Float>(best: &[F], stages: LaterStages<'_, F>) {
    let mut values = best;
    if !stages.normalized.is_empty() {
        rowwise::layer_norm(
            LAYER_NORM_EPSILON,
            values,
            stages.gain,
            stages.norm_bias,
            stages.normalized,
        );
        values = stages.normalized;
    }
    if let Some(mask) = stages.mask {
        elementwise::dropout(mask, 0, values, stages.dropped);
        values = stages.dropped;
    }
    if !stages.sum.is_empty() {
        elementwise::binary(Binary::Add, stages.residual, values, stages.sum);
    }
}

/// The gradients of a layer norm that dropout follows: `[dx, d_gain, d_bias]`.
pub(super) fn layer_norm_dropout_backward<F: Float>(
    mask: Mask,
    dy: &[F],
    x: &[F],
    gain: &[F],
    gradients: [&mut [F]; 3],
) {
    let mut d_normalized = vec![F::zero(); dy.len()];
    elementwise::dropout(mask, 0, dy, &mut d_normalized);
    rowwise::layer_norm_backward(LAYER_NORM_EPSILON, &d_normalized, x, gain, gradients);
}
