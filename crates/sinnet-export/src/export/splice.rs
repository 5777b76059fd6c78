//! Layers that are ONNX models already, or that the caller can turn into one.
//!
//! Such a model becomes an ONNX function, and the layer is lowered to a call of it. The optimizer
//! later inlines the function, and gives its values names of their own.

use std::sync::Arc;

use sinnet::lower::{Graph, Id, Op, Storage, Traced, Type};
use sinnet::{Error, Node, Ops, Ragged, Result, Sequences, Tensor, Value};
use sinnet_onnx::{Dim, Function, Model, Opset, ValueInfo};

use super::builder::OPSET;
use crate::signature::{keeps_rows, takes_columns, takes_lengths};
use crate::tensors::from_onnx_type;
use crate::wrapper::wrapped_model;

/// The domain of the functions.
pub(super) const DOMAIN: &str = "sinnet.spliced";

/// The sequences of the example that a [`Convert`] gets.
const EXAMPLE_LENGTHS: [usize; 2] = [3, 2];
const EXAMPLE_ROWS: usize = EXAMPLE_LENGTHS[0] + EXAMPLE_LENGTHS[1];

/// Makes an ONNX model of a layer that has no lowering, if it can, given an example of its input.
pub type Convert = Arc<dyn Fn(&Node, &Value) -> Result<Option<Model>> + Send + Sync>;

/// Lowers a layer that has no lowering of its own to a call of its ONNX model.
pub(super) fn lower(
    graph: &mut Graph,
    node: &Node,
    x: Traced,
    convert: Option<&Convert>,
) -> Result<Traced> {
    let mut model = wrapped_model(node);
    if model.is_none()
        && let Some(convert) = convert
    {
        model = convert(node, &example(graph, &x)?)?;
    }
    let Some(model) = model else {
        return Err(Error::invalid(
            "this layer cannot be exported: it has no lowering (see `Model::with_lowering`), \
             which only a layer that computes on numbers can have",
        ));
    };

    let mut inputs = Vec::new();
    push_inputs(graph, &model, &x, &mut inputs);
    let required = model.required_inputs().len();
    if inputs.len() != required {
        return Err(Error::mismatch(
            format!("{required} tensors for its ONNX model"),
            inputs.len(),
        ));
    }

    // The number of steps so far makes the name unique.
    let function = Arc::new(as_function(&model, format!("Layer{}", graph.steps.len()))?);
    let mut outputs = Vec::new();
    for (index, info) in model.graph.outputs.iter().enumerate() {
        let call = Op::Foreign(function.clone(), index);
        outputs.push(graph.push(call, &inputs[..], output_type(info)?));
    }
    match outputs[..] {
        [only] => shaped_like_input(graph, &model, only, first_item(&x)),
        _ => Ok(Traced::Tuple(outputs.into_iter().map(Traced::Tensor).collect())),
    }
}

/// Appends the inputs of `model` that `x` stands for, as the wrapper does when it runs.
fn push_inputs(graph: &mut Graph, model: &Model, x: &Traced, inputs: &mut Vec<Id>) {
    let position = inputs.len();
    let lengths_come_next = takes_lengths(model, position + 1);
    match *x {
        Traced::Tensor(id) if takes_lengths(model, position) => {
            inputs.push(graph.push(Op::AsLengths, [id], Type::lengths()));
        }
        Traced::Tensor(id) => inputs.push(id),
        Traced::Rows { rows, lengths, .. } if lengths_come_next => inputs.extend([rows, lengths]),
        Traced::Rows { rows, .. } => inputs.push(rows),
        Traced::Padded { data, lengths, columns } if takes_columns(model) => {
            inputs.extend([data, lengths, columns]);
        }
        Traced::Padded { data, lengths, columns } if lengths_come_next => {
            inputs.extend([graph.unpad(data, lengths, columns), lengths]);
        }
        Traced::Padded { data, .. } => inputs.push(data),
        Traced::Tuple(ref items) => {
            for item in items {
                push_inputs(graph, model, item, inputs);
            }
        }
    }
}

/// The lowered type of a model's output, whose number of rows is always open.
fn output_type(output: &ValueInfo) -> Result<Type> {
    let Some(sinnet_onnx::Type::Tensor(data_type, Some(dims))) = &output.value_type else {
        return Err(Error::invalid(format!(
            "its ONNX model declares no shape for the output {:?}",
            output.name
        )));
    };
    let mut sizes = Vec::new();
    for (axis, dim) in dims.iter().enumerate() {
        sizes.push(match dim {
            Dim::Fixed(size) if axis > 0 => Some(*size),
            _ => None,
        });
    }
    Ok(Type::new(from_onnx_type(*data_type)?, sizes))
}

/// The model's only output, as sequences like those of its first input if it has their rows.
fn shaped_like_input(graph: &mut Graph, model: &Model, y: Id, input: &Traced) -> Result<Traced> {
    match *input {
        // The model got the padded array as it is.
        Traced::Padded { lengths, columns, .. } if !takes_lengths(model, 1) => {
            Ok(Traced::Padded { data: y, lengths, columns })
        }
        Traced::Padded { lengths, columns, .. } if keeps_rows(model) => {
            graph.pad(y, lengths, Some(columns))
        }
        Traced::Rows { storage, lengths, .. } if keeps_rows(model) => {
            Ok(Traced::Rows { storage, rows: y, lengths })
        }
        _ => Ok(Traced::Tensor(y)),
    }
}

/// The leftmost item of nested tuples, or `x` itself if it is no tuple.
fn first_item(x: &Traced) -> &Traced {
    match x {
        Traced::Tuple(items) if !items.is_empty() => first_item(&items[0]),
        _ => x,
    }
}

fn as_function(model: &Model, name: String) -> Result<Function> {
    let model = model.flattened()?;
    if model.opset() != OPSET {
        return Err(Error::mismatch(
            format!("an ONNX model of opset {OPSET}"),
            format!("opset {}", model.opset()),
        ));
    }
    for node in model.graph.with_subgraphs().into_iter().flat_map(|graph| &graph.nodes) {
        if node.standard_op().is_empty() {
            return Err(Error::invalid(format!(
                "the {node} of its ONNX model is no standard operator"
            )));
        }
    }

    let inputs = model.required_inputs().into_iter().cloned().collect();
    let mut body = model.graph;
    body.inputs = inputs;
    // A function has no initializers, so the weights become `Constant` nodes at its start.
    let constants = body.initializers.drain(..).map(sinnet_onnx::Node::from_constant);
    body.nodes.splice(..0, constants);

    let mut function = Function::default();
    function.name = name;
    function.domain = DOMAIN.into();
    function.body = body;
    function.opsets = vec![Opset::new("", OPSET)];
    Ok(function)
}

/// A value of zeros with the structure and the types of `x`.
fn example(graph: &Graph, x: &Traced) -> Result<Value> {
    Ok(match *x {
        Traced::Tensor(id) => zeros(graph.type_of(id))?.into(),
        Traced::Rows { storage: Storage::List, rows, .. } => {
            Sequences::new(zeros(graph.type_of(rows))?, &EXAMPLE_LENGTHS)?.into()
        }
        Traced::Rows { rows, .. } => {
            Ragged::new(zeros(graph.type_of(rows))?, EXAMPLE_LENGTHS)?.into()
        }
        Traced::Padded { data, .. } => {
            let ops = Ops::cpu();
            let padded_type = graph.type_of(data);
            let width = padded_type.width().unwrap_or(1);
            let rows = ops.zeros([EXAMPLE_ROWS, width], padded_type.dtype)?;
            ops.to_padded(&Ragged::new(rows, EXAMPLE_LENGTHS)?)?.into()
        }
        Traced::Tuple(ref items) => {
            Value::Tuple(items.iter().map(|item| example(graph, item)).collect::<Result<_>>()?)
        }
    })
}

/// Zeros of this type. A converter that traces the layer would take an axis of size 1 for fixed, and two
/// axes of one size for the same axis. So the open axes get sizes above 1 that all differ.
fn zeros(tensor_type: &Type) -> Result<Tensor> {
    let sizes = tensor_type.dims.iter().enumerate();
    let shape: Vec<usize> = sizes.map(|(axis, size)| size.unwrap_or(EXAMPLE_ROWS + axis)).collect();
    Ok(Ops::cpu().zeros(shape, tensor_type.dtype)?)
}
