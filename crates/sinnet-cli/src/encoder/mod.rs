//! The subcommands for Hugging Face's pretrained encoders.
//!
//! `embed` and `predict` each run a [`Job`](job::Job), and write its results with `lines`.

mod embed;
mod job;
mod lines;
mod predict;
mod save;

use std::path::Path;

pub(crate) use embed::Embed;
pub(crate) use save::SaveEncoder;
use sinnet::{Device, Error, Result};
use sinnet_transformer::{Kind, Pretrained, Source};

use crate::arguments::{Cli, Command};
use crate::inspect::show_model;
use crate::pipeline::{GivenOptions, refuse_first};

/// Whether the command is to work on a pretrained encoder.
///
/// It fails if the subcommand, or one of the options that all share, is not for encoders.
pub(crate) fn is_named(cli: &Cli) -> Result<bool> {
    let model = match &cli.command {
        Command::Embed(embed) => Some(embed.model.as_path()),
        Command::Export(export) => Some(export.model.as_path()),
        other => other.model(),
    };
    let Some(model) = model.filter(|model| Source::is_encoder(model)) else { return Ok(false) };
    if let Command::Evaluate(_) = cli.command {
        let problem = if model.is_dir() {
            "this is a pretrained encoder, which `evaluate` does not take"
        } else {
            "there is no model folder of this name, and `evaluate` takes no model of the hub"
        };
        let advice = "only `embed`, `predict`, `inspect` and `export` do";
        return Err(Error::invalid(format!("{problem}: {advice}")).at(model.display()));
    }
    if cli.device != Device::Cpu {
        let problem = "the command runs a pretrained encoder only on the CPU";
        return Err(Error::invalid(problem).at("--device"));
    }
    refuse_options(&[("--code", !cli.code.is_empty())])?;
    Ok(true)
}

pub(crate) fn execute(command: &Command) -> Result<()> {
    match command {
        Command::Embed(arguments) => arguments.run(),
        Command::Predict(arguments) => predict::run(arguments),
        Command::Export(arguments) => arguments.run_with_encoder(),
        Command::SaveEncoder(arguments) => arguments.run_with_encoder(),
        Command::Inspect { path, svg, plan, overrides } => {
            refuse_options(&[("--plan", *plan), ("an override", !overrides.is_empty())])?;
            inspect(path, svg.as_deref())
        }
        _ => unreachable!("the other subcommands refuse an encoder"),
    }
}

fn inspect(model: &Path, svg_path: Option<&Path>) -> Result<()> {
    let pretrained = Pretrained::load(model)?;
    let result = match pretrained.kind() {
        Kind::Embedder => format!("vectors of {} numbers", pretrained.output_width()),
        _ => format!("the labels {}", pretrained.labels().join(", ")),
    };
    let summary = [
        format!("A pretrained {}, with {result}", pretrained.kind().name().replace('_', " ")),
        format!("It reads up to {} subwords at a time", pretrained.encoder().max_length()),
    ];
    let layers = pretrained.model()?;
    show_model(&layers, &summary, svg_path)
}

/// Fails if any of these options, which encoders do not take, was given.
fn refuse_options(options: GivenOptions<'_>) -> Result<()> {
    refuse_first(options, "does not apply to a pretrained encoder")
}
