//! Sinnet's models in ONNX's standard operators.

mod activations;
mod batches;
mod builder;
mod ids;
mod sequences;
mod splice;
mod steps;
pub(crate) mod tensors;
mod verify;

use std::path::Path;
use std::sync::Arc;

use builder::{Builder, Wire};
use sinnet::lower::{Graph as Lowered, Id, Op, Traced};
use sinnet::{Data, Node, Ops, Result, Value};
use tensors::{LENGTHS, data_type};

use sinnet_onnx::{DataType, Dim, Function, Model, Opset, ValueInfo};
use sinnet_onnx::{Evaluator, OptimizationLevel};
use sinnet_onnx::{OptimizeOptions, optimize};

const OPSET: i64 = 18;

/// Makes an ONNX model of a layer that is not built in, if it can, given an example of its input.
pub type Convert = Arc<dyn Fn(&Node, &Value) -> Result<Option<Model>> + Send + Sync>;

/// How to make a model [into ONNX](to_onnx). Start from `default()`, and set fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Keys and values to store in the file, such as the labels.
    pub metadata: Vec<(String, String)>,
    /// Whether to compare the result with the model. It is on by default.
    pub verify: bool,
    /// What runs the result for that. By default, [`Evaluator::find`] with optimizations off.
    pub evaluator: Option<Evaluator>,
    #[doc(hidden)]
    pub convert: Option<Convert>,
}

impl Default for ExportOptions {
    fn default() -> Self {
        Self { metadata: Vec::new(), verify: true, evaluator: None, convert: None }
    }
}

/// Writes [`to_onnx`] of `model`, with the default options, to `path`.
pub fn export<In: Data, Out: Data>(
    model: &sinnet::Model<In, Out>,
    x: &In,
    path: impl AsRef<Path>,
) -> Result<()> {
    to_onnx(model, x, &ExportOptions::default())?.save(path)
}

/// The prediction of `model` for inputs like `x`, in standard operators of opset 18.
///
/// The input is `X` and the output `Y`. A batch of sequences is its rows joined, with an `int64` input
/// `lengths`. The result is optimized, and compared with the model on `x` and on batches of other sizes.
/// An error names the path of any layer that cannot be exported.
pub fn to_onnx<In: Data, Out: Data>(
    model: &sinnet::Model<In, Out>,
    x: &In,
    options: &ExportOptions,
) -> Result<Model> {
    let x = x.clone().into_value().to_ops(&Ops::cpu())?;
    // The model's own error for an input that it refuses says more than lowering's would.
    model.typed::<Value, Value>().predict(&x.to_ops(&model.ops())?)?;
    let lowered = |opens_middle| {
        let mut graph = Lowered::default();
        let input = batches::declare(&mut graph, &x, opens_middle)?;
        let output = model.lower(&mut graph, input, &|graph, node, x| {
            splice::lower(graph, node, x, options.convert.as_ref())
        })?;
        let mut outputs = Vec::new();
        list_outputs(&mut graph, &output, &mut outputs);
        Ok((graph, outputs))
    };
    let has_middle = batches::flatten(&x, false)?.iter().any(|tensor| tensor.shape().len() > 2);
    let (graph, outputs) = lowered(has_middle)
        .or_else(|error: sinnet::Error| if has_middle { lowered(false) } else { Err(error) })?;
    let mut unverified = OptimizeOptions::default();
    unverified.verify = None;
    let optimized = optimize(&write(&graph, &outputs)?, &unverified)?;
    let mut result = optimized.model()?.clone();
    result.opsets.truncate(1);
    result.set_producer("sinnet", env!("CARGO_PKG_VERSION"));
    options.metadata.iter().for_each(|(key, value)| result.set_metadata(key, value));
    if options.verify {
        let evaluator = options
            .evaluator
            .clone()
            .map_or_else(|| Evaluator::find(OptimizationLevel::Off), Ok)?;
        verify::verify(model, &result, &x, &evaluator)?;
    }
    Ok(result)
}

/// Each output, and whether it has the rows of sequences.
fn list_outputs(graph: &mut Lowered, value: &Traced, outputs: &mut Vec<(Id, bool)>) {
    match *value {
        Traced::Tensor(id) => outputs.push((id, false)),
        Traced::Rows { rows, .. } => outputs.push((rows, true)),
        Traced::Padded { data, lengths, columns } => {
            outputs.push((graph.unpad(data, lengths, columns), true))
        }
        Traced::Tuple(ref items) => {
            items.iter().for_each(|item| list_outputs(graph, item, outputs))
        }
    }
}

/// `X`, then `X_1` and so on.
fn numbered(stem: &str, number: usize) -> String {
    if number == 0 { stem.into() } else { format!("{stem}_{number}") }
}

fn write(lowered: &Lowered, outputs: &[(Id, bool)]) -> Result<Model> {
    let (builder, mut inputs, mut functions) =
        (Builder::default(), Vec::<ValueInfo>::new(), Vec::<Function>::new());
    let mut wires = Vec::<Wire>::new();
    for (id, step) in lowered.steps.iter().enumerate() {
        let sources: Vec<Wire> = step.inputs.iter().map(|&input| wires[input]).collect();
        wires.push(match &step.op {
            Op::Input => {
                inputs.push(declare_input(lowered, id, &inputs)?);
                builder.named(inputs[inputs.len() - 1].name.clone())
            }
            Op::Foreign(function, at)
                if let Some(function) = function.downcast_ref::<Function>() =>
            {
                functions.extend((*at == 0).then(|| function.clone()));
                builder.call(
                    splice::DOMAIN,
                    &function.name,
                    &sources,
                    &[],
                    function.body.outputs.len(),
                )[*at]
            }
            _ => steps::write(step, &sources, lowered.type_of(step.inputs[0]))?,
        });
    }
    let mut graph = builder.finish();
    graph.name = "model".into();
    let has_one_batch = inputs.iter().filter(|input| input.name.starts_with(LENGTHS)).count() == 1;
    for (number, &(id, is_sequences)) in outputs.iter().enumerate() {
        let (name, found) = (numbered("Y", number), lowered.type_of(id));
        let mut dims: Vec<Dim> =
            found.dims.iter().map(|size| size.map_or(Dim::Unknown, Dim::Fixed)).collect();
        if let Some(first) = dims.first_mut().filter(|_| is_sequences && has_one_batch) {
            *first = "rows".into();
        }
        let declared = inputs
            .iter()
            .find(|input| input.name == wires[id].name() && input.name.starts_with(LENGTHS));
        graph.outputs.push(ValueInfo::tensor(
            &name,
            declared.map_or(data_type(found.dtype)?, |_| DataType::I64),
            dims,
        ));
        graph.nodes.push(sinnet_onnx::Node::new("Identity", [wires[id].name()], [name]));
    }
    graph.inputs = inputs;
    let mut model = Model::new(graph, OPSET);
    model.functions = functions;
    model.opsets.push(Opset::new(splice::DOMAIN, 1));
    Ok(model)
}

fn declare_input(lowered: &Lowered, id: Id, earlier: &[ValueInfo]) -> Result<ValueInfo> {
    let is_lengths =
        lowered.steps.iter().any(|step| matches!(step.op, Op::AsLengths) && step.inputs == [id]);
    let number =
        earlier.iter().filter(|input| input.name.starts_with(LENGTHS) == is_lengths).count();
    if is_lengths {
        return Ok(ValueInfo::tensor(
            numbered(LENGTHS, number),
            DataType::I64,
            [Dim::Named(numbered("sequences", number))],
        ));
    }
    let open = |axis| {
        Dim::Named(numbered(&if axis == 0 { "rows".into() } else { format!("axis{axis}") }, number))
    };
    let dims: Vec<Dim> = (0..)
        .zip(&lowered.type_of(id).dims)
        .map(|(axis, size)| size.map_or_else(|| open(axis), Dim::Fixed))
        .collect();
    Ok(ValueInfo::tensor(numbered("X", number), data_type(lowered.type_of(id).dtype)?, dims))
}
