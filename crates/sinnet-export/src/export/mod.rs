//! Sinnet's models in ONNX's standard operators.
//!
//! An export has four stages. The model is lowered to a graph of coarse steps (`trace`), each step is
//! written as ONNX nodes (`write`), the result is optimized, and it is compared with the model (`verify`).

mod activations;
mod attention;
mod batches;
mod builder;
mod ids;
mod lstm;
mod select;
mod sequences;
mod splice;
mod steps;
mod trace;
mod verify;
mod write;

use std::path::Path;

use sinnet::{Data, Ops, Result, Value};
use sinnet_onnx::{Evaluator, Model, OptimizationLevel, OptimizeOptions, optimize};
pub use splice::Convert;

/// How to make a model [into ONNX](to_onnx). Start from `default()`, and set fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Keys and values to store in the file, such as the labels.
    pub metadata: Vec<(String, String)>,
    /// Whether to compare the result with the model. It is on by default.
    pub verify: bool,
    /// What runs the result for that comparison. By default, [`Evaluator::find`] with optimizations off.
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

/// An ONNX model that predicts as `model` does on inputs like `x`, in standard operators of opset 18.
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
    // If the model refuses the input, its own error says more than lowering's would.
    model.typed::<Value, Value>().predict(&x.to_ops(&model.ops())?)?;

    let traced = trace::trace(model, &x, options.convert.as_ref())?;
    let mut exported = optimized(&write::write_model(&traced)?)?;
    exported.set_producer("sinnet", env!("CARGO_PKG_VERSION"));
    for (key, value) in &options.metadata {
        exported.set_metadata(key, value);
    }

    if options.verify {
        let evaluator = match &options.evaluator {
            Some(evaluator) => evaluator.clone(),
            None => Evaluator::find(OptimizationLevel::Off)?,
        };
        verify::verify(model, &exported, &x, &evaluator)?;
    }
    Ok(exported)
}

fn optimized(model: &Model) -> Result<Model> {
    let mut options = OptimizeOptions::default();
    // The export's own check, against the live model, covers the optimizer too.
    options.verify = None;
    let mut result = optimize(model, &options)?.model()?.clone();
    // The spliced functions are inlined now, so only the standard opset, which comes first, is in use.
    result.opsets.truncate(1);
    Ok(result)
}
