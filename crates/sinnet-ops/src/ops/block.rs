//! A block of a convolutional encoder as one operation: window, maxout, layer norm, dropout and
//! residual sum.
//!
//! The tuned CPU has a kernel of its own for the whole block. Every other backend runs it as a few
//! [`Kernel`]s, which this file puts together.

use super::{DropoutMask, Ops, axes, check_pieces, float_type};
use crate::backend::{BlockSupport, DenseSize, Kernel, LAYER_NORM_EPSILON, Matrix};
use crate::cpu::fused::{RowChoice, block as cpu_block};
use crate::error::expect;
use crate::{DType, Error, Ragged, Result, Tensor};

/// The params and settings of a block. Its stages run in the order of the fields.
#[derive(Clone, Debug)]
pub struct Block {
    /// The window's rows on each side. With 0, the maxout reads the input itself.
    pub radius: usize,
    /// The maxout's weights, `(nO, nP, nI)`, where `nI` is the width of a whole window.
    pub weights: Tensor,
    /// The maxout's bias, `(nO, nP)`.
    pub bias: Tensor,
    /// The layer norm after the maxout.
    pub norm: Option<Norm>,
    /// The dropout after that.
    pub mask: Option<DropoutMask>,
    /// Whether the input is added at the end.
    pub is_residual: bool,
    /// Whether a backend may halve the multiplications with Winograd's algorithm, which rounds more.
    pub allows_winograd: bool,
}

/// The params of a layer norm, or their gradients.
#[derive(Clone, Debug)]
pub struct Norm {
    /// `(nO)`.
    pub gain: Tensor,
    /// `(nO)`.
    pub bias: Tensor,
}

/// The gradients of a block's input and params, each shaped like its original.
#[derive(Clone, Debug)]
pub struct BlockGradients {
    /// The gradient of the input.
    pub input: Tensor,
    /// The gradient of the maxout's weights.
    pub weights: Tensor,
    /// The gradient of the maxout's bias.
    pub bias: Tensor,
    /// The gradients of the layer norm's params, if the block has one.
    pub norm: Option<Norm>,
}

/// What [`Ops::backprop_block`] needs from the forward pass.
pub struct BlockState {
    block: Block,
    size: DenseSize,
    saved: Saved,
}

/// The intermediate results, as the implementation that ran keeps them.
enum Saved {
    TunedCpu(cpu_block::Saved),
    Kernels(SavedTensors),
}

struct SavedTensors {
    /// The maxout's input, `(rows, nI)`.
    windows: Tensor,
    /// The maxout's output, `(rows, nO)`.
    best: Tensor,
    /// The piece that won each value of `best`.
    winners: Tensor,
}

impl Ops {
    /// For which blocks [`block`](Self::block) is faster than the separate operations.
    pub fn block_support(&self) -> BlockSupport {
        self.backend.block_support()
    }

    /// Runs a block on a matrix whose rows are all one sequence: `(rows, width)` to `(rows, nO)`.
    ///
    /// Only the rows that `rows` wants may be read from the result. The tuned CPU skips the others
    /// and leaves zeros there, while other backends compute them all.
    pub fn block(
        &self,
        block: Block,
        x: &Tensor,
        rows: &RowChoice,
    ) -> Result<(Tensor, BlockState)> {
        let size = check_block(&block, x, rows)?;
        if self.is_tuned_cpu() && x.dtype() == DType::F32 && !x.is_empty() {
            let (y, saved) = cpu_block::forward(&block, size, x, rows)?;
            return Ok((y, BlockState { block, size, saved: Saved::TunedCpu(saved) }));
        }
        let (y, saved) = self.block_by_kernels(&block, size, x)?;
        Ok((y, BlockState { block, size, saved: Saved::Kernels(saved) }))
    }

    /// The gradients of [`block`](Self::block). `dy` must be zero in the rows that were not wanted.
    pub fn backprop_block(&self, dy: &Tensor, state: &BlockState) -> Result<BlockGradients> {
        let BlockState { block, size, saved } = state;
        expect("gradient shape", &[size.rows, size.n_out][..], dy.shape())?;
        float_type(&[&block.weights, dy])?;
        match saved {
            Saved::TunedCpu(saved) => cpu_block::backward(block, saved, dy),
            Saved::Kernels(saved) => self.backprop_block_by_kernels(block, *size, saved, dy),
        }
    }

    fn block_by_kernels(
        &self,
        block: &Block,
        size: DenseSize,
        x: &Tensor,
    ) -> Result<(Tensor, SavedTensors)> {
        let windows = if block.radius == 0 {
            x.clone()
        } else {
            self.seq2col(&one_sequence(x)?, block.radius)?.data().clone()
        };

        // The kernel skips each stage whose buffers are empty.
        let unused = self.allocate([0], x.dtype())?;
        let (gain, norm_bias) = match &block.norm {
            Some(norm) => (&norm.gain, &norm.bias),
            None => (&unused, &unused),
        };
        let residual = if block.is_residual { x } else { &unused };
        let output_of_stage = |is_used: bool| {
            let rows = if is_used { size.rows } else { 0 };
            self.allocate([rows, size.n_out], x.dtype())
        };
        let mut best = output_of_stage(true)?;
        let mut winners = self.allocate(best.shape(), DType::U8)?;
        let mut normalized = output_of_stage(block.norm.is_some())?;
        let mut dropped = output_of_stage(block.mask.is_some())?;
        let mut sum = output_of_stage(block.is_residual)?;

        let mask = block.mask.map(|mask| mask.for_shape(best.len(), size.n_out));
        self.run(
            Kernel::MaxoutBlock(size, mask),
            &[&windows, &block.weights, &block.bias, gain, norm_bias, residual],
            &mut [&mut best, &mut winners, &mut normalized, &mut dropped, &mut sum],
        )?;

        let y = if block.is_residual {
            sum
        } else if block.mask.is_some() {
            dropped
        } else if block.norm.is_some() {
            normalized
        } else {
            best.clone()
        };
        Ok((y, SavedTensors { windows, best, winners }))
    }

    fn backprop_block_by_kernels(
        &self,
        block: &Block,
        size: DenseSize,
        saved: &SavedTensors,
        dy: &Tensor,
    ) -> Result<BlockGradients> {
        let (d_best, d_norm) = self.backprop_norm_and_dropout(block, &saved.best, dy)?;

        let mut d_windows = self.allocate_like(&saved.windows)?;
        let mut d_weights = self.allocate_gradient(&block.weights, size.rows)?;
        let mut d_bias = self.allocate_gradient(&block.bias, size.rows)?;
        if size.rows > 0 {
            self.run(
                Kernel::MaxoutBackward(size),
                &[&d_best, &saved.winners, &saved.windows, &block.weights],
                &mut [&mut d_windows, &mut d_weights, &mut d_bias],
            )?;
        }

        let mut dx = d_windows;
        if block.radius > 0 {
            dx = self.backprop_seq2col(&one_sequence(&dx)?, block.radius)?.data().clone();
        }
        if block.is_residual {
            dx = self.add(dy, &dx)?;
        }
        Ok(BlockGradients { input: dx, weights: d_weights, bias: d_bias, norm: d_norm })
    }

    /// The gradient of `best`, which is the maxout's output, and those of the layer norm's params.
    fn backprop_norm_and_dropout(
        &self,
        block: &Block,
        best: &Tensor,
        dy: &Tensor,
    ) -> Result<(Tensor, Option<Norm>)> {
        let Some(norm) = &block.norm else {
            let d_best = match &block.mask {
                Some(mask) => self.dropout(dy, mask)?,
                None => dy.clone(),
            };
            return Ok((d_best, None));
        };
        let size = Matrix { rows: best.rows(), width: best.width() };
        let kernel = match block.mask {
            Some(mask) => {
                Kernel::LayerNormDropoutBackward(size, mask.for_shape(best.len(), size.width))
            }
            None => Kernel::LayerNormBackward(size, LAYER_NORM_EPSILON),
        };
        let mut d_best = self.allocate_like(best)?;
        let mut d_gain = self.allocate_gradient(&norm.gain, size.rows)?;
        let mut d_bias = self.allocate_gradient(&norm.bias, size.rows)?;
        if size.rows > 0 {
            self.run(
                kernel,
                &[dy, best, &norm.gain],
                &mut [&mut d_best, &mut d_gain, &mut d_bias],
            )?;
        }
        Ok((d_best, Some(Norm { gain: d_gain, bias: d_bias })))
    }

    /// Room for the gradient of `param`. Without rows no kernel runs to fill it, so it is zeroed.
    fn allocate_gradient(&self, param: &Tensor, rows: usize) -> Result<Tensor> {
        if rows == 0 { self.zeros_like(param) } else { self.allocate_like(param) }
    }
}

fn one_sequence(matrix: &Tensor) -> Result<Ragged> {
    Ragged::new(matrix.clone(), [matrix.rows()])
}

/// Checks the shapes and types of a block and its input. Returns the size of its maxout.
fn check_block(block: &Block, x: &Tensor, rows: &RowChoice) -> Result<DenseSize> {
    let [n_out, pieces, n_in] = axes(&block.weights)?;
    check_pieces(pieces)?;
    if n_in == 0 || n_out == 0 {
        return Err(Error::Invalid(format!(
            "a dense layer needs inputs and outputs, got {n_in} and {n_out}"
        )));
    }
    expect("bias shape", &[n_out, pieces][..], block.bias.shape())?;

    let [row_count, width] = axes(x)?;
    expect("row count", rows.count(), row_count)?;
    expect("sequence count", 1, rows.sequence_count())?;
    let window_rows = block.radius.saturating_mul(2).saturating_add(1);
    expect("width", n_in, width.saturating_mul(window_rows))?;
    if block.is_residual {
        expect("width", n_out, width)?;
    }
    float_type(&[&block.weights, x, &block.bias])?;

    if let Some(norm) = &block.norm {
        expect("gain shape", &[n_out][..], norm.gain.shape())?;
        expect("bias shape", &[n_out][..], norm.bias.shape())?;
        float_type(&[&norm.gain, x, &norm.bias])?;
    }
    Ok(DenseSize { rows: row_count, n_in, n_out, pieces })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_that_does_not_fit_its_input_is_refused() -> Result<()> {
        for ops in [Ops::cpu(), Ops::reference()] {
            let x = ops.zeros([5, 4], DType::F32)?;
            let rows = RowChoice::all(&[5]);
            let good = Block {
                radius: 1,
                weights: ops.zeros([3, 2, 12], DType::F32)?,
                bias: ops.zeros([3, 2], DType::F32)?,
                norm: None,
                mask: None,
                is_residual: false,
                allows_winograd: false,
            };
            let error_of = |block, rows| ops.block(block, &x, rows).err().map(|e| e.to_string());

            let wide_window = error_of(Block { radius: 2, ..good.clone() }, &rows);
            assert_eq!(wide_window.as_deref(), Some("expected width 12, got 20"));
            let residual = error_of(Block { is_residual: true, ..good.clone() }, &rows);
            assert_eq!(residual.as_deref(), Some("expected width 3, got 4"));
            let more_rows = RowChoice::all(&[6]);
            let other_rows = error_of(good.clone(), &more_rows);
            assert_eq!(other_rows.as_deref(), Some("expected row count 6, got 5"));

            let (_, state) = ops.block(good, &x, &rows)?;
            let error = ops.backprop_block(&x, &state).unwrap_err();
            assert_eq!(error.to_string(), "expected gradient shape [5, 3], got [5, 4]");
        }
        Ok(())
    }
}
