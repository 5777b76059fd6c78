//! Adding steps on tensors to a graph, with their types checked.

use sinnet_ops::Activation;
use sinnet_ops::backend::LAYER_NORM_EPSILON;

use super::{Graph, Id, Op, Type};
use crate::index::{Index, selected_dims};
use crate::{DType, Error, Ops, Result, Tensor};

/// Steps on tensors. Each takes the steps that make its inputs, and returns the step that it added.
/// Weights and arithmetic are `f32`.
impl Graph {
    /// `x Wᵀ + b`, for `weights` `(nO, nI)` and a `bias` `(nO)`: `(..., nI)` to `(..., nO)`.
    pub fn affine(&mut self, x: Id, weights: &Tensor, bias: &Tensor) -> Result<Id> {
        let n_out = bias.len();
        let n_in = weights.width();
        expect_shape(weights, &[n_out, n_in])?;
        self.maxout(x, weights.reshape([n_out, 1, n_in])?, bias.reshape([n_out, 1])?)
    }

    /// The largest of `nP` affine functions, for `weights` `(nO, nP, nI)` and a `bias` `(nO, nP)`.
    pub fn maxout(&mut self, x: Id, weights: Tensor, bias: Tensor) -> Result<Id> {
        let n_out = bias.rows();
        let pieces = bias.width();
        expect_shape(&weights, &[n_out, pieces, self.float_width(x)?])?;
        expect_shape(&bias, &[n_out, pieces])?;
        let output = self.type_of(x).with_width(n_out);
        Ok(self.push(Op::Matmul { weights, bias }, [x], output))
    }

    /// The dot product of each row with `vector`, plus `bias`: `(..., nI)` to `(..., 1)`.
    pub fn dot(&mut self, x: Id, vector: &Tensor, bias: f32) -> Result<Id> {
        let weights = vector.reshape([1, vector.len()])?;
        self.affine(x, &weights, &Tensor::new([1], vec![bias])?)
    }

    /// Applies `function` to each value.
    pub fn activate(&mut self, function: Activation, x: Id) -> Result<Id> {
        let dtype = self.type_of(x).dtype;
        if dtype != DType::F32 {
            return Err(Error::mismatch(DType::F32, dtype));
        }
        Ok(self.push_same_type(Op::Activate(function), &[x]))
    }

    /// Normalizes each row, as [`Ops::layer_norm`] does. `gain` and `bias` are `(width)`.
    pub fn layer_norm(&mut self, x: Id, gain: Tensor, bias: Tensor) -> Result<Id> {
        self.layer_norm_with_epsilon(x, gain, bias, LAYER_NORM_EPSILON)
    }

    /// The same as [`Ops::layer_norm_with_epsilon`].
    pub fn layer_norm_with_epsilon(
        &mut self,
        x: Id,
        gain: Tensor,
        bias: Tensor,
        epsilon: f64,
    ) -> Result<Id> {
        // The operation itself knows which epsilons it takes, so it is asked with no rows.
        let one = Tensor::new([1], vec![1.0f32])?;
        let no_rows = Tensor::new([0, 1], Vec::<f32>::new())?;
        Ops::cpu().layer_norm_with_epsilon(&no_rows, &one, &one, epsilon)?;
        let width = self.float_width(x)?;
        expect_shape(&gain, &[width])?;
        expect_shape(&bias, &[width])?;
        Ok(self.push_same_type(Op::LayerNorm { gain, bias, epsilon }, &[x]))
    }

    /// The softmax of each row of `x / temperature`.
    pub fn softmax(&mut self, x: Id, temperature: f64) -> Result<Id> {
        // The operation itself knows which temperatures it takes, so it is asked with no rows.
        let no_rows = Tensor::new([0, 1], Vec::<f32>::new())?;
        Ops::cpu().softmax(&no_rows, temperature)?;
        self.float_width(x)?;
        Ok(self.push_same_type(Op::Softmax { temperature }, &[x]))
    }

    /// Adds `bias` `(width)` to each row.
    pub fn add_bias(&mut self, x: Id, bias: Tensor) -> Result<Id> {
        expect_shape(&bias, &[self.float_width(x)?])?;
        Ok(self.push_same_type(Op::AddBias(bias), &[x]))
    }

    /// `a + b`, for two tensors of one shape.
    pub fn add(&mut self, a: Id, b: Id) -> Result<Id> {
        self.elementwise(Op::Add, a, b)
    }

    /// `a - b`, for two tensors of one shape.
    pub fn subtract(&mut self, a: Id, b: Id) -> Result<Id> {
        self.elementwise(Op::Subtract, a, b)
    }

    /// `a * b`, value by value, for two tensors of one shape.
    pub fn multiply(&mut self, a: Id, b: Id) -> Result<Id> {
        self.elementwise(Op::Multiply, a, b)
    }

    fn elementwise(&mut self, op: Op, a: Id, b: Id) -> Result<Id> {
        let left = self.type_of(a);
        let right = self.type_of(b);
        if left != right || left.dtype != DType::F32 {
            return Err(Error::mismatch(format!("float32 like {left:?}"), format!("{right:?}")));
        }
        Ok(self.push_same_type(op, &[a, b]))
    }

    /// Joins one or more tensors along their last axis.
    pub fn concat(&mut self, parts: &[Id]) -> Result<Id> {
        let Some(&first) = parts.first() else {
            return Err(Error::invalid("there are no tensors to join"));
        };
        let first = self.type_of(first);
        let mut total_width = 0;
        for &part in parts {
            let part = self.type_of(part);
            match part.width() {
                Some(width) if first.dims.len() > 1 && first.with_width(width) == *part => {
                    total_width += width;
                }
                _ => {
                    let expected = format!("rows like {first:?}");
                    return Err(Error::mismatch(expected, format!("{part:?}")));
                }
            }
        }
        let output = first.with_width(total_width);
        Ok(self.push(Op::Concat, parts, output))
    }

    /// `x[index]`, as in numpy.
    pub fn select(&mut self, x: Id, index: Vec<Index>) -> Result<Id> {
        let input = self.type_of(x);
        let output = Type::new(input.dtype, selected_dims(&input.dims, &index)?);
        Ok(self.push(Op::Select(index), [x], output))
    }

    /// The rows of `x` whose numbers are in the vector `rows`.
    pub fn take_rows(&mut self, x: Id, rows: Id) -> Id {
        let output = self.type_of(x).with_any_rows();
        self.push(Op::TakeRows, [x, rows], output)
    }

    /// Integers `(n)` or `(n, 1)`, as `(n)`.
    pub fn id_vector(&mut self, x: Id) -> Result<Id> {
        match *self.integer_dims(x)? {
            [_] => Ok(x),
            [rows, Some(1)] => {
                let output = Type::new(self.type_of(x).dtype, [rows]);
                Ok(self.push(Op::ReshapeRows, [x], output))
            }
            ref dims => Err(Error::mismatch("one id in each row", format!("{dims:?}"))),
        }
    }

    /// `(..., width)` as a matrix `(rows, width)`.
    pub fn join_leading(&mut self, x: Id) -> Result<Id> {
        let input = self.type_of(x);
        let Some(width) = input.width() else {
            return Err(Error::invalid("the last axis has no fixed size"));
        };
        let output = Type::new(input.dtype, [None, Some(width)]);
        Ok(self.push(Op::JoinLeading, [x], output))
    }

    /// Gives `matrix` the leading axes of `like`, which undoes [`join_leading`](Self::join_leading).
    pub fn restore_leading(&mut self, matrix: Id, like: Id) -> Result<Id> {
        let Type { dtype, dims } = self.type_of(matrix);
        let [_, Some(width)] = dims[..] else {
            return Err(Error::mismatch("a matrix from its layer", format!("{dims:?}")));
        };
        let output = Type::new(*dtype, self.type_of(like).with_width(width).dims);
        Ok(self.push(Op::RestoreLeading, [matrix, like], output))
    }
}

/// Checks of a step's type.
impl Graph {
    /// The width of `x`, which must be `f32` with two or more axes.
    pub fn float_width(&self, x: Id) -> Result<usize> {
        let found = self.type_of(x);
        match found.width() {
            Some(width) if found.dtype == DType::F32 && found.dims.len() >= 2 => Ok(width),
            _ => Err(Error::mismatch("rows of float32 with a fixed width", format!("{found:?}"))),
        }
    }

    /// The width of `x`, which must be `f32` with exactly two axes.
    pub fn matrix_width(&self, x: Id) -> Result<usize> {
        let found = self.type_of(x);
        if found.dims.len() > 2 {
            return Err(Error::mismatch("a matrix", format!("{found:?}")));
        }
        self.float_width(x)
    }

    /// The sizes of `x`, which must be integers with one or more axes.
    pub fn integer_dims(&self, x: Id) -> Result<&[Option<usize>]> {
        let found = self.type_of(x);
        if found.dtype.is_float() || found.dims.is_empty() {
            return Err(Error::mismatch("integers", format!("{found:?}")));
        }
        Ok(&found.dims)
    }
}

/// Fails unless a param has this shape, and is not empty.
pub(crate) fn expect_shape(param: &Tensor, shape: &[usize]) -> Result<()> {
    if param.shape() != shape || param.is_empty() {
        let expected = format!("a param of shape {shape:?}, with values");
        return Err(Error::mismatch(expected, format!("{:?}", param.shape())));
    }
    Ok(())
}
