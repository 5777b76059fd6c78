//! Each token's word vector, mapped to the network's width.

use sinnet::initializers::glorot_uniform_init;
use sinnet::layers::Index;
use sinnet::lower::{Op, Storage, Traced, Type};
use sinnet::ops::DropoutMask;
use sinnet::{Backprop, DType, Data, Lowering, Mode, Model, Node, Ragged, Result, Tensor, Value};

use super::input::{Input, TracedInput, bind, binding, required};
use super::{Forward, lower_multiply, multiply};

pub(crate) const STATIC_VECTORS: &str = "static_vectors";

/// Where the word vectors are.
#[derive(Clone, Debug)]
pub(crate) enum VectorSource {
    /// In the rows of `table` that this column of the input's ids names.
    Table { table: Tensor, column: usize },
    /// In the input itself.
    Input,
}

/// `vector Wᵀ` for each token, with `W` `(nO, nM)`. The vectors themselves do not learn.
pub(crate) fn static_vectors(width: usize) -> Model<Input, Ragged> {
    Model::new(STATIC_VECTORS, forward)
        .with_init(init)
        .with_lowering(lower)
        .with_dim("nO", width)
        .with_dim("nM", None)
        .with_param("W", &["nO", "nM"], glorot_uniform_init())
        .with_attr("key_attr", "ORTH")
        .with_attr("dropout_rate", 0.0)
}

pub(crate) fn bind_vectors(node: &Node, source: VectorSource) {
    bind(node, source);
}

fn init(node: &Node, x: Option<&Value>, _: Option<&Value>) -> Result<()> {
    if let Some(x) = x {
        node.set_dim("nM", vectors_of(node, &Input::from_value(x.clone())?)?.width())?;
    }
    node.allocate_params()
}

fn vectors_of(node: &Node, x: &Input) -> Result<Tensor> {
    let VectorSource::Table { table, column } = binding(node)? else {
        return required(&x.vectors, "word vectors");
    };
    let ops = node.ops();
    let rows = ops.slice_columns(required(&x.ids, "ids")?.data(), column..column + 1)?;
    Ok(ops.gather_add(&table, &rows.reshape([rows.len()])?)?)
}

fn forward(node: &Node, x: Input, mode: Mode) -> Forward<Input, Ragged> {
    let ids = required(&x.ids, "ids")?;
    let (y, backprop_weights) = multiply(node, vectors_of(node, &x)?)?;
    let rate = if mode.is_train() { node.get_attr("dropout_rate")? } else { 0.0 };
    let mut mask = None;
    if rate > 0.0 {
        mask = Some(DropoutMask::new(rate, &mut node.random())?.whole_columns());
    }
    let ops = node.ops();
    let drop_columns = move |values: &Tensor| match &mask {
        Some(mask) => ops.dropout(values, mask),
        None => Ok(values.clone()),
    };
    let y = drop_columns(&y)?;
    let backprop = move |dy: Ragged| {
        backprop_weights.call_for_params(drop_columns(dy.data())?)?;
        x.zero_gradient()
    };
    Ok((Ragged::new(y, ids.lengths())?, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let input = TracedInput::of(&x)?;
    let (ids, lengths) = input.ids.stored_as(Storage::List)?;
    let vectors = match binding(node)? {
        VectorSource::Input => input.vectors.tensor()?,
        VectorSource::Table { table, column } => {
            let rows =
                lowering.graph.select(ids, vec![Index::from(..), Index::At(column as i64)])?;
            let output = Type::new(DType::F32, [None, Some(table.width())]);
            lowering.graph.push(Op::Embed(table), [rows], output)
        }
    };
    let rows = lower_multiply(lowering, node, vectors)?;
    Ok(Traced::Rows { storage: Storage::Ragged, rows, lengths })
}
