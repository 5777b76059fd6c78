//! The ids of some attributes of each token.

use sinnet::layers::Index;
use sinnet::lower::Traced;
use sinnet::{Attr, Backprop, Lowering, Mode, Model, Node, Result, Sequences, Tensor};

use super::Forward;
use super::input::{Input, TracedInput, bind, binding, required};

pub(crate) const EXTRACT_FEATURES: &str = "extract_features";

/// For each text, `(tokens, attributes)`. The attr `columns` has the attributes' names or ids.
pub(crate) fn extract_features(columns: Vec<Attr>) -> Model<Input, Sequences> {
    Model::new(EXTRACT_FEATURES, forward)
        .with_lowering(lower)
        .with_attr("columns", Attr::List(columns))
}

/// Says which column of the input's ids has each of the layer's attributes.
pub(crate) fn bind_columns(node: &Node, columns: Vec<usize>) {
    bind(node, columns);
}

fn forward(node: &Node, x: Input, _: Mode) -> Forward<Input, Sequences> {
    let columns: Vec<usize> = binding(node)?;
    let ids = required(&x.ids, "ids")?;
    let all: &[u64] = ids.data().as_slice()?;
    let rows = all.chunks(ids.data().width());
    let selected = rows.flat_map(|row| columns.iter().map(|&column| row[column])).collect();
    let y = Tensor::new([ids.data().rows(), columns.len()], selected)?;
    Ok((Sequences::new(y, ids.lengths())?, Backprop::new(move |_| x.zero_gradient())))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let columns: Vec<usize> = binding(node)?;
    let ids = TracedInput::of(&x)?.ids;
    let width = lowering.graph.type_of(ids.rows()?).width().unwrap_or(0);
    if columns.iter().copied().eq(0..width) {
        return Ok(ids.clone());
    }
    let columns = Index::List(columns.into_iter().map(|column| column as i64).collect());
    Ok(ids.with_rows(lowering.graph.select(ids.rows()?, vec![Index::from(..), columns])?))
}
