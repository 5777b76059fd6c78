//! The options that the ONNX commands share: how models are compared, and what runs them.

use std::path::PathBuf;
use std::str::FromStr;

use clap::ValueEnum;
use sinnet::{Error, Result};
use sinnet_onnx::{
    Args, CompareOptions, Evaluator, OptimizationLevel, Report, Verdict, load_npz, save_npz,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Comparing")]
pub(super) struct CheckArgs {
    /// Relative tolerance for floats [default: 1e-3]
    #[arg(long, value_name = "X")]
    rtol: Option<f64>,
    /// Absolute tolerance for floats [default: 1e-5]
    #[arg(long, value_name = "X")]
    atol: Option<f64>,
    /// Fixes the generated inputs [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Ordinary sets of inputs to generate, before the edge cases [default: 16 to 256, by the model's cost]
    #[arg(long, value_name = "N")]
    trials: Option<usize>,
    /// An .npz file with some or all inputs, by name.
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// The shape of an input, such as x=2,3.
    #[arg(long, value_name = "INPUT=SIZES", value_parser = parse_shape)]
    shape: Vec<(String, Vec<usize>)>,
    /// The size of a symbolic dimension, such as batch=4.
    #[arg(long, value_name = "NAME=SIZE", value_parser = parse_dim)]
    dim: Vec<(String, usize)>,
    /// The least and greatest value of an input, such as mask=0:1.
    #[arg(long, value_name = "INPUT=LOW:HIGH", value_parser = parse_range)]
    range: Vec<(String, (f64, f64))>,
    /// On a difference, write the inputs that show it to this .npz file.
    #[arg(long, value_name = "FILE", value_parser = parse_npz_path)]
    save_inputs: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct EvaluatorArgs {
    /// What runs the models [default: ONNX Runtime if it is found]
    #[arg(long, value_name = "NAME")]
    evaluator: Option<EvaluatorName>,
    /// ONNX Runtime's library [default: ORT_DYLIB_PATH, or that of the Python wheel]
    #[arg(long, value_name = "FILE")]
    ort_library: Option<PathBuf>,
    /// ONNX Runtime's own optimizations: off, basic, extended, layout or all [default: off]
    #[arg(long, value_name = "LEVEL")]
    ort_optimization_level: Option<OptimizationLevel>,
}

#[derive(Clone, Copy, ValueEnum)]
enum EvaluatorName {
    /// ONNX Runtime.
    #[value(alias = "ort")]
    Onnxruntime,
    /// tract, which is built in.
    #[value(alias = "tract")]
    Embedded,
}

impl CheckArgs {
    pub(super) fn compare_options(&self, runner: &EvaluatorArgs) -> Result<CompareOptions> {
        let mut options = CompareOptions::default();
        options.evaluator = runner.chosen_evaluator()?;
        options.inputs = match &self.inputs {
            Some(path) => Args::Named(load_npz(path)?),
            None => Args::Generated,
        };
        options.rtol = self.rtol.unwrap_or(options.rtol);
        options.atol = self.atol.unwrap_or(options.atol);
        options.seed = self.seed.unwrap_or(options.seed);
        options.trials = self.trials;
        options.shapes = self.shape.clone();
        options.dims = self.dim.clone();
        options.ranges = self.range.clone();
        Ok(options)
    }

    /// Saves the inputs that show a difference, if that was asked for, and returns the exit code.
    pub(super) fn conclude(&self, report: &Report) -> Result<u8> {
        if let Some(path) = &self.save_inputs
            && !report.inputs.is_empty()
        {
            save_npz(path, &report.inputs)?;
        }
        // 2 is taken: it is every command's code for bad input.
        Ok(match report.verdict {
            Verdict::Equal => 0,
            Verdict::Different => 1,
            Verdict::Inconclusive => 3,
        })
    }
}

impl EvaluatorArgs {
    /// The evaluator that the options ask for, or `None` if they leave it to the default.
    pub(super) fn chosen_evaluator(&self) -> Result<Option<Evaluator>> {
        let library = self.ort_library.as_deref();
        let level = self.ort_optimization_level.unwrap_or_default();
        let has_ort_options = library.is_some() || level != OptimizationLevel::Off;
        match self.evaluator {
            Some(EvaluatorName::Embedded) if has_ort_options => {
                Err(Error::invalid("the --ort options are not for the embedded evaluator"))
            }
            Some(EvaluatorName::Embedded) => Ok(Some(Evaluator::embedded())),
            None if !has_ort_options => Ok(None),
            Some(EvaluatorName::Onnxruntime) | None => {
                Evaluator::onnx_runtime(library, level).map(Some)
            }
        }
    }
}

fn parse_shape(text: &str) -> Result<(String, Vec<usize>)> {
    parse_named(text, "x=2,3", |sizes| {
        sizes.split_terminator([',', 'x']).map(parse_number).collect()
    })
}

fn parse_dim(text: &str) -> Result<(String, usize)> {
    parse_named(text, "batch=4", parse_number)
}

fn parse_range(text: &str) -> Result<(String, (f64, f64))> {
    parse_named(text, "x=-1:1", |range| {
        let (low, high) = range.split_once([':', ','])?;
        Some((parse_number(low)?, parse_number(high)?))
    })
}

/// Parses `NAME=VALUE`. It splits at the last `=`, since names may have one and values never do.
fn parse_named<T>(
    text: &str,
    example: &str,
    parse_value: impl Fn(&str) -> Option<T>,
) -> Result<(String, T)> {
    let malformed = || Error::invalid(format!("expected something like {example}"));
    let (name, value) = text.rsplit_once('=').ok_or_else(malformed)?;
    let value = parse_value(value).ok_or_else(malformed)?;
    Ok((name.to_owned(), value))
}

fn parse_number<T: FromStr>(text: &str) -> Option<T> {
    text.trim().parse().ok()
}

/// A slip such as `--save-inputs model.onnx` must not replace a model.
fn parse_npz_path(text: &str) -> Result<PathBuf> {
    let path = PathBuf::from(text);
    let is_named_npz = path.extension().is_some_and(|extension| extension == "npz");
    if path.is_file() && !is_named_npz {
        return Err(Error::invalid("this file exists, and its name does not end in .npz"));
    }
    Ok(path)
}
