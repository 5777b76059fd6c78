//! Reading sequences both ways with any two layers.

use super::chain::copy_without_refs;
use super::concatenate::{self, lower_side_by_side};
use super::parallel::init_children;
use crate::config::Registry;
use crate::config::checked::required;
use crate::layers::Forward;
use crate::layers::children::call_child;
use crate::layers::form::Form;
use crate::lower::{Graph, Op, Storage, Traced, Type};
use crate::model::version::{CORRECTED, VERSION, is_corrected};
use crate::{Backprop, Data, Lowering, Mode, Model, Node, Ops, Padded, Ragged, Result, Value};

/// The outputs of two layers side by side: `first` reads each sequence forwards, and `second`
/// backwards. Without `second`, a copy of `first` serves.
///
/// Weights that were saved by Thinc's layer, in which both read forwards, go on doing that.
pub fn bidirectional(
    first: Model<Padded, Padded>,
    second: impl Into<Option<Model<Padded, Padded>>>,
) -> Result<Model<Padded, Padded>> {
    Ok(bidirectional_v1(first, second.into())?.with_dim(VERSION, CORRECTED))
}

/// Thinc's form, in which both layers read forwards.
fn bidirectional_v1(
    first: Model<Padded, Padded>,
    second: Option<Model<Padded, Padded>>,
) -> Result<Model<Padded, Padded>> {
    let second = match second {
        Some(second) => second,
        None => copy_without_refs(&first)?,
    };
    let model =
        Model::new(format!("bi{}", first.name()), forward).with_lowering(lower).with_init(init);
    Ok(model.into_combinator("bidirectional", vec![first.into(), second.into()]).typed())
}

fn init(node: &Node, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
    // Each direction gives half of the output.
    let half = |y: &Value| y.with_rows(node.ops().slice_columns(y.rows()?, 0..y.width()? / 2)?);
    init_children(node, x, y.map(half).transpose()?.as_ref())
}

fn forward(node: &Node, x: Value, mode: Mode) -> Forward<Value, Value> {
    if !is_corrected(node) {
        return concatenate::forward(node, x, mode);
    }
    let ops = node.ops();
    let reversed_x = reverse(&x, &ops)?;
    let (forwards, backprop_first) = call_child(0, &node.child(0)?, x, mode)?;
    let (reversed_y, backprop_second) = call_child(1, &node.child(1)?, reversed_x, mode)?;
    let backwards = reverse(&reversed_y, &ops)?;
    let is_alike = forwards.layout().expect_sequences("an output that is", &backwards);
    is_alike.map_err(|error| error.in_child(1))?;

    let y = ops.concat_columns(&[forwards.rows()?, backwards.rows()?])?;
    let first_columns = 0..forwards.rows()?.width();
    let second_columns = first_columns.end..y.width();
    let backprop = move |dy: Value| {
        let d_forwards = dy.with_rows(ops.slice_columns(dy.rows()?, first_columns.clone())?)?;
        let d_backwards = dy.with_rows(ops.slice_columns(dy.rows()?, second_columns.clone())?)?;
        let dx = backprop_first.call(d_forwards)?;
        let d_reversed_x = backprop_second.call(reverse(&d_backwards, &ops)?)?;
        dx.plus_gradient(&reverse(&d_reversed_x, &ops)?, &ops)
    };
    Ok((forwards.with_rows(y)?, Backprop::new(backprop)))
}

/// The same batch with the rows of each sequence in the opposite order. Padding stays at the end.
fn reverse(sequences: &Value, ops: &Ops) -> Result<Value> {
    let ragged = Ragged::from_value(Form::Ragged.convert(sequences, ops)?)?;
    let rows = ops.take_rows(ragged.data(), &reversed_rows(ragged.lengths()))?;
    Form::of(sequences)?.convert(&ragged.with_data(rows)?.into(), ops)
}

/// For each of the joined rows of sequences, the row that takes its place when each is reversed.
pub(crate) fn reversed_rows(lengths: &[usize]) -> Vec<usize> {
    let mut rows = Vec::new();
    for length in lengths {
        let start = rows.len();
        rows.extend((start..start + length).rev());
    }
    rows
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    if !is_corrected(node) {
        return concatenate::lower(lowering, node, x);
    }
    let forwards = lowering.child(0, &node.child(0)?, x.clone())?;
    let reversed_x = lower_reversal(lowering.graph, &x)?;
    let reversed_y = lowering.child(1, &node.child(1)?, reversed_x)?;
    let backwards = lower_reversal(lowering.graph, &reversed_y)?;
    lower_side_by_side(lowering.graph, &[forwards, backwards])
}

/// The steps of [`reverse`].
fn lower_reversal(graph: &mut Graph, sequences: &Traced) -> Result<Traced> {
    let ragged = graph.convert(sequences, Storage::Ragged)?;
    let (rows, lengths) = ragged.stored_as(Storage::Ragged)?;
    let order = graph.push(Op::ReversedRows, [lengths], Type::lengths());
    let reversed = ragged.with_rows(graph.take_rows(rows, order));
    graph.convert_like(&reversed, sequences)
}

pub(super) fn register(registry: &mut Registry) {
    let signature = required(&["l2r"]).nullable(&["r2l"]);
    registry.register_layer("bidirectional.v1", signature.clone(), |args| {
        bidirectional_v1(args.get("l2r")?, args.get("r2l")?)
    });
    registry.register_layer("bidirectional.v2", signature, |args| {
        bidirectional(args.get("l2r")?, args.get::<Option<_>>("r2l")?)
    });
}
