//! A plain loop for every kernel, in `f32` and `f64`. These define what a kernel means.
//!
//! The tuned backend has no second copy of a loop that the compiler vectorizes well. It calls the
//! one here on a chunk for each thread, inside `vectorized!`. That compiles only inlined code for
//! the CPU's best instructions, so those functions are marked `#[inline(always)]`. Their inner loops
//! zip slices, because bounds checks would keep them from being vectorized.

pub(crate) mod activation;
mod attention;
mod block;
pub(crate) mod dense;
pub(crate) mod elementwise;
pub(crate) mod embed;
mod float;
pub(crate) mod lanes;
pub(crate) mod layout;
pub(crate) mod lstm;
pub(crate) mod pooling;
pub(crate) mod rowwise;
pub(crate) mod step;

pub(crate) use float::Float;

use crate::backend::{HostBuffer, Kernel};
use crate::dtype::with_element;
use crate::{DType, Error, Result};

/// Runs `kernel` with plain loops, under the contract of [`Backend::run`](crate::backend::Backend::run).
pub fn run(
    kernel: &Kernel<'_>,
    inputs: &[&HostBuffer],
    outputs: &mut [&mut HostBuffer],
) -> Result<()> {
    let is_f32 = float_type(inputs, outputs) == Some(DType::F32);
    // The first four kernels take any type. All others compute in a float type.
    match (*kernel, inputs, &mut *outputs) {
        (Kernel::Zero, [], [zeros]) => {
            with_element!(zeros.dtype(), T => zeros.write::<T>()?.fill(T::default()));
        }
        (Kernel::CopySpans(spans), [source], [target]) => {
            with_element!(source.dtype(), T => layout::copy_spans::<T>(spans, source.read()?, target.write()?));
        }
        (Kernel::CopyColumns(block), [source], [target]) => {
            with_element!(source.dtype(), T => layout::copy_columns::<T>(block, source.read()?, target.write()?));
        }
        (Kernel::WidenIds, [ids], [wide]) => embed::widen_ids(ids, wide.write()?)?,
        _ if is_f32 => run_floats::<f32>(kernel, inputs, outputs)?,
        _ => run_floats::<f64>(kernel, inputs, outputs)?,
    }
    Ok(())
}

/// The type of a kernel's first buffer, which is the type that it computes in.
pub(crate) fn float_type(inputs: &[&HostBuffer], outputs: &[&mut HostBuffer]) -> Option<DType> {
    match inputs.first() {
        Some(input) => Some(input.dtype()),
        None => outputs.first().map(|output| output.dtype()),
    }
}

/// Calls the loop of a kernel that computes in `F`. Each arm names the inputs, then the outputs.
fn run_floats<F: Float>(
    kernel: &Kernel<'_>,
    inputs: &[&HostBuffer],
    outputs: &mut [&mut HostBuffer],
) -> Result<()> {
    use Kernel::*;
    match (*kernel, inputs, outputs) {
        (Binary(operation), [a, b], [y]) => {
            elementwise::binary::<F>(operation, a.read()?, b.read()?, y.write()?)
        }
        (Accumulate, [x], [total]) => elementwise::accumulate::<F>(x.read()?, total.write()?),
        (Scale(factor), [x], [y]) => elementwise::scale::<F>(factor, x.read()?, y.write()?),
        (SumRows(_), [x], [sum]) => rowwise::sum_rows::<F>(x.read()?, sum.write()?),
        (SumSquares, [x], [sum]) => sum.write()?[0] = elementwise::sum_squares::<F>(x.read()?),
        (Gemm(size), [a, b], [c]) => dense::gemm::<F>(size, a.read()?, b.read()?, c.write()?),
        (AddGemm(size), [a, b], [c]) => {
            dense::add_gemm::<F>(size, a.read()?, b.read()?, c.write()?);
        }
        (Affine(size), [x, w, b], [y]) => {
            dense::affine::<F>(size, x.read()?, w.read()?, b.read()?, y.write()?)
        }
        (Maxout(size), [x, w, b], [y, winners]) => {
            let inputs = [x.read()?, w.read()?, b.read()?];
            dense::maxout::<F>(size, inputs, y.write()?, winners.write()?);
        }
        (MaxoutBackward(size), [dy, winners, x, w], [dx, dw, db]) => {
            let inputs = [dy.read()?, x.read()?, w.read()?];
            let gradients = [dx.write()?, dw.write()?, db.write()?];
            dense::maxout_backward::<F>(size, inputs, winners.read()?, gradients);
        }
        (
            MaxoutBlock(size, mask),
            [x, w, b, gain, bias, residual],
            [best, winners, normalized, dropped, sum],
        ) => {
            let best = best.write::<F>()?;
            dense::maxout(size, [x.read()?, w.read()?, b.read()?], best, winners.write()?);
            let stages = block::LaterStages {
                gain: gain.read()?,
                norm_bias: bias.read()?,
                normalized: normalized.write()?,
                mask,
                dropped: dropped.write()?,
                residual: residual.read()?,
                sum: sum.write()?,
            };
            block::after_maxout(best, stages);
        }
        (LayerNormDropoutBackward(_, mask), [dy, x, gain], [dx, d_gain, d_bias]) => {
            let gradients = [dx.write()?, d_gain.write()?, d_bias.write()?];
            block::layer_norm_dropout_backward::<F>(
                mask,
                dy.read()?,
                x.read()?,
                gain.read()?,
                gradients,
            );
        }
        (Activate(function), [x], [y]) => activation::forward::<F>(function, x.read()?, y.write()?),
        (ActivateBackward(function), [dy, x], [dx]) => {
            activation::backward::<F>(function, dy.read()?, x.read()?, dx.write()?)
        }
        (ScaleRows(size), [x, factors], [y]) => {
            rowwise::scale_rows::<F>(size.width, x.read()?, factors.read()?, y.write()?)
        }
        (RowDots(size), [a, b], [dots]) => {
            rowwise::row_dots::<F>(size.width, a.read()?, b.read()?, dots.write()?)
        }
        (AddRows(rows), [source], [target]) => {
            pooling::add_rows::<F>(rows, source.read()?, target.write()?)
        }
        (ReduceMax(segments), [x], [y, winners]) => {
            pooling::reduce_max::<F>(segments, x.read()?, y.write()?, winners.write()?)
        }
        (ReduceMaxBackward(segments), [dy, winners], [dx]) => {
            pooling::reduce_max_backward::<F>(segments, dy.read()?, winners.read()?, dx.write()?)
        }
        (Lstm(shape), [w, start], [gates, cells, hidden]) => {
            let outputs = [gates.write()?, cells.write()?, hidden.write()?];
            lstm::forward_all::<F>(shape, w.read()?, start.read()?, outputs);
        }
        (LstmBackward(shape), [dy, gates, cells, last_cells, w], [d_gates, d_cells, d_hidden]) => {
            let saved = [dy.read()?, gates.read()?, cells.read()?, last_cells.read()?];
            let gradients = [d_gates.write()?, d_cells.write()?, d_hidden.write()?];
            lstm::backward_all::<F>(shape, saved, w.read()?, gradients);
        }
        (LayerNorm(_, epsilon), [x, gain, bias], [y]) => {
            rowwise::layer_norm::<F>(epsilon, x.read()?, gain.read()?, bias.read()?, y.write()?);
        }
        (LayerNormBackward(_, epsilon), [dy, x, gain], [dx, d_gain, d_bias]) => {
            let gradients = [dx.write()?, d_gain.write()?, d_bias.write()?];
            rowwise::layer_norm_backward::<F>(
                epsilon,
                dy.read()?,
                x.read()?,
                gain.read()?,
                gradients,
            );
        }
        (Softmax(size, temperature), [x], [y]) => {
            rowwise::softmax::<F>(size.width, temperature, x.read()?, y.write()?)
        }
        (Attention(shape), [qkv, bias], [y]) => {
            attention::forward::<F>(shape, qkv.read()?, bias.read()?, y.write()?)
        }
        (AttentionBackward(shape), [dy, qkv, bias], [d_qkv, d_bias]) => {
            let inputs = [dy.read()?, qkv.read()?, bias.read()?];
            attention::backward::<F>(shape, inputs, [d_qkv.write()?, d_bias.write()?]);
        }
        (Seq2Col(windows), [x], [y]) => layout::seq2col::<F>(windows, 0, x.read()?, y.write()?),
        (Seq2ColBackward(windows), [dy], [dx]) => {
            layout::seq2col_backward::<F>(windows, 0, dy.read()?, dx.write()?)
        }
        (HashEmbed(size), [table, ids], [y]) => {
            embed::hash_embed::<F>(size, table.read()?, ids.read()?, y.write()?)
        }
        (HashEmbedBackward(size), [dy, ids], [d_table]) => {
            embed::hash_embed_backward::<F>(size, dy.read()?, ids.read()?, d_table.write()?);
        }
        (Dropout(mask), [x], [y]) => elementwise::dropout::<F>(mask, 0, x.read()?, y.write()?),
        (MaskedDifference(factor), [guess, target, mask], [d, summary]) => {
            let inputs = [guess.read()?, target.read()?, mask.read()?];
            elementwise::masked_difference::<F>(factor, inputs, d.write()?, summary.write()?);
        }
        (Step(rule), [], [weights, gradient, first, second, average]) => {
            let weights = weights.write::<F>()?;
            let gradient = gradient.write()?;
            let sum_of_squares = step::penalize(&rule, weights, gradient);
            let clip_factor = step::clip_factor(&rule, sum_of_squares);
            let buffers = [weights, gradient, first.write()?, second.write()?, average.write()?];
            step::update(&rule, clip_factor, buffers);
        }
        _ => return Err(Error::Backend(format!("wrong buffers for {kernel:?}"))),
    }
    Ok(())
}
