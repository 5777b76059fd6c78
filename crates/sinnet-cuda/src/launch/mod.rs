//! Turns each [`Kernel`] of the backend interface into launches and calls of cuBLAS.
//!
//! The files here are named after those in `kernels/`. Each chooses the grids of its kernels, and lists
//! their arguments in the order in which the `.cu` file declares them.

mod arguments;
mod attention;
mod dense;
mod elementwise;
mod embed;
mod launcher;
mod layout;
mod lstm;
mod pooling;
mod rows;
mod sums;

use dense::LaterStages;
pub(crate) use launcher::Launcher;
use sinnet_ops::backend::{self, Kernel, LAYER_NORM_EPSILON};
use sinnet_ops::{Error, Result};

use crate::memory::Memory;

impl Launcher {
    /// Queues the work of one kernel. Each arm names the inputs, then the outputs.
    pub(crate) fn run(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&Memory],
        outputs: &[&Memory],
    ) -> Result<()> {
        use Kernel::*;
        match (*kernel, inputs, outputs) {
            (Zero, [], [zeros]) => zeros.zero(),
            (CopySpans(spans), [source], [target]) => self.copy_spans(spans, source, target),
            (CopyColumns(columns), [source], [target]) => {
                self.copy_columns(columns, source, target)
            }
            (Seq2Col(windows), [x], [y]) => self.windows("seq2col", windows, x, y),
            (Seq2ColBackward(windows), [dy], [dx]) => {
                self.windows("seq2col_backward", windows, dy, dx)
            }

            (Binary(operation), [a, b], [y]) => self.binary(operation, a, b, y),
            (Accumulate, [x], [total]) => self.binary(backend::Binary::Add, total, x, total),
            (Scale(factor), [x], [y]) => self.scale(factor, x, y),
            (Dropout(mask), [x], [y]) => self.dropout(mask, x, y),
            (Activate(function), [x], [y]) => self.activate(function, None, x, y),
            (ActivateBackward(function), [dy, x], [dx]) => self.activate(function, Some(dy), x, dx),

            (Gemm(size), [a, b], [c]) => self.gemm(size, a, b, c),
            (AddGemm(size), [a, b], [total]) => self.add_gemm(size, a, b, total),
            (Affine(size), [x, w, b], [y]) => self.affine(size, [x, w, b], y),
            (Maxout(size), [x, w, b], [y, winners]) => {
                self.maxout(size, [x, w, b], [y, winners], LaterStages::default())
            }
            (
                MaxoutBlock(size, mask),
                [x, w, b, gain, norm_bias, residual],
                [best, winners, normalized, dropped, sum],
            ) => {
                let stages = LaterStages {
                    gain: Some(gain),
                    norm_bias: Some(norm_bias),
                    normalized: Some(normalized),
                    mask,
                    dropped: Some(dropped),
                    residual: Some(residual),
                    sum: Some(sum),
                };
                self.maxout(size, [x, w, b], [best, winners], stages)
            }
            (MaxoutBackward(size), [dy, winners, x, w], [dx, dw, db]) => {
                self.maxout_backward(size, [dy, winners, x, w], [dx, dw, db])
            }

            (ScaleRows(size), [x, factors], [y]) => self.scale_rows(size, x, factors, y),
            (RowDots(size), [a, b], [dots]) => self.row_dots(size, a, b, dots),
            (Softmax(size, temperature), [x], [y]) => self.softmax(size, temperature, x, y),
            (LayerNorm(size, epsilon), [x, gain, bias], [y]) => {
                self.layer_norm(size, epsilon, [x, gain, bias], y)
            }
            (LayerNormBackward(size, epsilon), [dy, x, gain], [dx, d_gain, d_bias]) => {
                self.layer_norm_backward(size, epsilon, None, [dy, x, gain], [dx, d_gain, d_bias])
            }
            (LayerNormDropoutBackward(size, mask), [dy, x, gain], [dx, d_gain, d_bias]) => {
                let gradients = [*dx, d_gain, d_bias];
                self.layer_norm_backward(
                    size,
                    LAYER_NORM_EPSILON,
                    Some(mask),
                    [dy, x, gain],
                    gradients,
                )
            }

            (Attention(shape), [qkv, bias], [y]) => self.attention(shape, [qkv, bias], y),
            (AttentionBackward(shape), [dy, qkv, bias], [d_qkv, d_bias]) => {
                self.attention_backward(shape, [dy, qkv, bias], [d_qkv, d_bias])
            }

            (AddRows(rows), [source], [target]) => self.add_rows(rows, source, target),
            (ReduceMax(segments), [x], [y, winners]) => self.reduce_max(segments, x, [y, winners]),
            (ReduceMaxBackward(segments), [dy, winners], [dx]) => {
                self.reduce_max_backward(segments, [dy, winners], dx)
            }

            (Lstm(shape), [w, start], [gates, cells, hidden]) => {
                self.lstm(shape, [w, start], [gates, cells, hidden])
            }
            (
                LstmBackward(shape),
                [dy, gates, cells, last_cells, w],
                [d_gates, d_cells, d_hidden],
            ) => self.lstm_backward(
                shape,
                [dy, gates, cells, last_cells, w],
                [d_gates, d_cells, d_hidden],
            ),

            (WidenIds, [ids], [wide]) => self.widen_ids(ids, wide),
            (HashEmbed(size), [table, ids], [y]) => self.hash_embed(size, [table, ids], y),
            (HashEmbedBackward(size), [dy, ids], [d_table]) => {
                self.hash_embed_backward(size, [dy, ids], d_table)
            }

            (SumRows(size), [x], [sum]) => self.sum_rows(size, x, sum),
            (SumSquares, [x], [sum]) => self.sum_squares(x, sum),
            (MaskedDifference(factor), [guess, target, mask], [d, summary]) => {
                self.masked_difference(factor, [guess, target, mask], [d, summary])
            }
            (Step(step), [], [weights, gradient, first, second, average]) => {
                self.step(&step, [weights, gradient, first, second, average])
            }

            _ => Err(Error::Backend(format!("the CUDA backend has no kernel for {kernel:?}"))),
        }
    }
}
