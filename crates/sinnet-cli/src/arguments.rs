//! The command line: its subcommands and options.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use sinnet::Device;

use crate::encoder::{Embed, SaveEncoder};
use crate::evaluate::Evaluate;
use crate::init::Template;
use crate::onnx;
use crate::predict::Predict;
use crate::train::Train;

/// Train, evaluate and run neural networks, and compare and optimize ONNX models.
#[derive(Parser)]
#[command(name = "sinnet", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// CPU threads; results do not depend on it [default: SINNET_NUM_THREADS, or every core, shared among workers]
    #[arg(long, global = true, value_name = "N")]
    pub(crate) threads: Option<usize>,
    /// Where the model runs: cpu, cuda or cuda:N
    #[arg(long, global = true, default_value = "cpu")]
    pub(crate) device: Device,
    /// A Python file that registers layers; only the Python package's command can run it
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) code: Vec<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a commented config to start from.
    Init {
        /// What to train.
        task: Template,
        /// The file to write, which must not exist [default: standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Train a model from a config, and save its best epoch.
    #[command(
        override_usage = "sinnet train <CONFIG> --output <DIR> [OPTIONS] [--section.key <VALUE>]...",
        after_help = "Any setting can be overridden, as in `--paths.train train.conllu --training.max_epochs 3`."
    )]
    Train(Train),
    /// Score a model or a spaCy pipeline on a labelled file.
    Evaluate(Evaluate),
    /// Fill in the labels or numbers of a file, or annotate texts with a spaCy pipeline or a pretrained classifier.
    Predict(Predict),
    /// Turn texts into vectors with a pretrained encoder.
    Embed(Embed),
    /// Show a model's layers, dims and parameter counts, or summarize a spaCy pipeline or an ONNX file.
    #[command(override_usage = "sinnet inspect <PATH> [OPTIONS] [--section.key <VALUE>]...")]
    Inspect {
        /// A config, a model folder, a model file in Thinc's format, a spaCy pipeline, a pretrained encoder, or an ONNX file.
        path: PathBuf,
        /// Also draw the tree.
        #[arg(long, value_name = "FILE")]
        svg: Option<PathBuf>,
        /// Show the steps of a model folder's or a pipeline's compiled plan instead.
        #[arg(long, conflicts_with = "svg")]
        plan: bool,
        #[arg(skip)]
        overrides: Vec<(String, String)>,
    },
    /// Write a model as an ONNX file, after checking that it computes the same.
    Export(onnx::Export),
    /// Write a model's pretrained encoder as a folder that transformers loads.
    SaveEncoder(SaveEncoder),
    /// Find out whether two ONNX models compute the same thing.
    #[command(
        after_help = "Exits with 0 for equal, 1 for different, 2 for bad input and 3 for inconclusive."
    )]
    Compare(onnx::Compare),
    /// Simplify an ONNX model, and check the result against the original.
    #[command(
        after_help = "Writes nothing, and exits with 1, if the result differs, or with 3 if the check is inconclusive."
    )]
    Optimize(onnx::Optimize),
}

impl Command {
    /// What it works on, if that may be either one of Sinnet's models or a spaCy pipeline.
    pub(crate) fn model(&self) -> Option<&Path> {
        match self {
            Self::Predict(arguments) => Some(&arguments.model),
            Self::Evaluate(arguments) => Some(&arguments.model),
            Self::SaveEncoder(arguments) => Some(&arguments.model),
            Self::Inspect { path, .. } => Some(path),
            _ => None,
        }
    }
}

impl Cli {
    /// Parses the arguments, the first of which is the program's name.
    pub(crate) fn read(arguments: impl Iterator<Item = OsString>) -> Result<Self, clap::Error> {
        let SplitArguments { for_clap, overrides } = split_off_overrides(arguments)?;
        let mut cli = Self::try_parse_from(for_clap)?;
        match &mut cli.command {
            Command::Train(train) => train.overrides = overrides,
            Command::Inspect { overrides: inspect_overrides, .. } => *inspect_overrides = overrides,
            _ => {
                if let Some((key, _)) = overrides.first() {
                    return Err(usage_error(format!(
                        "--{key} is an override, which only `train` and `inspect` take"
                    )));
                }
            }
        }
        Ok(cli)
    }
}

struct SplitArguments {
    for_clap: Vec<OsString>,
    /// The key and the value of each override.
    overrides: Vec<(String, String)>,
}

/// Takes out each `--section.key VALUE` and `--section.key=VALUE`, which clap cannot declare.
fn split_off_overrides(
    mut arguments: impl Iterator<Item = OsString>,
) -> Result<SplitArguments, clap::Error> {
    let mut for_clap = Vec::new();
    let mut overrides = Vec::new();
    while let Some(argument) = arguments.next() {
        let Some(option) = as_override(&argument) else {
            for_clap.push(argument);
            continue;
        };
        if let Some((key, value)) = option.split_once('=') {
            overrides.push((key.to_owned(), value.to_owned()));
            continue;
        }
        match arguments.next().map(OsString::into_string) {
            Some(Ok(value)) if !value.starts_with("--") => {
                overrides.push((option.to_owned(), value));
            }
            _ => return Err(usage_error(format!("--{option} needs a value, in UTF-8"))),
        }
    }
    Ok(SplitArguments { for_clap, overrides })
}

/// The argument without its `--`, if it is an option with a dot in its name.
fn as_override(argument: &OsStr) -> Option<&str> {
    let option = argument.to_str()?.strip_prefix("--")?;
    let name = option.split('=').next()?;
    if name.contains('.') { Some(option) } else { None }
}

fn usage_error(message: String) -> clap::Error {
    Cli::command().error(ErrorKind::InvalidValue, message)
}
