//! Attention with a learnt query, which weighs the rows of each sequence.

use super::children::sample_for;
use super::{Forward, noop};
use crate::config::checked::size;
use crate::config::{Registry, Signature};
use crate::initializers::uniform_init;
use crate::lower::{Op, Storage, Traced};
use crate::{Backprop, Lowering, Mode, Model, Node, Ragged, Result, Tensor, Value};

/// Weighs each row by the softmax, over its sequence, of its dot product with a learnt query `Q`
/// `(nO)`. Follow it with [`reduce_sum`](super::reduce_sum).
pub fn parametric_attention(width: impl Into<Option<usize>>) -> Model<Ragged, Ragged> {
    Model::new("para-attn", forward)
        .with_init(init)
        .with_lowering(lower)
        .with_dim("nO", width)
        .with_param("Q", &["nO"], uniform_init(-0.1, 0.1))
}

/// Like [`parametric_attention`], but the query meets the rows after `key_transform`, which must
/// keep their width.
pub fn parametric_attention_v2(
    width: impl Into<Option<usize>>,
    key_transform: impl Into<Option<Model<Tensor, Tensor>>>,
) -> Result<Model<Ragged, Ragged>> {
    let key_transform = key_transform.into().unwrap_or_else(noop);
    let model = parametric_attention(width).with_child(&key_transform)?;
    model.set_ref("key_transform", Some(&key_transform))?;
    Ok(model)
}

fn init(node: &Node, x: Option<&Value>, _: Option<&Value>) -> Result<()> {
    node.infer_dim("nO", x)?;
    node.allocate_params()?;
    let rows = match x {
        Some(x) => Some(Value::Tensor(x.rows()?.clone())),
        None => None,
    };
    for key_transform in node.children() {
        key_transform.initialize(rows.as_ref(), sample_for(&key_transform, rows.as_ref()))?;
    }
    Ok(())
}

fn forward(node: &Node, x: Ragged, mode: Mode) -> Forward<Ragged, Ragged> {
    let node = node.clone();
    let ops = node.ops();
    let x = x.with_data(mode.keep(x.data().clone())?)?;
    let query = mode.keep(node.get_param("Q")?)?;
    // By position and not by ref, since `clone` drops refs.
    let (keys, backprop_keys) = match node.children().first() {
        Some(key_transform) => key_transform.typed::<Tensor, Tensor>().call(x.data(), mode)?,
        None => (x.data().clone(), Backprop::new(Ok)),
    };
    let keys = mode.keep(keys)?;

    // The dot products are an affine layer with one output and no bias.
    let query = query.reshape([1, query.len()])?;
    let scores = ops.affine(&keys, &query, &ops.zeros([1], query.dtype())?)?;
    let weights = ops.softmax_sequences(&x.with_data(scores.clone())?)?;
    let y = x.with_data(ops.scale_rows(x.data(), weights.data())?)?;

    let backprop = move |dy: Ragged| {
        let d_weights = ops.row_dots(x.data(), dy.data())?;
        let d_scores = ops.backprop_softmax_sequences(&d_weights, &scores, &weights)?;
        let gradients = ops.backprop_affine(d_scores.data(), &keys, &query)?;
        node.inc_grad("Q", &gradients.weights.reshape([query.len()])?)?;
        // A row affects the output as a value, and through its weight as a key.
        let dx_as_value = ops.scale_rows(dy.data(), weights.data())?;
        let dx_as_key = backprop_keys.call(gradients.input)?;
        Ok(x.with_data(ops.add(&dx_as_value, &dx_as_key)?)?)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let (rows, lengths) = x.stored_as(Storage::Ragged)?;
    lowering.graph.matrix_width(rows)?;
    let keys = if node.children().is_empty() { rows } else { lowering.only_child(node, rows)? };
    let query = lowering.param(node, "Q")?;
    let scores = lowering.graph.dot(keys, &query, 0.0)?;
    let weights = lowering.graph.push_same_type(Op::SoftmaxSequences, &[scores, lengths]);
    let y = lowering.graph.push_same_type(Op::ScaleRows, &[rows, weights]);
    Ok(x.with_rows(y))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = Signature::new().nullable(&["nO"]);
    registry.register_layer("ParametricAttention.v1", signature, |args| {
        Ok(parametric_attention(size(args, "nO")?))
    });
    let signature = Signature::new().nullable(&["key_transform", "nO"]);
    registry.register_layer("ParametricAttention.v2", signature, |args| {
        let width = size(args, "nO")?;
        let key_transform: Option<Model<Tensor, Tensor>> = args.get("key_transform")?;
        parametric_attention_v2(width, key_transform)
    });
}
