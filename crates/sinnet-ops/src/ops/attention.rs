//! Multi-head attention within each sequence of a ragged batch.

use super::sequence::bounds;
use super::{DropoutMask, Ops, axes, float_type};
use crate::backend::{Heads, Kernel};
use crate::error::{expect, wrong_shape};
use crate::{Error, Ragged, Result, Tensor};

/// The settings of [`Ops::attention`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attention {
    /// The number of heads.
    pub heads: usize,
    /// `(2 * radius + 1, heads)`: what each head adds to a score, for a key from `radius` rows before
    /// the query to as many after it. Keys that are further away take the first or the last row.
    pub bias: Option<Tensor>,
    /// Drops some of the weights.
    pub dropout: Option<DropoutMask>,
}

impl Attention {
    /// Attention with no bias and no dropout.
    pub fn new(heads: usize) -> Self {
        Self { heads, bias: None, dropout: None }
    }

    /// The width of the output, for an input of `qkv_width`. Fails unless the heads share it evenly.
    pub fn output_width(&self, qkv_width: usize) -> Result<usize> {
        let heads = self.heads;
        if qkv_width == 0 || !qkv_width.is_multiple_of(heads.saturating_mul(3)) {
            return Err(Error::Invalid(format!(
                "a width of {qkv_width} cannot hold a query, a key and a value for each of {heads} heads"
            )));
        }
        Ok(qkv_width / 3)
    }

    fn bias_radius(&self) -> Result<usize> {
        let Some(bias) = &self.bias else { return Ok(0) };
        match *bias.shape() {
            [distances, heads] if distances % 2 == 1 && heads == self.heads => Ok(distances / 2),
            _ => Err(wrong_shape("bias shape", "[2 * radius + 1, heads]", bias.shape())),
        }
    }

    /// The kernel's form of these settings.
    fn for_batch<'a>(&self, qkv: &Ragged, bounds: &'a [usize]) -> Result<Heads<'a>> {
        let [_, qkv_width] = axes(qkv.data())?;
        Ok(Heads {
            count: self.heads,
            head_width: self.output_width(qkv_width)? / self.heads,
            bounds,
            max_length: qkv.lengths().iter().copied().max().unwrap_or(0),
            bias_radius: self.bias_radius()?,
            mask: self.dropout.map(|mask| mask.for_shape(usize::MAX / 2, usize::MAX / 2)),
        })
    }
}

impl Ops {
    /// `softmax(Q Kᵀ / sqrt(head width) + bias) V` for each head and each sequence: `(rows, 3 * width)`
    /// to `(rows, width)`. A row of `qkv` is its query, its key and its value, each head after head.
    ///
    /// Nothing is padded, and the memory that it needs grows linearly with a sequence's length.
    pub fn attention(&self, qkv: &Ragged, settings: &Attention) -> Result<Ragged> {
        let bounds = bounds(qkv.lengths());
        let shape = settings.for_batch(qkv, &bounds)?;
        let bias = self.attention_bias(qkv, settings)?;
        let inputs = [qkv.data(), &bias];
        let y_shape = [qkv.data().rows(), shape.width()];
        qkv.with_data(self.compute(
            Kernel::Attention(shape),
            &inputs,
            y_shape,
            float_type(&inputs)?,
        )?)
    }

    /// The gradients of [`attention`](Self::attention)'s input, and of its bias if it has one. It
    /// computes the weights again, so the forward pass keeps none.
    pub fn backprop_attention(
        &self,
        dy: &Tensor,
        qkv: &Ragged,
        settings: &Attention,
    ) -> Result<(Ragged, Option<Tensor>)> {
        let bounds = bounds(qkv.lengths());
        let shape = settings.for_batch(qkv, &bounds)?;
        expect("gradient shape", &[qkv.data().rows(), shape.width()][..], dy.shape())?;
        let bias = self.attention_bias(qkv, settings)?;
        float_type(&[qkv.data(), dy, &bias])?;

        let mut d_qkv = self.allocate_like(qkv.data())?;
        let mut d_bias = self.zeros_like(&bias)?;
        // Kernels never run on zero rows.
        if !dy.is_empty() {
            let kernel = Kernel::AttentionBackward(shape);
            self.run(kernel, &[dy, qkv.data(), &bias], &mut [&mut d_qkv, &mut d_bias])?;
        }
        Ok((qkv.with_data(d_qkv)?, settings.bias.is_some().then_some(d_bias)))
    }

    /// The bias, or the empty buffer that tells a kernel that there is none.
    fn attention_bias(&self, qkv: &Ragged, settings: &Attention) -> Result<Tensor> {
        match &settings.bias {
            Some(bias) => Ok(bias.clone()),
            None => self.allocate([0], qkv.data().dtype()),
        }
    }
}
