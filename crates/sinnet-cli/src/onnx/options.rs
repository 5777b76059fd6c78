//! The options that the ONNX commands share: how models are compared, and what runs them.

use std::path::PathBuf;
use std::str::FromStr;

use clap::ValueEnum;
use sinnet::{Error, Result};
use sinnet_onnx::{
    Args, CompareOptions, Evaluator, OnProgress, OptimizationLevel, Report, Verdict, load_npz,
    save_npz,
};

use super::ComparisonBar;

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
    /// About the most time for trials [default: 15, or no limit with --trials]
    #[arg(long, value_name = "SECONDS")]
    max_seconds: Option<f64>,
    /// About the most memory for a run on generated inputs, beyond the models, such as 500MB [default: 1GB]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    max_memory: Option<usize>,
    /// On a difference, write the inputs that show it to this .npz file.
    #[arg(long, value_name = "FILE", value_parser = |text: &str| parse_output_path(text, "npz"))]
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
    /// The options hold a progress bar, which is cleared when they are dropped.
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
        options.max_seconds = self.max_seconds;
        options.max_memory = self.max_memory.unwrap_or(options.max_memory);
        let bar = ComparisonBar::default();
        options.on_progress = Some(OnProgress::new(move |progress| {
            bar.show(progress);
            Ok(())
        }));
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

pub(super) fn parse_shape(text: &str) -> Result<(String, Vec<usize>)> {
    parse_named(text, "x=2,3", |sizes| {
        sizes.split_terminator([',', 'x']).map(parse_number).collect()
    })
}

pub(super) fn parse_dim(text: &str) -> Result<(String, usize)> {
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

/// Parses a number of bytes that has a unit, such as `1.5GB`.
fn parse_memory(text: &str) -> Result<usize> {
    let text = text.trim().to_uppercase();
    for (unit, bytes) in [("GB", 1e9), ("MB", 1e6)] {
        if let Some(number) = text.strip_suffix(unit).and_then(parse_number::<f64>) {
            return Ok((number * bytes) as usize);
        }
    }
    Err(Error::invalid("expected something like 500MB or 4GB"))
}

/// A slip such as `--save-inputs model.onnx` must not replace a model.
pub(super) fn parse_output_path(text: &str, extension: &str) -> Result<PathBuf> {
    let path = PathBuf::from(text);
    let has_extension = path.extension().is_some_and(|found| found == extension);
    if path.is_file() && !has_extension {
        return Err(Error::invalid(format!(
            "this file exists, and its name does not end in .{extension}"
        )));
    }
    Ok(path)
}
