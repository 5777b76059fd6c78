//! Layers that are ONNX models already, or that the caller can turn into one.

use std::sync::Arc;

use sinnet::lower::{Graph as Lowered, Id, Op, Storage, Traced, Type as Lowering};
use sinnet::{Error, Ops, Ragged, Result, Sequences, Value};

use super::{Convert, OPSET, tensors};
use crate::wrapper::{Frozen, keeps_rows, takes_lengths};
use sinnet_onnx::{Dim, Function, Model, Node, Type, ValueInfo};

pub(super) const DOMAIN: &str = "sinnet.spliced";

/// Lowers a layer that is not built in to a call of its model.
pub(super) fn lower(
    graph: &mut Lowered,
    node: &sinnet::Node,
    x: Traced,
    convert: Option<&Convert>,
) -> Result<Traced> {
    let frozen = node
        .maybe_get_attr("onnx")
        .and_then(|attr| attr.downcast_ref().map(|frozen: &Frozen| frozen.model.clone()));
    let model = match (frozen, convert) {
        (None, Some(convert)) => convert(node, &example(graph, &x)?)?,
        (frozen, _) => frozen,
    };
    let model = model.ok_or_else(|| {
        Error::invalid(
            "this layer cannot be exported: it is not built in, or does not compute on numbers",
        )
    })?;
    let mut inputs = Vec::new();
    add_inputs(graph, &model, &x, &mut inputs);
    if inputs.len() != model.required_inputs().len() {
        return Err(Error::mismatch(
            format!("{} tensors for its ONNX model", model.required_inputs().len()),
            inputs.len(),
        ));
    }
    let function = Arc::new(as_function(&model, graph.steps.len())?);
    let output = |(at, info): (usize, &ValueInfo)| {
        let Some(Type::Tensor(data_type, Some(dims))) = &info.value_type else {
            return Err(Error::invalid(format!(
                "its ONNX model declares no shape for the output {:?}",
                info.name
            )));
        };
        let dims: Vec<_> = (0..)
            .zip(dims)
            .map(
                |(axis, dim)| {
                    if let (1.., Dim::Fixed(size)) = (axis, dim) { Some(*size) } else { None }
                },
            )
            .collect();
        Ok(graph.push(
            Op::Foreign(function.clone(), at),
            &inputs[..],
            Lowering::new(tensors::dtype(*data_type)?, dims),
        ))
    };
    let outputs: Vec<_> =
        model.graph.outputs.iter().enumerate().map(output).collect::<Result<_>>()?;
    let mut first = &x;
    while let Traced::Tuple(items) = first
        && let Some(item) = items.first()
    {
        first = item;
    }
    Ok(match (first, &outputs[..]) {
        (&Traced::Padded { lengths, columns, .. }, &[data]) if !takes_lengths(&model, 1) => {
            Traced::Padded { data, lengths, columns }
        }
        (&Traced::Padded { lengths, columns, .. }, &[rows]) if keeps_rows(&model) => {
            graph.pad(rows, lengths, Some(columns))?
        }
        (&Traced::Rows { storage, lengths, .. }, &[rows]) if keeps_rows(&model) => {
            Traced::Rows { storage, rows, lengths }
        }
        (_, &[only]) => Traced::Tensor(only),
        _ => Traced::Tuple(outputs.into_iter().map(Traced::Tensor).collect()),
    })
}

/// Appends the inputs of `model` that `x` stands for, as a frozen layer feeds them.
fn add_inputs(graph: &mut Lowered, model: &Model, x: &Traced, inputs: &mut Vec<Id>) {
    let wants_lengths = takes_lengths(model, inputs.len() + 1);
    match *x {
        Traced::Tensor(id) if takes_lengths(model, inputs.len()) => {
            inputs.push(graph.push(Op::AsLengths, [id], Lowering::lengths()))
        }
        Traced::Padded { data, lengths, columns } if takes_columns(model) => {
            inputs.extend([data, lengths, columns])
        }
        Traced::Rows { rows, lengths, .. } if wants_lengths => inputs.extend([rows, lengths]),
        Traced::Padded { data, lengths, columns } if wants_lengths => {
            inputs.extend([graph.unpad(data, lengths, columns), lengths])
        }
        Traced::Tensor(id) | Traced::Rows { rows: id, .. } | Traced::Padded { data: id, .. } => {
            inputs.push(id)
        }
        Traced::Tuple(ref items) => {
            items.iter().for_each(|item| add_inputs(graph, model, item, inputs))
        }
    }
}

/// Whether a model takes a padded batch with each sequence's length and column, as a wrapped RNN's does.
fn takes_columns(model: &Model) -> bool {
    model.required_inputs().last().is_some_and(|input| input.name == "sinnet_padded_columns")
}

/// The optimizer then inlines it, and gives its values names of their own.
fn as_function(model: &Model, number: usize) -> Result<Function> {
    let model = model.flattened()?;
    if model.opset() != OPSET {
        return Err(Error::mismatch(
            format!("an ONNX model of opset {OPSET}"),
            format!("opset {}", model.opset()),
        ));
    }
    if let Some(node) = model
        .graph
        .family()
        .into_iter()
        .flat_map(|graph| &graph.nodes)
        .find(|node| node.standard_op().is_empty())
    {
        return Err(Error::invalid(format!(
            "the {node} of its ONNX model is no standard operator"
        )));
    }
    let (inputs, mut body) = (model.required_inputs().into_iter().cloned().collect(), model.graph);
    body.nodes.splice(..0, body.initializers.drain(..).map(Node::holding));
    body.inputs = inputs;
    let mut function = Function::default();
    function.name = format!("Layer{number}");
    function.domain = DOMAIN.into();
    function.body = body;
    function.opsets = vec![sinnet_onnx::Opset::new("", OPSET)];
    Ok(function)
}

/// Zeros of the kind that `x` is. No open axis has the size 1, or that of another.
fn example(graph: &Lowered, x: &Traced) -> Result<Value> {
    const ROWS: usize = 5;
    let (ops, lengths) = (Ops::cpu(), [3, ROWS - 3]);
    let zeros = |id| {
        let Lowering { dtype, dims } = graph.type_of(id);
        ops.zeros(
            (0..).zip(dims).map(|(axis, size)| size.unwrap_or(ROWS + axis)).collect::<Vec<_>>(),
            *dtype,
        )
    };
    Ok(match *x {
        Traced::Tensor(id) => zeros(id)?.into(),
        Traced::Rows { storage: Storage::List, rows, .. } => {
            Sequences::new(zeros(rows)?, &lengths)?.into()
        }
        Traced::Rows { rows, .. } => Ragged::new(zeros(rows)?, lengths)?.into(),
        Traced::Padded { data, .. } => {
            let rows = ops.zeros(
                [ROWS, graph.type_of(data).width().unwrap_or(1)],
                graph.type_of(data).dtype,
            )?;
            ops.to_padded(&Ragged::new(rows, lengths)?)?.into()
        }
        Traced::Tuple(ref items) => {
            Value::Tuple(items.iter().map(|item| example(graph, item)).collect::<Result<_>>()?)
        }
    })
}
