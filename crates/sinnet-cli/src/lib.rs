//! The `sinnet` command as a function, so that other programs can ship it with layers and tasks of
//! their own.
#![forbid(unsafe_code)]

mod arguments;
mod columns;
mod drawing;
mod encoder;
mod evaluate;
mod init;
mod inspect;
mod interrupt;
mod onnx;
mod pipeline;
mod predict;
mod quantize;
mod report;
mod stream;
mod train;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arguments::{Cli, Command};
#[doc(hidden)]
pub use init::templates;
#[doc(hidden)]
pub use inspect::outline_of;
#[doc(hidden)]
pub use onnx::ComparisonBar;
#[doc(hidden)]
pub use report::Progress;
use sinnet::config::Registry;
use sinnet::{Error, ErrorKind, Ops, Passes, Result};
use sinnet_export::Convert;
use sinnet_train::TrainedModel;
use sinnet_transformer::Encoder;
use train::Join;

/// The exit code for bad input, the same as clap's for bad arguments.
const BAD_INPUT: u8 = 2;

/// Runs the command and returns its exit code. The first argument is the program's name, and
/// configs can use the layers, tasks and other functions that `registry` holds.
pub fn run(arguments: impl IntoIterator<Item: Into<OsString>>, registry: &Registry) -> u8 {
    run_with_code(arguments, None, None, |files| match files {
        [] => Ok(registry.clone()),
        _ => Err(Error::invalid(
            "--code runs Python, so it needs the Python package: use `python -m sinnet`",
        )),
    })
}

/// Like [`run`], with what the Python package adds.
///
/// `registry` makes the registry from the files that `--code` names. `convert` turns Python's
/// layers into ONNX, and `join` links this process to other workers.
#[doc(hidden)]
pub fn run_with_code(
    arguments: impl IntoIterator<Item: Into<OsString>>,
    convert: Option<Convert>,
    join: Option<Join>,
    registry: impl FnOnce(&[PathBuf]) -> Result<Registry>,
) -> u8 {
    let cli = match Cli::read(arguments.into_iter().map(Into::into)) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { BAD_INPUT } else { 0 };
        }
    };
    match registry(&cli.code).and_then(|registry| execute(cli, registry, convert, join)) {
        Ok(code) => code,
        // Whoever reads the output, such as `head`, has seen enough.
        Err(error) if is_broken_pipe(&error) => 0,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {}", report::printable(&error.to_string()));
            BAD_INPUT
        }
    }
}

fn is_broken_pipe(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe)
}

fn execute(
    cli: Cli,
    mut registry: Registry,
    convert: Option<Convert>,
    join: Option<Join>,
) -> Result<u8> {
    sinnet_export::register_layers(&mut registry);
    let registry = &registry;
    if encoder::is_named(&cli)? {
        prepare_process(&cli)?;
        encoder::execute(&cli.command)?;
        return Ok(0);
    }
    let pipeline_folder = pipeline::find(&cli)?;
    let ops = &prepare_process(&cli)?;
    if let Some(folder) = pipeline_folder {
        execute_with_pipeline(&cli.command, &folder)?;
        return Ok(0);
    }
    if let Some(model) = cli.command.model() {
        pipeline::check_is_no_missing_package(model)?;
    }
    match cli.command {
        Command::Init { task, output } => init::write(task, output.as_deref())?,
        Command::Train(arguments) => return arguments.run(registry, ops, join),
        Command::Evaluate(arguments) => arguments.run(registry, ops)?,
        Command::Predict(arguments) => arguments.run(registry, ops)?,
        Command::Embed(arguments) => return Err(arguments.lacks_encoder()),
        Command::Inspect { path, plan: true, overrides, .. } => {
            if !overrides.is_empty() {
                let message = "--plan is for a model folder, which takes no overrides";
                return Err(Error::invalid(message));
            }
            describe_plan(&TrainedModel::open(path, registry, ops)?)?;
        }
        Command::Inspect { path, svg, overrides, .. } => {
            inspect::run(&path, svg.as_deref(), &overrides, registry)?
        }
        Command::Export(arguments) => arguments.run(registry, ops, convert)?,
        Command::SaveEncoder(arguments) => arguments.run(registry, ops)?,
        Command::Compare(arguments) => return arguments.run(),
        Command::Optimize(arguments) => return arguments.run(),
    }
    Ok(0)
}

fn execute_with_pipeline(command: &Command, folder: &Path) -> Result<()> {
    match command {
        Command::Predict(arguments) => pipeline::predict(folder, arguments),
        Command::Evaluate(arguments) => pipeline::evaluate(folder, arguments),
        Command::SaveEncoder(arguments) => arguments.run_with_pipeline(folder),
        Command::Inspect { svg, plan, overrides, .. } => {
            let has_overrides = !overrides.is_empty();
            pipeline::refuse_options(&[("--svg", svg.is_some()), ("an override", has_overrides)])?;
            pipeline::inspect(folder, *plan)
        }
        _ => unreachable!("the other subcommands refuse a pipeline"),
    }
}

/// Sets up the threads and the handling of signals, and returns the operations of the device.
fn prepare_process(cli: &Cli) -> Result<Ops> {
    if let Some(threads) = cli.threads {
        sinnet::set_num_threads(threads)?;
    }
    // This reports a bad `SINNET_NUM_THREADS` before any work is done.
    sinnet::num_threads()?;

    let is_training = matches!(cli.command, Command::Train(_));
    let device = if is_training { train::own_device(cli.device)? } else { cli.device };
    let ops = sinnet::get_ops(device)?;

    let only_reads = match &cli.command {
        Command::Evaluate(arguments) => arguments.writes_no_file(),
        Command::Predict(arguments) => arguments.output().is_none(),
        Command::Embed(arguments) => arguments.output().is_none(),
        _ => false,
    };
    if !only_reads {
        interrupt::clean_up_on_signals()?;
    }
    Ok(ops)
}

fn describe_plan(model: &TrainedModel) -> Result<()> {
    let passes = if model.encoder().is_ok() { Encoder::passes() } else { Passes::default() };
    let steps = model.model().compile_with(passes)?.describe(&model.sample_input()?)?;
    Ok(writeln!(io::stdout(), "{steps}")?)
}

/// Runs the Rust in the README and the manual as doc tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/classifiers.md")]
#[doc = include_str!("../../../docs/pipelines.md")]
#[doc = include_str!("../../../docs/encoders.md")]
#[doc = include_str!("../../../docs/models.md")]
#[doc = include_str!("../../../docs/config.md")]
#[doc = include_str!("../../../docs/tasks.md")]
#[doc = include_str!("../../../docs/gpu.md")]
#[doc = include_str!("../../../docs/distributed.md")]
#[doc = include_str!("../../../docs/deploying.md")]
#[doc = include_str!("../../../docs/onnx.md")]
#[doc = include_str!("../../../docs/onnx-rules.md")]
struct Manual;
