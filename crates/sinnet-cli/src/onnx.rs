//! `sinnet export`, `sinnet compare` and `sinnet optimize`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;

use clap::ValueEnum;
use sinnet::config::Registry;
use sinnet::{Error, Ops, Result};
use sinnet_export::{Convert, ExportOptions};
use sinnet_onnx::{
    Args, CompareOptions, Evaluator, Model, OptimizationLevel, OptimizeOptions, Report, Verdict,
    load_npz, save_npz,
};
use sinnet_train::TrainedModel;

#[derive(clap::Args)]
pub(crate) struct Export {
    /// The model folder.
    #[arg(value_name = "DIR")]
    model: PathBuf,
    /// The ONNX file to write.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Write it without comparing it with the model.
    #[arg(long, conflicts_with = "Runner")]
    no_verify: bool,
    #[command(flatten)]
    runner: Runner,
}

#[derive(clap::Args)]
pub(crate) struct Compare {
    /// An ONNX file.
    #[arg(value_name = "A")]
    first: PathBuf,
    /// Another.
    #[arg(value_name = "B")]
    second: PathBuf,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    runner: Runner,
}

#[derive(clap::Args)]
pub(crate) struct Optimize {
    /// An ONNX file.
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, which may be the same.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Write the result without comparing it with the original.
    #[arg(long, conflicts_with_all = ["Check", "Runner"])]
    no_verify: bool,
    /// Leave out a rule or pass.
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    skip: Vec<String>,
    /// Apply a rule that is off by default: fuse_layer_norm.
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    enable: Vec<String>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    runner: Runner,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Comparing")]
struct Check {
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
    #[arg(long, value_name = "INPUT=SIZES", value_parser = shape)]
    shape: Vec<(String, Vec<usize>)>,
    /// The size of a symbolic dimension, such as batch=4.
    #[arg(long, value_name = "NAME=SIZE", value_parser = dim)]
    dim: Vec<(String, usize)>,
    /// The least and greatest value of an input, such as mask=0:1.
    #[arg(long, value_name = "INPUT=LOW:HIGH", value_parser = range)]
    range: Vec<(String, (f64, f64))>,
    /// On a difference, write the inputs that show it to this .npz file.
    #[arg(long, value_name = "FILE", value_parser = npz_path)]
    save_inputs: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Runner {
    /// What runs the models [default: ONNX Runtime if it is found]
    #[arg(long, value_name = "NAME")]
    evaluator: Option<Engine>,
    /// ONNX Runtime's library [default: ORT_DYLIB_PATH, or that of the Python wheel]
    #[arg(long, value_name = "FILE")]
    ort_library: Option<PathBuf>,
    /// ONNX Runtime's own optimizations: off, basic, extended, layout or all [default: off]
    #[arg(long, value_name = "LEVEL")]
    ort_optimization_level: Option<OptimizationLevel>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    /// ONNX Runtime.
    #[value(alias = "ort")]
    Onnxruntime,
    /// tract, which is built in.
    #[value(alias = "tract")]
    Embedded,
}

/// Names may hold `=`, and values never do.
fn named<T>(text: &str, example: &str, value: impl Fn(&str) -> Option<T>) -> Result<(String, T)> {
    let parsed =
        text.rsplit_once('=').and_then(|(name, text)| Some((name.to_owned(), value(text)?)));
    parsed.ok_or_else(|| Error::invalid(format!("expected something like {example}")))
}

fn number<T: FromStr>(text: &str) -> Option<T> {
    text.trim().parse().ok()
}

/// A slip among the arguments must not replace a model.
fn npz_path(text: &str) -> Result<PathBuf> {
    let path = PathBuf::from(text);
    match path.is_file() && path.extension().is_none_or(|ending| ending != "npz") {
        true => Err(Error::invalid("this file exists, and its name does not end in .npz")),
        false => Ok(path),
    }
}

fn shape(text: &str) -> Result<(String, Vec<usize>)> {
    named(text, "x=2,3", |sizes| sizes.split_terminator([',', 'x']).map(number).collect())
}

fn dim(text: &str) -> Result<(String, usize)> {
    named(text, "batch=4", number)
}

fn range(text: &str) -> Result<(String, (f64, f64))> {
    named(text, "x=-1:1", |ends| {
        ends.split_once([':', ',']).and_then(|(low, high)| number(low).zip(number(high)))
    })
}

impl Runner {
    /// `None` leaves the choice to the default.
    fn evaluator(&self) -> Result<Option<Evaluator>> {
        let (library, level) = (self.ort_library.as_deref(), self.ort_optimization_level);
        let asks_for_runtime =
            library.is_some() || level.is_some_and(|level| level != OptimizationLevel::Off);
        match (self.evaluator, asks_for_runtime) {
            (Some(Engine::Embedded), true) => {
                Err(Error::invalid("the --ort options are not for the embedded evaluator"))
            }
            (Some(Engine::Embedded), false) => Ok(Some(Evaluator::embedded())),
            (None, false) => Ok(None),
            _ => Evaluator::onnx_runtime(library, level.unwrap_or_default()).map(Some),
        }
    }
}

impl Check {
    fn options(&self, runner: &Runner) -> Result<CompareOptions> {
        let mut options = CompareOptions::default();
        options.evaluator = runner.evaluator()?;
        options.inputs =
            self.inputs.as_ref().map(load_npz).transpose()?.map_or(Args::Generated, Args::Named);
        options.rtol = self.rtol.unwrap_or(options.rtol);
        options.atol = self.atol.unwrap_or(options.atol);
        options.seed = self.seed.unwrap_or(options.seed);
        options.trials = self.trials;
        (options.shapes, options.dims, options.ranges) =
            (self.shape.clone(), self.dim.clone(), self.range.clone());
        Ok(options)
    }

    /// Saves the inputs of a difference if that was asked for, and returns the exit code.
    fn conclude(&self, report: &Report) -> Result<u8> {
        if let Some(path) = self.save_inputs.as_ref().filter(|_| !report.inputs.is_empty()) {
            save_npz(path, &report.inputs)?;
        }
        Ok(match report.verdict {
            Verdict::Equal => 0,
            Verdict::Different => 1,
            Verdict::Inconclusive => 3,
        })
    }
}

/// A reader that stops early must not turn a verdict into success.
fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

impl Compare {
    pub(crate) fn run(self) -> Result<u8> {
        let (first, second) = (Model::load(&self.first)?, Model::load(&self.second)?);
        let report = sinnet_onnx::compare(&first, &second, &self.check.options(&self.runner)?)?;
        print(&if self.json { report.to_json() } else { report.to_string() })?;
        self.check.conclude(&report)
    }
}

impl Optimize {
    pub(crate) fn run(self) -> Result<u8> {
        Model::check_output(&self.output)?;
        let (model, mut options) = (Model::load(&self.input)?, OptimizeOptions::default());
        options.verify = (!self.no_verify).then(|| self.check.options(&self.runner)).transpose()?;
        options.skip = self.skip;
        options.enable = self.enable;
        let outcome = sinnet_onnx::optimize(&model, &options)
            .map_err(|error| error.at(self.input.display()))?;
        let is_written =
            outcome.model().ok().map(|model| model.save(&self.output)).transpose()?.is_some();
        let ending = match &outcome.fault {
            _ if is_written && self.no_verify => format!("wrote {:?}, unchecked", self.output),
            _ if is_written => format!("wrote {:?}", self.output),
            Some(fault) => {
                format!("nothing was written; --skip {} leaves that rule out", fault.rule)
            }
            None => "nothing was written; --no-verify writes the result unchecked".into(),
        };
        print(&if self.json { outcome.to_json() } else { format!("{outcome}\n{ending}") })?;
        outcome.check.map_or(Ok(0), |report| self.check.conclude(&report))
    }
}

impl Export {
    pub(crate) fn run(
        self,
        registry: &Registry,
        ops: &Ops,
        convert: Option<Convert>,
    ) -> Result<()> {
        Model::check_output(&self.output)?;
        let (trained, mut options) =
            (TrainedModel::open(&self.model, registry, ops)?, ExportOptions::default());
        let labels = serde_json::to_string(trained.labels()).map_err(Error::invalid)?;
        options.metadata =
            vec![("labels".into(), labels), ("sinnet.meta".into(), trained.meta_json()?)];
        let evaluator = (!self.no_verify)
            .then(|| {
                self.runner.evaluator()?.map_or_else(|| Evaluator::find(OptimizationLevel::Off), Ok)
            })
            .transpose()?;
        let check = evaluator
            .as_ref()
            .map_or("unchecked".into(), |evaluator| format!("checked with {}", evaluator.name()));
        (options.verify, options.evaluator, options.convert) =
            (!self.no_verify, evaluator, convert);
        let exported = sinnet_export::to_onnx(trained.model(), &trained.sample_input()?, &options)?;
        exported.save(&self.output)?;
        print(&format!("wrote {:?}: {} nodes, {check}", self.output, exported.graph.nodes.len()))
    }
}
