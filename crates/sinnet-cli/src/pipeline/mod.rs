//! The subcommands for spaCy's pipelines.
//!
//! `predict` takes [`Record`](crate::stream::Record)s from a stream, and hands their documents to `output`.
//! `evaluate` scores the documents from `gold`. It and `inspect` print tables.

mod evaluate;
mod gold;
mod inspect;
mod options;
mod output;
mod predict;
mod replacing;

use std::path::{Path, PathBuf};

pub(crate) use evaluate::evaluate;
pub(crate) use gold::is_annotated_file;
pub(crate) use inspect::inspect;
pub(crate) use options::{Components, Scoring, print_notes};
pub(crate) use predict::predict;
use sinnet::{Device, Error, Result};
use sinnet_pipeline::find_pipeline;

use crate::arguments::{Cli, Command};

/// The folder of the pipeline that the command is to work on, if it is given one.
///
/// It fails if the subcommand, or one of the options that all share, is not for pipelines.
pub(crate) fn find(cli: &Cli) -> Result<Option<PathBuf>> {
    match &cli.command {
        Command::Train(train) if folder_of(&train.config).is_some() => {
            let problem = "this is a spaCy pipeline, and `train` takes a config: to go on from it, name it with --from";
            return Err(Error::invalid(problem).at(train.config.display()));
        }
        Command::Embed(embed) => refuse_pipelines("embed", &[&embed.model])?,
        Command::Export(export) => refuse_pipelines("export", &[&export.model])?,
        Command::Compare(compare) => {
            refuse_pipelines("compare", &[&compare.first, &compare.second])?
        }
        Command::Optimize(optimize) => refuse_pipelines("optimize", &[&optimize.input])?,
        _ => {}
    }
    let Some(folder) = cli.command.model().and_then(folder_of) else { return Ok(None) };
    if cli.device != Device::Cpu {
        return Err(Error::invalid("a spaCy pipeline runs only on the CPU").at("--device"));
    }
    refuse_options(&[("--code", !cli.code.is_empty())])?;
    Ok(Some(folder))
}

/// A file that exists wins over a package with its name.
fn folder_of(source: &Path) -> Option<PathBuf> {
    if source.is_file() { None } else { find_pipeline(source) }
}

/// For a model that is no pipeline: fails if nothing has its name, and that could be a package's.
pub(crate) fn check_is_no_missing_package(source: &Path) -> Result<()> {
    let is_bare_name = source.components().count() == 1 && source.extension().is_none();
    if !is_bare_name || source.exists() {
        return Ok(());
    }
    let problem = "there is no model folder of this name, and no such spaCy pipeline is installed. \
        Give a folder's path, or activate the Python environment that has the pipeline";
    Err(Error::invalid(problem).at(source.display()))
}

fn refuse_pipelines(subcommand: &str, inputs: &[&Path]) -> Result<()> {
    let Some(source) = inputs.iter().find(|source| folder_of(source).is_some()) else {
        return Ok(());
    };
    let problem = format!(
        "this is a spaCy pipeline, which `{subcommand}` does not take: \
         only `predict`, `evaluate`, `inspect` and `train --from` do"
    );
    Err(Error::invalid(problem).at(source.display()))
}

/// Each option's name, with whether the user gave it.
pub(crate) type GivenOptions<'a> = &'a [(&'a str, bool)];

/// Fails if any of these options, which pipelines do not take, was given.
pub(crate) fn refuse_options(options: GivenOptions<'_>) -> Result<()> {
    refuse_first(options, "does not apply to a spaCy pipeline")
}

/// Fails if any of these options, which only pipelines take, was given.
pub(crate) fn refuse_pipeline_options(options: GivenOptions<'_>) -> Result<()> {
    refuse_first(options, "applies only to a spaCy pipeline, and this model is none")
}

/// Fails if any of these options was given, with its name and then `problem`.
pub(crate) fn refuse_first(options: GivenOptions<'_>, problem: &str) -> Result<()> {
    match options.iter().find(|(_, is_given)| *is_given) {
        Some((name, _)) => Err(Error::invalid(format!("{name} {problem}"))),
        None => Ok(()),
    }
}
