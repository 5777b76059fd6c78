//! A lowered graph as an ONNX model, with its inputs and outputs declared.

use sinnet::Result;
use sinnet::lower::{Graph, Id, Op};
use sinnet_onnx::{DataType, Dim, Function, Model, Node, Opset, ValueInfo};

use super::builder::{Builder, OPSET, Wire};
use super::trace::{Output, TracedModel};
use super::{splice, steps};
use crate::signature::{LENGTHS, is_lengths};
use crate::tensors::to_onnx_type;

/// The name of the first input's first axis.
const ROWS: &str = "rows";

/// The model as it is before optimizing: with repeated nodes, and a function for each spliced layer.
pub(super) fn write_model(traced: &TracedModel) -> Result<Model> {
    let lowered = &traced.graph;
    let builder = Builder::default();
    let mut inputs: Vec<ValueInfo> = Vec::new();
    let mut functions: Vec<Function> = Vec::new();
    // The ONNX value of each step.
    let mut wires: Vec<Wire> = Vec::new();
    for (id, step) in lowered.steps.iter().enumerate() {
        let step_inputs: Vec<Wire> = step.inputs.iter().map(|&input| wires[input]).collect();
        let wire = match &step.op {
            Op::Input => {
                let input = declare_input(lowered, id, &inputs)?;
                let wire = builder.named(input.name.clone());
                inputs.push(input);
                wire
            }
            // Each output of a spliced model has a step, and so a call. The optimizer merges them.
            Op::Foreign(payload, output)
                if let Some(function) = payload.downcast_ref::<Function>() =>
            {
                if *output == 0 {
                    functions.push(function.clone());
                }
                let count = function.body.outputs.len();
                builder.call(splice::DOMAIN, &function.name, &step_inputs, &[], count)[*output]
            }
            _ => steps::write_step(step, &step_inputs, lowered.type_of(step.inputs[0]))?,
        };
        wires.push(wire);
    }

    let mut graph = builder.finish();
    graph.name = "model".into();
    for (number, output) in traced.outputs.iter().enumerate() {
        let name = numbered("Y", number);
        let source = wires[output.id].name();
        graph.outputs.push(declare_output(&name, output, &source, lowered, &inputs)?);
        graph.nodes.push(Node::new("Identity", [source], [name]));
    }
    graph.inputs = inputs;

    let mut model = Model::new(graph, OPSET);
    model.functions = functions;
    model.opsets.push(Opset::new(splice::DOMAIN, 1));
    Ok(model)
}

/// Declares the input step `id`. Lengths are numbered apart from other inputs: `X`, `lengths`, `X_1`.
fn declare_input(lowered: &Graph, id: Id, earlier_inputs: &[ValueInfo]) -> Result<ValueInfo> {
    let holds_lengths =
        lowered.steps.iter().any(|step| matches!(step.op, Op::AsLengths) && step.inputs == [id]);
    let number = earlier_inputs.iter().filter(|input| is_lengths(input) == holds_lengths).count();
    if holds_lengths {
        let dims = [Dim::Named(numbered("sequences", number))];
        return Ok(ValueInfo::tensor(numbered(LENGTHS, number), DataType::I64, dims));
    }

    let input_type = lowered.type_of(id);
    let mut dims = Vec::new();
    for (axis, size) in input_type.dims.iter().enumerate() {
        dims.push(match size {
            Some(size) => Dim::Fixed(*size),
            None if axis == 0 => Dim::Named(numbered(ROWS, number)),
            None => Dim::Named(numbered(&format!("axis{axis}"), number)),
        });
    }
    Ok(ValueInfo::tensor(numbered("X", number), to_onnx_type(input_type.dtype)?, dims))
}

/// Declares an output, which is a copy of the ONNX value `source`.
fn declare_output(
    name: &str,
    output: &Output,
    source: &str,
    lowered: &Graph,
    inputs: &[ValueInfo],
) -> Result<ValueInfo> {
    let output_type = lowered.type_of(output.id);
    let mut dims: Vec<Dim> =
        output_type.dims.iter().map(|size| size.map_or(Dim::Unknown, Dim::Fixed)).collect();
    let mut data_type = to_onnx_type(output_type.dtype)?;

    let length_inputs: Vec<&ValueInfo> = inputs.iter().filter(|input| is_lengths(input)).collect();
    // With only one batch among the inputs, sequences that come out must have its rows.
    if output.is_sequences
        && length_inputs.len() == 1
        && let Some(first) = dims.first_mut()
    {
        *first = ROWS.into();
    }
    // Lengths that pass straight through are `int64` in the file, whatever their type in the example.
    if length_inputs.iter().any(|input| input.name == source) {
        data_type = DataType::I64;
    }
    Ok(ValueInfo::tensor(name, data_type, dims))
}

/// `X`, then `X_1` and so on.
fn numbered(stem: &str, number: usize) -> String {
    if number == 0 { stem.into() } else { format!("{stem}_{number}") }
}
