//! A learnt similarity of two vectors.

use sinnet_ops::Activation;

use super::Forward;
use super::activation::activate;
use crate::config::checked::size;
use crate::config::{Registry, Signature};
use crate::initializers::constant_init;
use crate::lower::{Op, Traced, Type};
use crate::{Backprop, DType, Error, Lowering, Mode, Model, Node, Result, Tensor, Value};

/// `1 / (1 + Σ W (a - b)²)` for each pair of rows: two of `(rows, nI)` to `(rows)`. `W` is `(nI)`,
/// and all ones at first.
pub fn cauchy_similarity(width: impl Into<Option<usize>>) -> Model<(Tensor, Tensor), Tensor> {
    Model::new("cauchy_similarity", forward)
        .with_init(init)
        .with_lowering(lower)
        .with_dim("nI", width)
        .with_dim("nO", 1)
        .with_param("W", &["nI"], constant_init(1.0))
}

fn init(node: &Node, x: Option<&Value>, _: Option<&Value>) -> Result<()> {
    node.infer_dim("nI", x)?;
    node.allocate_params()
}

fn forward(node: &Node, (a, b): (Tensor, Tensor), mode: Mode) -> Forward<(Tensor, Tensor), Tensor> {
    if a.shape() != b.shape() || a.shape().len() != 2 {
        let shapes = format!("{:?} and {:?}", a.shape(), b.shape());
        return Err(Error::mismatch("two matrices of one shape", shapes));
    }
    let node = node.clone();
    let ops = node.ops();
    let w = mode.keep(node.get_param("W")?)?;
    let difference = ops.subtract(&a, &b)?;
    let squares = ops.multiply(&difference, &difference)?;
    // The denominator is an affine layer with one output and a bias of 1.
    let w = w.reshape([1, w.len()])?;
    let denominator = ops.affine(&squares, &w, &ops.full([1], w.dtype(), 1.0)?)?;
    let (y, backprop_reciprocal) = activate(ops.clone(), Activation::Reciprocal, denominator)?;

    let backprop = move |dy: Tensor| {
        let d_denominator = backprop_reciprocal.call(dy.reshape([dy.len(), 1])?)?;
        let gradients = ops.backprop_affine(&d_denominator, &squares, &w)?;
        node.inc_grad("W", &gradients.weights.reshape([w.len()])?)?;
        let half_da = ops.multiply(&gradients.input, &difference)?;
        Ok((ops.scale(&half_da, 2.0)?, ops.scale(&half_da, -2.0)?))
    };
    Ok((y.reshape([a.rows()])?, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let [a, b] = x.items()?;
    let w = lowering.param(node, "W")?;
    let graph = &mut *lowering.graph;
    graph.matrix_width(a.tensor()?)?;
    let difference = graph.subtract(a.tensor()?, b.tensor()?)?;
    let squares = graph.multiply(difference, difference)?;
    let denominator = graph.dot(squares, &w, 1.0)?;
    let column = graph.activate(Activation::Reciprocal, denominator)?;
    let vector = Type::new(DType::F32, [graph.type_of(column).dims[0]]);
    Ok(Traced::Tensor(graph.push(Op::ReshapeRows, [column], vector)))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("CauchySimilarity.v1", Signature::new().nullable(&["nI"]), |args| {
        Ok(cauchy_similarity(size(args, "nI")?))
    });
}
