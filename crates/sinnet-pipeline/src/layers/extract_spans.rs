//! The rows of each of some spans.

use sinnet::lower::{Storage, Traced};
use sinnet::{Backprop, Lowering, Mode, Model, Node, Ragged, Result};

use super::Forward;

/// From the rows of all tokens and, for each span, the numbers of its rows, to a sequence of rows
/// for each span.
pub(crate) fn extract_spans() -> Model<(Ragged, Ragged), Ragged> {
    Model::new("extract_spans", forward).with_lowering(lower)
}

fn forward(node: &Node, x: (Ragged, Ragged), _: Mode) -> Forward<(Ragged, Ragged), Ragged> {
    let ops = node.ops();
    let (tokens, spans) = x;
    let y = spans.with_data(ops.gather_add(tokens.data(), spans.data())?)?;
    let backprop = move |dy: Ragged| {
        let mut d_tokens = ops.zeros_like(tokens.data())?;
        ops.scatter_add(&mut d_tokens, spans.data(), dy.data())?;
        Ok((tokens.with_data(d_tokens)?, spans.with_data(ops.zeros_like(spans.data())?)?))
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, _: &Node, x: Traced) -> Result<Traced> {
    let [tokens, spans] = x.items()?;
    let (token_rows, _) = tokens.stored_as(Storage::Ragged)?;
    Ok(spans.with_rows(lowering.graph.take_rows(token_rows, spans.rows()?)))
}
