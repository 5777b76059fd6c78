use sinnet_ops::Activation;

use super::Forward;
use super::activation::activate;
use crate::initializers::constant_init;
use crate::layers::Kind;
use crate::{Backprop, Error, Mode, Model, Node, Tensor};

/// `1 / (1 + Σ W (a - b)²)` for each pair of rows: two of `(rows, nI)` to `(rows)`. `W` is `(nI)`,
/// and all ones at first.
pub fn cauchy_similarity(width: impl Into<Option<usize>>) -> Model<(Tensor, Tensor), Tensor> {
    Model::new("cauchy_similarity", forward)
        .of_kind(Kind::Cauchy)
        .with_init(|node, x, _| node.infer_dim("nI", x).and_then(|()| node.allocate_params()))
        .with_dim("nI", width)
        .with_dim("nO", 1)
        .with_param("W", &["nI"], constant_init(1.0))
}

fn forward(node: &Node, (a, b): (Tensor, Tensor), mode: Mode) -> Forward<(Tensor, Tensor), Tensor> {
    if a.shape() != b.shape() || a.shape().len() != 2 {
        return Err(Error::mismatch(
            "two matrices of one shape",
            format!("{:?} and {:?}", a.shape(), b.shape()),
        ));
    }
    let node = node.clone();
    let ops = node.ops();
    let w = mode.keep(node.get_param("W")?)?;
    let (w, difference) = (w.reshape([1, w.len()])?, ops.subtract(&a, &b)?);
    let squares = ops.multiply(&difference, &difference)?;
    let total = ops.affine(&squares, &w, &ops.full([1], w.dtype(), 1.0)?)?;
    let (y, backprop) = activate(ops.clone(), Activation::Reciprocal, total)?;
    let backprop = move |dy: Tensor| {
        let gradients =
            ops.backprop_affine(&backprop.call(dy.reshape([dy.len(), 1])?)?, &squares, &w)?;
        node.inc_grad("W", &gradients.weights.reshape([w.len()])?)?;
        let half = ops.multiply(&gradients.input, &difference)?;
        Ok((ops.scale(&half, 2.0)?, ops.scale(&half, -2.0)?))
    };
    Ok((y.reshape([a.rows()])?, Backprop::new(backprop)))
}
