//! A comparison as one call for tests, with onnxscript's arguments.

use std::path::{Path, PathBuf};

use sinnet_base::{Error, Result};

use super::{Args, CompareOptions, Verdict, compare};
use crate::evaluate::{Evaluator, OptimizationLevel};
use crate::graph::Model;

/// A model, its bytes, or the path of its file.
pub trait IntoModel {
    /// Parses the bytes or loads the file, if this is not a model yet.
    fn into_model(self) -> Result<Model>;
}

/// Implements [`IntoModel`] for each of some types, with one function that converts them.
macro_rules! into_model {
    ($($source:ty),* => $convert:expr) => {$(
        impl IntoModel for $source {
            fn into_model(self) -> Result<Model> {
                ($convert)(self)
            }
        }
    )*};
}

into_model!(Model => Ok);
into_model!(&Model => |model: &Model| Ok(model.clone()));
into_model!(&[u8], Vec<u8> => Model::from_bytes);
into_model!(&Vec<u8> => |bytes: &Vec<u8>| Model::from_bytes(&bytes[..]));
into_model!(&str, String, &String, &Path, PathBuf, &PathBuf => Model::load);

/// Fails unless [`compare`] finds the two models equal. An inconclusive comparison fails too.
///
/// Pass `()` as `args` to generate the inputs, and `None` for a setting's default. `use_reference`
/// selects the embedded evaluator.
pub fn assert_numerically_equal(
    original: impl IntoModel,
    rewritten: impl IntoModel,
    args: impl Into<Args>,
    ort_optimization_level: impl Into<Option<OptimizationLevel>>,
    rtol: impl Into<Option<f64>>,
    atol: impl Into<Option<f64>>,
    use_reference: bool,
) -> Result<()> {
    let evaluator = if use_reference {
        Evaluator::embedded()
    } else {
        Evaluator::find(ort_optimization_level.into().unwrap_or_default())?
    };
    let defaults = CompareOptions::default();
    let options = CompareOptions {
        inputs: args.into(),
        rtol: rtol.into().unwrap_or(defaults.rtol),
        atol: atol.into().unwrap_or(defaults.atol),
        evaluator: Some(evaluator),
        ..defaults
    };
    let report = compare(&original.into_model()?, &rewritten.into_model()?, &options)?;
    if report.verdict != Verdict::Equal {
        return Err(Error::invalid(report));
    }
    Ok(())
}
