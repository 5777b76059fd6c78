//! Lowering a model for inputs like an example.

use sinnet::lower::{Graph, Id, Op, Storage, Traced, Type};
use sinnet::{Node, Result, Value};

use super::batches::{Batch, row_tensors};
use super::splice::{self, Convert};

/// A model's lowered graph, with the steps that are its outputs.
pub(super) struct TracedModel {
    pub(super) graph: Graph,
    pub(super) outputs: Vec<Output>,
}

pub(super) struct Output {
    pub(super) id: Id,
    /// Whether it is the joined rows of a batch of sequences.
    pub(super) is_sequences: bool,
}

/// Which axes of an input array may have another size than the example's.
#[derive(Clone, Copy, PartialEq)]
enum OpenAxes {
    First,
    AllButLast,
}

/// Lowers `model`, with as many axes left open as its layers allow.
pub(super) fn trace(model: &Node, x: &Value, convert: Option<&Convert>) -> Result<TracedModel> {
    let has_middle_axes = row_tensors(x)?.iter().any(|tensor| tensor.shape().len() > 2);
    // Some layers need the middle axes to be fixed. Any other error comes again in the second attempt.
    if has_middle_axes && let Ok(traced) = trace_with(model, x, OpenAxes::AllButLast, convert) {
        return Ok(traced);
    }
    trace_with(model, x, OpenAxes::First, convert)
}

fn trace_with(
    model: &Node,
    x: &Value,
    open_axes: OpenAxes,
    convert: Option<&Convert>,
) -> Result<TracedModel> {
    let mut graph = Graph::default();
    let input = push_inputs(&mut graph, x, open_axes)?;
    let output =
        model.lower(&mut graph, input, &|graph, node, x| splice::lower(graph, node, x, convert))?;
    let mut outputs = Vec::new();
    list_outputs(&mut graph, &output, &mut outputs);
    Ok(TracedModel { graph, outputs })
}

/// Adds an input step for each tensor of `x`, and one for the lengths after each batch of sequences.
fn push_inputs(graph: &mut Graph, x: &Value, open_axes: OpenAxes) -> Result<Traced> {
    if let Value::Tuple(items) = x {
        let mut traced_items = Vec::new();
        for item in items {
            traced_items.push(push_inputs(graph, item, open_axes)?);
        }
        return Ok(Traced::Tuple(traced_items));
    }

    let batch = Batch::of(x)?;
    let mut input_type = Type::of(&batch.rows);
    if batch.lengths.is_none() {
        if open_axes == OpenAxes::AllButLast {
            let last_axis = input_type.dims.len() - 1;
            input_type.dims[..last_axis].fill(None);
        }
        return Ok(Traced::Tensor(graph.push(Op::Input, [], input_type)));
    }

    let rows = graph.push(Op::Input, [], input_type);
    let lengths = graph.push(Op::Input, [], Type::lengths());
    // This step is how the writer tells that an input holds lengths.
    let lengths = graph.push(Op::AsLengths, [lengths], Type::lengths());
    match x {
        Value::Padded(_) => graph.pad(rows, lengths, None),
        Value::Ragged(_) => Ok(Traced::Rows { storage: Storage::Ragged, rows, lengths }),
        _ => Ok(Traced::Rows { storage: Storage::List, rows, lengths }),
    }
}

/// Appends the tensors of `value`. A file gives sequences of every kind as their joined rows.
fn list_outputs(graph: &mut Graph, value: &Traced, outputs: &mut Vec<Output>) {
    match *value {
        Traced::Tensor(id) => outputs.push(Output { id, is_sequences: false }),
        Traced::Rows { rows, .. } => outputs.push(Output { id: rows, is_sequences: true }),
        Traced::Padded { data, lengths, columns } => {
            outputs.push(Output { id: graph.unpad(data, lengths, columns), is_sequences: true });
        }
        Traced::Tuple(ref items) => {
            for item in items {
                list_outputs(graph, item, outputs);
            }
        }
    }
}
