//! Dense layers (affine and maxout), layer normalization and softmax.

use super::{Ops, axes, float_type, matrix};
use crate::backend::{DenseSize, Kernel, LAYER_NORM_EPSILON, MatmulSize, Matrix};
use crate::error::expect;
use crate::{DType, Error, Result, Tensor};

/// A winning piece is stored in one byte.
const MAX_PIECES: usize = 256;

/// The gradients of an operation with weights and a bias, each shaped like its original.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gradients {
    /// The gradient of the input.
    pub input: Tensor,
    /// The gradient of the weights, or of layer normalization's gain.
    pub weights: Tensor,
    /// The gradient of the bias.
    pub bias: Tensor,
}

/// Which piece won each output of [`Ops::maxout`].
#[derive(Clone, Debug)]
pub struct Winners {
    winners: Tensor,
    pieces: usize,
}

impl Ops {
    /// `x wᵀ + b`: `(..., nI)`, `(nO, nI)` and `(nO)` to `(..., nO)`.
    pub fn affine(&self, x: &Tensor, w: &Tensor, b: &Tensor) -> Result<Tensor> {
        let [n_out, n_in] = axes(w)?;
        let size = dense_size(x, [n_out, 1, n_in])?;
        expect("bias shape", &[n_out][..], b.shape())?;
        let dtype = float_type(&[w, x, b])?;
        self.compute(Kernel::Affine(size), &[x, w, b], x.shape_with_width(n_out), dtype)
    }

    /// The gradients of [`affine`](Self::affine).
    pub fn backprop_affine(&self, dy: &Tensor, x: &Tensor, w: &Tensor) -> Result<Gradients> {
        let DenseSize { rows, n_in, n_out, .. } = affine_gradient_size(dy, x, w)?;
        let input = self.backprop_affine_input(dy, w)?;
        let dy = dy.reshape([rows, n_out])?;
        let x_rows = x.reshape([rows, n_in])?;
        Ok(Gradients {
            input,
            // dyᵀ x
            weights: self.gemm(&dy, &x_rows, true, false)?,
            bias: self.sum_rows(&dy)?,
        })
    }

    /// The gradient of [`affine`](Self::affine)'s input, `dy w`: `(..., nO)` and `(nO, nI)` to
    /// `(..., nI)`.
    pub fn backprop_affine_input(&self, dy: &Tensor, w: &Tensor) -> Result<Tensor> {
        let [_, n_in] = axes(w)?;
        let Matrix { rows, width } = matrix(dy)?;
        let dx = self.gemm(&dy.reshape([rows, width])?, w, false, false)?;
        dx.reshape(dy.shape_with_width(n_in))
    }

    /// Adds the gradient of [`affine`](Self::affine)'s weights, `dyᵀ x`, to `total`, `(nO, nI)`.
    pub fn add_weight_gradient(&self, total: &mut Tensor, dy: &Tensor, x: &Tensor) -> Result<()> {
        let DenseSize { rows, n_in, n_out, .. } = affine_gradient_size(dy, x, total)?;
        if rows == 0 {
            return Ok(());
        }
        let size = MatmulSize { m: n_out, n: n_in, k: rows, transpose_a: true, transpose_b: false };
        self.run(Kernel::AddGemm(size), &[dy, x], &mut [total])
    }

    /// The largest of `nP` affine pieces for each output: `(..., nI)`, `(nO, nP, nI)` and
    /// `(nO, nP)` to `(..., nO)`. Ties go to the first piece.
    pub fn maxout(&self, x: &Tensor, w: &Tensor, b: &Tensor) -> Result<(Tensor, Winners)> {
        let size = dense_size(x, axes(w)?)?;
        expect("bias shape", &[size.n_out, size.pieces][..], b.shape())?;
        let dtype = float_type(&[w, x, b])?;
        let mut y = self.allocate(x.shape_with_width(size.n_out), dtype)?;
        let mut winners = self.allocate(y.shape(), DType::U8)?;
        self.run(Kernel::Maxout(size), &[x, w, b], &mut [&mut y, &mut winners])?;
        Ok((y, Winners { winners, pieces: size.pieces }))
    }

    /// The gradients of [`maxout`](Self::maxout).
    pub fn backprop_maxout(
        &self,
        dy: &Tensor,
        winners: &Winners,
        x: &Tensor,
        w: &Tensor,
    ) -> Result<Gradients> {
        self.backprop_maxout_into(self.allocate_like(x)?, dy, winners, x, w)
    }

    /// The same without the work for the input's gradient, which is an empty tensor.
    #[doc(hidden)]
    pub fn backprop_maxout_params(
        &self,
        dy: &Tensor,
        winners: &Winners,
        x: &Tensor,
        w: &Tensor,
    ) -> Result<Gradients> {
        self.backprop_maxout_into(self.allocate([0], x.dtype())?, dy, winners, x, w)
    }

    fn backprop_maxout_into(
        &self,
        dx: Tensor,
        dy: &Tensor,
        winners: &Winners,
        x: &Tensor,
        w: &Tensor,
    ) -> Result<Gradients> {
        let size = dense_size(x, axes(w)?)?;
        expect("piece count", size.pieces, winners.pieces)?;
        expect("gradient shape", &x.shape_with_width(size.n_out)[..], dy.shape())?;
        expect("gradient shape", winners.winners.shape(), dy.shape())?;
        float_type(&[w, x, dy])?;
        let inputs = [dy, &winners.winners, x, w];
        let bias_shape = [size.n_out, size.pieces];
        self.compute_gradients(Kernel::MaxoutBackward(size), &inputs, dx, w, &bias_shape)
    }

    /// Normalizes each row of `(..., width)`, then applies `gain` and `bias`, both `(width)`.
    pub fn layer_norm(&self, x: &Tensor, gain: &Tensor, bias: &Tensor) -> Result<Tensor> {
        self.layer_norm_with_epsilon(x, gain, bias, LAYER_NORM_EPSILON)
    }

    /// [`layer_norm`](Self::layer_norm) that adds `epsilon` to the variance, in place of 1e-8.
    pub fn layer_norm_with_epsilon(
        &self,
        x: &Tensor,
        gain: &Tensor,
        bias: &Tensor,
        epsilon: f64,
    ) -> Result<Tensor> {
        check_epsilon(epsilon)?;
        let [width] = axes(gain)?;
        let size = matrix(x)?;
        expect("width", width, size.width)?;
        expect("bias shape", gain.shape(), bias.shape())?;
        let dtype = float_type(&[gain, x, bias])?;
        self.compute(Kernel::LayerNorm(size, epsilon), &[x, gain, bias], x.shape(), dtype)
    }

    /// The gradients of [`layer_norm`](Self::layer_norm).
    pub fn backprop_layer_norm(&self, dy: &Tensor, x: &Tensor, gain: &Tensor) -> Result<Gradients> {
        self.backprop_layer_norm_with_epsilon(dy, x, gain, LAYER_NORM_EPSILON)
    }

    /// The gradients of [`layer_norm_with_epsilon`](Self::layer_norm_with_epsilon).
    pub fn backprop_layer_norm_with_epsilon(
        &self,
        dy: &Tensor,
        x: &Tensor,
        gain: &Tensor,
        epsilon: f64,
    ) -> Result<Gradients> {
        check_epsilon(epsilon)?;
        let [width] = axes(gain)?;
        let size = matrix(x)?;
        expect("width", width, size.width)?;
        expect("gradient shape", x.shape(), dy.shape())?;
        float_type(&[gain, x, dy])?;
        self.compute_gradients(
            Kernel::LayerNormBackward(size, epsilon),
            &[dy, x, gain],
            self.allocate_like(x)?,
            gain,
            gain.shape(),
        )
    }

    /// `softmax(x / temperature)` for each row of `(..., width)`.
    pub fn softmax(&self, x: &Tensor, temperature: f64) -> Result<Tensor> {
        if !(temperature > 0.0 && temperature.is_finite()) {
            return Err(Error::Invalid(format!(
                "a temperature must be above 0, got {temperature}"
            )));
        }
        self.map(Kernel::Softmax(matrix(x)?, temperature), &[x])
    }

    /// The gradient of [`softmax`](Self::softmax), given its output `y`.
    pub fn backprop_softmax(&self, dy: &Tensor, y: &Tensor, temperature: f64) -> Result<Tensor> {
        // dx = (y * dy - y * dot(y, dy)) / temperature, for each row.
        let dots = self.row_dots(y, dy)?;
        let y_times_dots = self.scale_rows(y, &dots)?;
        let y_times_dy = self.multiply(y, dy)?;
        let difference = self.subtract(&y_times_dy, &y_times_dots)?;
        self.scale(&difference, 1.0 / temperature)
    }

    /// Runs a kernel whose outputs are the gradients of its input, `w` and a bias. The first goes to
    /// `input`.
    fn compute_gradients(
        &self,
        kernel: Kernel<'_>,
        inputs: &[&Tensor],
        mut input: Tensor,
        w: &Tensor,
        bias_shape: &[usize],
    ) -> Result<Gradients> {
        if inputs.iter().any(|tensor| tensor.is_empty()) {
            // Kernels never run on zero rows.
            let weights = self.zeros_like(w)?;
            let bias = self.zeros(bias_shape, w.dtype())?;
            return Ok(Gradients { input, weights, bias });
        }
        let mut weights = self.allocate_like(w)?;
        let mut bias = self.allocate(bias_shape, w.dtype())?;
        self.run(kernel, inputs, &mut [&mut input, &mut weights, &mut bias])?;
        Ok(Gradients { input, weights, bias })
    }
}

/// Without an epsilon that `f32` can hold, a row of equal values would be divided by zero.
fn check_epsilon(epsilon: f64) -> Result<()> {
    if !(epsilon > 0.0 && (epsilon as f32).is_normal()) {
        return Err(Error::Invalid(format!("an epsilon must be above 0, got {epsilon:e}")));
    }
    Ok(())
}

pub(crate) fn check_pieces(pieces: usize) -> Result<()> {
    match pieces {
        1..=MAX_PIECES => Ok(()),
        _ => Err(Error::Invalid(format!("maxout takes 1 to {MAX_PIECES} pieces, got {pieces}"))),
    }
}

/// The size of an affine layer with the input `x`. Fails unless `dy` and the weights fit it.
fn affine_gradient_size(dy: &Tensor, x: &Tensor, w: &Tensor) -> Result<DenseSize> {
    let [n_out, n_in] = axes(w)?;
    let size = dense_size(x, [n_out, 1, n_in])?;
    expect("gradient shape", &x.shape_with_width(n_out)[..], dy.shape())?;
    float_type(&[w, x, dy])?;
    Ok(size)
}

/// The size of a dense layer with the input `x` and weights of this shape. Fails unless they fit.
fn dense_size(x: &Tensor, [n_out, pieces, n_in]: [usize; 3]) -> Result<DenseSize> {
    let size = matrix(x)?;
    expect("width", n_in, size.width)?;
    check_pieces(pieces)?;
    if n_in == 0 || n_out == 0 {
        return Err(Error::Invalid(format!(
            "a dense layer needs inputs and outputs, got {n_in} and {n_out}"
        )));
    }
    Ok(DenseSize { rows: size.rows, n_in, n_out, pieces })
}
