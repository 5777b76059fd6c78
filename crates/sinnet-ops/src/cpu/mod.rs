//! The CPU backend: `f32` kernels with vector instructions chosen at run time, on threads.
//!
//! No result depends on the thread count. Either one task computes each output in a fixed order,
//! or the work is cut into chunks of a fixed size whose sums are added in order.

mod chunked;
pub mod fused;
mod gemm;
mod lstm;
mod maxout;
pub(crate) mod recycle;
mod simd;
pub(crate) mod threads;

use std::sync::Arc;

use crate::backend::{Backend, BlockSupport, Buffer, HostBuffer, Kernel, Matrix};
use crate::reference::{self, activation, elementwise, embed, layout, pooling, rowwise};
use crate::{DType, Device, Result};
use chunked::map_rows;
use simd::vectorized;

/// The two ways to run kernels on main memory.
pub(crate) enum HostBackend {
    Tuned,
    Reference,
}

impl Backend for HostBackend {
    fn device(&self) -> Device {
        Device::Cpu
    }

    fn allocate(&self, dtype: DType, len: usize) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(HostBuffer::allocate(dtype, len)?))
    }

    fn upload(&self, values: &HostBuffer) -> Result<Arc<dyn Buffer>> {
        values.duplicate()
    }

    fn block_support(&self) -> BlockSupport {
        match self {
            Self::Tuned => BlockSupport::WithWindow,
            Self::Reference => BlockSupport::None,
        }
    }

    fn run(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&dyn Buffer],
        outputs: &mut [&mut dyn Buffer],
    ) -> Result<()> {
        let inputs: Vec<_> =
            inputs.iter().map(|input| HostBuffer::of(*input)).collect::<Result<_>>()?;
        let mut outputs: Vec<_> =
            outputs.iter_mut().map(|output| HostBuffer::of_mut(*output)).collect::<Result<_>>()?;
        match (self, reference::float_type(&inputs, &outputs)) {
            (Self::Tuned, Some(DType::F32)) => run_tuned(kernel, &inputs, &mut outputs),
            _ => reference::run(kernel, &inputs, &mut outputs),
        }
    }
}

fn run_tuned(
    kernel: &Kernel<'_>,
    inputs: &[&HostBuffer],
    outputs: &mut [&mut HostBuffer],
) -> Result<()> {
    use Kernel::*;
    match (*kernel, inputs, &mut *outputs) {
        (Gemm(size), [a, b], [c]) => gemm::gemm(size, a.read()?, b.read()?, c.write()?),
        (Affine(size), [x, w, b], [y]) => {
            gemm::affine(size, [x.read()?, w.read()?, b.read()?], y.write()?)
        }
        (Maxout(size), [x, w, b], [y, winners]) => {
            maxout::forward(size, [x.read()?, w.read()?, b.read()?], y.write()?, winners.write()?)
        }
        (MaxoutBackward(size), [dy, winners, x, w], [dx, dw, db]) => {
            maxout::input_gradient(size, dy.read()?, winners.read()?, w.read()?, dx.write()?)?;
            maxout::weight_gradients(
                size,
                dy.read()?,
                winners.read()?,
                x.read()?,
                [dw.write()?, db.write()?],
            )
        }
        (LayerNormBackward(_), [dy, x, gain], [dx, d_gain, d_bias]) => {
            let gradients = [dx.write()?, d_gain.write()?, d_bias.write()?];
            chunked::layer_norm_backward(dy.read()?, x.read()?, gain.read()?, gradients)
        }
        (Step(step), [], [weights, gradient, first, second, average]) => {
            let state = [first.write()?, second.write()?, average.write()?];
            chunked::step(&step, weights.write()?, gradient.write()?, state)
        }
        (CopyColumns(block), [source], [target]) => {
            let source = source.read()?;
            map_rows!(target, block.target_width, |row, target| {
                layout::copy_columns(block, &source[row * block.source_width..], target)
            })
        }
        (Binary(operation), [a, b], [y]) if a.read::<f32>()?.len() == b.read::<f32>()?.len() => {
            let (a, b) = (a.read()?, b.read()?);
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
            let (dy, x) = (dy.read()?, x.read()?);
            map_rows!(dx, 1, |start, dx| activation::backward(
                function,
                &dy[start..],
                &x[start..],
                dx
            ))
        }
        (ScaleRows(Matrix { width, .. }), [x, factors], [y]) => {
            let (x, factors) = (x.read()?, factors.read()?);
            map_rows!(y, width, |row, y| rowwise::scale_rows(
                width,
                &x[row * width..],
                &factors[row..],
                y
            ))
        }
        (RowDots(size), [a, b], [dots]) => {
            vectorized!(rowwise::row_dots::<f32>(size.width, a.read()?, b.read()?, dots.write()?); Ok)
        }
        (SumRows(_), [x], [sum]) => {
            vectorized!(rowwise::sum_rows::<f32>(x.read()?, sum.write()?); Ok)
        }
        (AddRows(rows), [source], [target]) => {
            vectorized!(pooling::add_rows::<f32>(rows, source.read()?, target.write()?); Ok)
        }
        (ReduceMax(segments), [x], [y, winners]) => {
            vectorized!(pooling::reduce_max::<f32>(segments, x.read()?, y.write()?, winners.write()?); Ok)
        }
        (ReduceMaxBackward(segments), [dy, winners], [dx]) => {
            let (dy, winners) = (dy.read::<f32>()?, winners.read()?);
            vectorized!(pooling::reduce_max_backward(segments, dy, winners, dx.write()?); Ok)
        }
        (Lstm(shape), [w, start], [gates, cells, hidden]) => lstm::forward(
            shape,
            w.read()?,
            start.read()?,
            [gates.write()?, cells.write()?, hidden.write()?],
        ),
        (LstmBackward(shape), [dy, gates, cells, last_cells, w], [d_gates, d_cells, d_hidden]) => {
            let saved = [dy.read()?, gates.read()?, cells.read()?, last_cells.read()?];
            lstm::backward(
                shape,
                saved,
                w.read()?,
                [d_gates.write()?, d_cells.write()?, d_hidden.write()?],
            )
        }
        (Dropout(mask), [x], [y]) => {
            let x = x.read()?;
            map_rows!(y, 1, |start, y| elementwise::dropout(mask, start, &x[start..], y))
        }
        (LayerNorm(size), [x, gain, bias], [y]) => {
            let (x, gain, bias) = (x.read()?, gain.read()?, bias.read()?);
            map_rows!(y, size.width, |row, y| rowwise::layer_norm(
                &x[row * size.width..],
                gain,
                bias,
                y
            ))
        }
        (Softmax(size, temperature), [x], [y]) => {
            let x = x.read()?;
            map_rows!(y, size.width, |row, y| rowwise::softmax(
                size.width,
                temperature,
                &x[row * size.width..],
                y
            ))
        }
        (Seq2Col(windows), [x], [y]) => {
            let x = x.read()?;
            map_rows!(y, (2 * windows.radius + 1) * windows.width, |row, y| layout::seq2col(
                windows, row, x, y
            ))
        }
        (Seq2ColBackward(windows), [dy], [dx]) => {
            let dy = dy.read()?;
            map_rows!(dx, windows.width, |row, dx| layout::seq2col_backward(windows, row, dy, dx))
        }
        (HashEmbed(size), [table, ids], [y]) => {
            let (table, ids) = (table.read()?, ids.read()?);
            map_rows!(y, size.width, |row, y| embed::hash_embed(size, table, &ids[row..], y))
        }
        (HashEmbedBackward(size), [dy, ids], [d_table]) => {
            let (dy, ids, d_table) = (dy.read::<f32>()?, ids.read()?, d_table.write()?);
            vectorized!(embed::hash_embed_backward(size, dy, ids, d_table); Ok)
        }
        _ => reference::run(kernel, inputs, outputs),
    }
}
