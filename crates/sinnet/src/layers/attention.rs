use super::{Forward, noop, sample_for};
use crate::initializers::uniform_init;
use crate::layers::Kind;
use crate::{Backprop, Mode, Model, Node, Ragged, Result, Tensor, Value};

/// Weighs each row by the softmax, over its sequence, of its product with a learnt query `Q` `(nO)`.
/// Follow it with [`reduce_sum`](super::reduce_sum).
pub fn parametric_attention(width: impl Into<Option<usize>>) -> Model<Ragged, Ragged> {
    Model::new("para-attn", forward)
        .of_kind(Kind::Attention)
        .with_init(init)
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
    let rows = x.map(|x| x.rows().cloned().map(Value::Tensor)).transpose()?;
    node.children()
        .iter()
        .try_for_each(|child| child.initialize(rows.as_ref(), sample_for(child, rows.as_ref())))
}

fn forward(node: &Node, x: Ragged, mode: Mode) -> Forward<Ragged, Ragged> {
    let node = node.clone();
    let ops = node.ops();
    let x = x.with_data(mode.keep(x.data().clone())?)?;
    let query = mode.keep(node.get_param("Q")?)?;
    // By position and not by ref, since `clone` drops refs.
    let (keys, backprop_keys) = match node.children().first() {
        Some(child) => child.typed::<Tensor, Tensor>().call(x.data(), mode)?,
        None => (x.data().clone(), Backprop::new(Ok)),
    };
    let keys = mode.keep(keys)?;
    let query = query.reshape([1, query.len()])?;
    let scores = ops.affine(&keys, &query, &ops.zeros([1], query.dtype())?)?;
    let weights = ops.softmax_sequences(&x.with_data(scores.clone())?)?;
    let y = x.with_data(ops.scale_rows(x.data(), weights.data())?)?;
    let backprop = move |dy: Ragged| {
        let d_weights = ops.row_dots(x.data(), dy.data())?;
        let d_scores = ops.backprop_softmax_sequences(&d_weights, &scores, &weights)?;
        let gradients = ops.backprop_affine(d_scores.data(), &keys, &query)?;
        node.inc_grad("Q", &gradients.weights.reshape([query.len()])?)?;
        let direct = ops.scale_rows(dy.data(), weights.data())?;
        Ok(x.with_data(ops.add(&direct, &backprop_keys.call(gradients.input)?)?)?)
    };
    Ok((y, Backprop::new(backprop)))
}
