//! Sends each kernel to its tuned `f32` implementation.
//!
//! There are three levels of tuning. Some kernels have code of their own. Most run the reference loop
//! with vector instructions, on chunks of the output in parallel. The rest run it with vector
//! instructions on one thread. A kernel that is not listed runs as plain reference code.

use super::chunked::{self, StepArrays, map_rows};
use super::simd::vectorized;
use super::{attention, gemm, lstm, maxout};
use crate::Result;
use crate::backend::{HostBuffer, Kernel, Matrix};
use crate::reference::{self, activation, elementwise, embed, layout, pooling, rowwise};

/// Runs `kernel` on `f32` buffers, which are in the order that [`Kernel`] documents.
pub(super) fn run(
    kernel: &Kernel<'_>,
    inputs: &[&HostBuffer],
    outputs: &mut [&mut HostBuffer],
) -> Result<()> {
    use Kernel::*;
    match (*kernel, inputs, &mut *outputs) {
        // Kernels with code of their own.
        (Gemm(size), [a, b], [c]) => gemm::gemm(size, a.read()?, b.read()?, c.write()?),
        (AddGemm(size), [a, b], [c]) => gemm::add_gemm(size, a.read()?, b.read()?, c.write()?),
        (Affine(size), [x, w, b], [y]) => {
            gemm::affine(size, x.read()?, w.read()?, b.read()?, y.write()?)
        }
        (Maxout(size), [x, w, b], [y, winners]) => {
            maxout::forward(size, x.read()?, w.read()?, b.read()?, y.write()?, winners.write()?)
        }
        (MaxoutBackward(size), [dy, winners, x, w], [dx, dw, db]) => {
            let centres: Vec<usize> = (0..size.rows).collect();
            let dy = dy.read()?;
            let winners = winners.read()?;
            let backward = maxout::Backward { size, radius: 0, centres: &centres, dy, winners };
            let dx = dx.write()?;
            if !dx.is_empty() {
                backward.input_gradient(w.read()?, None, dx)?;
            }
            backward.weight_gradients(x.read()?, [dw.write()?, db.write()?])
        }
        (Lstm(shape), [w, start], [gates, cells, hidden]) => {
            let w = w.read()?;
            let start = start.read()?;
            lstm::forward(shape, w, start, gates.write()?, cells.write()?, hidden.write()?)
        }
        (LstmBackward(shape), [dy, gates, cells, last_cells, w], [d_gates, d_cells, d_hidden]) => {
            let saved = [dy.read()?, gates.read()?, cells.read()?, last_cells.read()?];
            let w = w.read()?;
            lstm::backward(shape, saved, w, d_gates.write()?, d_cells.write()?, d_hidden.write()?)
        }
        (Attention(shape), [qkv, bias], [y]) => {
            attention::forward(shape, qkv.read()?, bias.read()?, y.write()?)
        }
        (AttentionBackward(shape), [dy, qkv, bias], [d_qkv, d_bias]) => {
            let inputs = [dy.read()?, qkv.read()?, bias.read()?];
            attention::backward(shape, inputs, [d_qkv.write()?, d_bias.write()?])
        }
        (LayerNormBackward(_, epsilon), [dy, x, gain], [dx, d_gain, d_bias]) => {
            chunked::layer_norm_backward(
                epsilon,
                dy.read()?,
                x.read()?,
                gain.read()?,
                dx.write()?,
                d_gain.write()?,
                d_bias.write()?,
            )
        }
        (Step(rule), [], [weights, gradient, first_moment, second_moment, average]) => {
            let arrays = StepArrays {
                weights: weights.write()?,
                gradient: gradient.write()?,
                first_moment: first_moment.write()?,
                second_moment: second_moment.write()?,
                average: average.write()?,
            };
            chunked::optimizer_step(&rule, arrays)
        }

        // Reference loops on chunks of single values. A binary operation is cut up only if `b` does not
        // repeat.
        (Binary(operation), [a, b], [y]) if a.read::<f32>()?.len() == b.read::<f32>()?.len() => {
            let a = a.read()?;
            let b = b.read()?;
            map_rows!(y, 1, |start, y| elementwise::binary(operation, &a[start..], &b[start..], y))
        }
        (Accumulate, [x], [total]) => {
            let x = x.read()?;
            map_rows!(total, 1, |start, total| elementwise::accumulate(&x[start..], total))
        }
        (Activate(function), [x], [y]) => {
            let x = x.read()?;
            map_rows!(y, 1, |start, y| activation::forward(function, &x[start..], y))
        }
        (ActivateBackward(function), [dy, x], [dx]) => {
            let dy = dy.read()?;
            let x = x.read()?;
            map_rows!(dx, 1, |start, dx| {
                activation::backward(function, &dy[start..], &x[start..], dx)
            })
        }
        (Dropout(mask), [x], [y]) => {
            let x = x.read()?;
            map_rows!(y, 1, |start, y| elementwise::dropout(mask, start, &x[start..], y))
        }

        // Reference loops on chunks of rows.
        (CopyColumns(block), [source], [target]) => {
            let source = source.read()?;
            map_rows!(target, block.target_width, |first_row, target| {
                layout::copy_columns(block, &source[first_row * block.source_width..], target)
            })
        }
        (ScaleRows(Matrix { width, .. }), [x, factors], [y]) => {
            let x = x.read()?;
            let factors = factors.read()?;
            map_rows!(y, width, |first_row, y| {
                rowwise::scale_rows(width, &x[first_row * width..], &factors[first_row..], y)
            })
        }
        (LayerNorm(Matrix { width, .. }, epsilon), [x, gain, bias], [y]) => {
            let x = x.read()?;
            let gain = gain.read()?;
            let bias = bias.read()?;
            map_rows!(y, width, |first_row, y| {
                rowwise::layer_norm(epsilon, &x[first_row * width..], gain, bias, y)
            })
        }
        (Softmax(Matrix { width, .. }, temperature), [x], [y]) => {
            let x = x.read()?;
            map_rows!(y, width, |first_row, y| {
                rowwise::softmax(width, temperature, &x[first_row * width..], y)
            })
        }
        (Seq2Col(windows), [x], [y]) => {
            let x = x.read()?;
            let window_width = (2 * windows.radius + 1) * windows.width;
            map_rows!(y, window_width, |first_row, y| layout::seq2col(windows, first_row, x, y))
        }
        (Seq2ColBackward(windows), [dy], [dx]) => {
            let dy = dy.read()?;
            map_rows!(dx, windows.width, |first_row, dx| {
                layout::seq2col_backward(windows, first_row, dy, dx)
            })
        }
        (HashEmbed(size), [table, ids], [y]) => {
            let table = table.read()?;
            let ids = ids.read()?;
            map_rows!(y, size.width, |first_row, y| {
                embed::hash_embed(size, table, &ids[first_row..], y)
            })
        }

        // Reference loops on one thread.
        (RowDots(size), [a, b], [dots]) => vectorized!({
            rowwise::row_dots::<f32>(size.width, a.read()?, b.read()?, dots.write()?);
            Ok(())
        }),
        (SumRows(_), [x], [sum]) => vectorized!({
            rowwise::sum_rows::<f32>(x.read()?, sum.write()?);
            Ok(())
        }),
        (AddRows(rows), [source], [target]) => vectorized!({
            pooling::add_rows::<f32>(rows, source.read()?, target.write()?);
            Ok(())
        }),
        (ReduceMax(segments), [x], [y, winners]) => vectorized!({
            pooling::reduce_max::<f32>(segments, x.read()?, y.write()?, winners.write()?);
            Ok(())
        }),
        (ReduceMaxBackward(segments), [dy, winners], [dx]) => vectorized!({
            pooling::reduce_max_backward::<f32>(segments, dy.read()?, winners.read()?, dx.write()?);
            Ok(())
        }),
        (HashEmbedBackward(size), [dy, ids], [d_table]) => vectorized!({
            embed::hash_embed_backward::<f32>(size, dy.read()?, ids.read()?, d_table.write()?);
            Ok(())
        }),

        _ => reference::run(kernel, inputs, outputs),
    }
}
