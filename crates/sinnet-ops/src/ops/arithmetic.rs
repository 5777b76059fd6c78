//! Arithmetic on values and rows, matrix multiplication, and activation functions.

use super::{Ops, axes, float_type, matrix};
use crate::backend::{Binary, Kernel, MatmulSize};
use crate::error::{expect, shape_mismatch};
use crate::{Activation, DType, Result, Tensor};

impl Ops {
    /// `a + b`. The shape of `b` is that of `a`, or of its last axes.
    pub fn add(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.binary(Binary::Add, a, b)
    }

    /// `a - b`. The shape of `b` is that of `a`, or of its last axes.
    pub fn subtract(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.binary(Binary::Subtract, a, b)
    }

    /// `a * b`, value by value. The shape of `b` is that of `a`, or of its last axes.
    pub fn multiply(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.binary(Binary::Multiply, a, b)
    }

    /// `a / b`, value by value. The shape of `b` is that of `a`, or of its last axes.
    pub fn divide(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.binary(Binary::Divide, a, b)
    }

    fn binary(&self, operation: Binary, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        if !a.shape().ends_with(b.shape()) {
            return Err(shape_mismatch("shape", a.shape(), b.shape()));
        }
        self.map(Kernel::Binary(operation), &[a, b])
    }

    /// `total += x`, for equal shapes.
    pub fn accumulate(&self, total: &mut Tensor, x: &Tensor) -> Result<()> {
        expect("shape", total.shape(), x.shape())?;
        float_type(&[total, x])?;
        self.run(Kernel::Accumulate, &[x], &mut [total])
    }

    /// `x * factor`.
    pub fn scale(&self, x: &Tensor, factor: f64) -> Result<Tensor> {
        self.map(Kernel::Scale(factor), &[x])
    }

    /// Multiplies each row of `(..., width)` by its own factor. `factors` is `(...)` or `(..., 1)`.
    pub fn scale_rows(&self, x: &Tensor, factors: &Tensor) -> Result<Tensor> {
        let size = matrix(x)?;
        let column_shape = x.shape_with_width(1);
        let leading_axes = &column_shape[..column_shape.len() - 1];
        if factors.shape() != column_shape && factors.shape() != leading_axes {
            return Err(shape_mismatch("factors of shape", &column_shape, factors.shape()));
        }
        self.map(Kernel::ScaleRows(size), &[x, factors])
    }

    /// The dot product of each pair of rows: two of `(..., width)` to `(..., 1)`.
    pub fn row_dots(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        expect("shape", a.shape(), b.shape())?;
        let size = matrix(a)?;
        let dtype = float_type(&[a, b])?;
        if size.width == 0 {
            return self.zeros(a.shape_with_width(1), dtype);
        }
        self.compute(Kernel::RowDots(size), &[a, b], a.shape_with_width(1), dtype)
    }

    /// The sum of the rows: `(..., width)` to `(width)`.
    pub fn sum_rows(&self, x: &Tensor) -> Result<Tensor> {
        let size = matrix(x)?;
        let dtype = float_type(&[x])?;
        if x.is_empty() {
            return self.zeros([size.width], dtype);
        }
        self.compute(Kernel::SumRows(size), &[x], [size.width], dtype)
    }

    /// The sum of the squares of all values. It is finite only if they all are.
    pub fn sum_squares(&self, x: &Tensor) -> Result<f64> {
        float_type(&[x])?;
        if x.is_empty() {
            return Ok(0.0);
        }
        let sum = self.compute(Kernel::SumSquares, &[x], [], DType::F64)?;
        Ok(sum.to_vec()?[0])
    }

    /// The matrix product `a b`: `(m, k)` and `(k, n)` to `(m, n)`, after any transposing.
    pub fn gemm(
        &self,
        a: &Tensor,
        b: &Tensor,
        transpose_a: bool,
        transpose_b: bool,
    ) -> Result<Tensor> {
        let [m, k] = transposed_shape(a, transpose_a)?;
        let [b_rows, n] = transposed_shape(b, transpose_b)?;
        expect("inner size", k, b_rows)?;
        let dtype = float_type(&[a, b])?;
        if k == 0 {
            return self.zeros([m, n], dtype);
        }
        let size = MatmulSize { m, n, k, transpose_a, transpose_b };
        self.compute(Kernel::Gemm(size), &[a, b], [m, n], dtype)
    }

    /// Applies `activation` to each value.
    pub fn activate(&self, activation: Activation, x: &Tensor) -> Result<Tensor> {
        self.map(Kernel::Activate(activation), &[x])
    }

    /// The gradient of [`activate`](Self::activate) at its input `x`.
    pub fn backprop_activate(
        &self,
        activation: Activation,
        dy: &Tensor,
        x: &Tensor,
    ) -> Result<Tensor> {
        expect("gradient shape", x.shape(), dy.shape())?;
        self.map(Kernel::ActivateBackward(activation), &[dy, x])
    }

    /// The derivative of the sigmoid, given its output: `y (1 - y)`.
    pub fn dsigmoid(&self, y: &Tensor) -> Result<Tensor> {
        self.multiply(y, &self.one_minus(y)?)
    }

    /// The derivative of the hyperbolic tangent, given its output: `1 - y²`.
    pub fn dtanh(&self, y: &Tensor) -> Result<Tensor> {
        self.one_minus(&self.multiply(y, y)?)
    }

    /// `1 - x`.
    pub(super) fn one_minus(&self, x: &Tensor) -> Result<Tensor> {
        self.activate(Activation::linear(-1.0, 1.0), x)
    }
}

/// The shape of `matrix`, or of its transpose if `transpose` is set.
fn transposed_shape(matrix: &Tensor, transpose: bool) -> Result<[usize; 2]> {
    let [rows, columns] = axes(matrix)?;
    Ok(if transpose { [columns, rows] } else { [rows, columns] })
}
