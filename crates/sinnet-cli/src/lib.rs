//! The `sinnet` command as a function, so that other programs can ship it with layers of their own.
#![forbid(unsafe_code)]

mod arguments;
mod init;
mod inspect;
mod interrupt;
mod onnx;
mod report;
mod train;

use std::ffi::OsString;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use arguments::{Cli, Command};

use sinnet::config::Registry;
use sinnet::{Error, ErrorKind, Result};
use sinnet_export::Convert;
use sinnet_train::TrainedModel;
use train::Join;

/// The exit code for bad input, the same as clap's for bad arguments.
const BAD_INPUT: u8 = 2;

/// Runs the command and returns its exit code. The first argument is the program's name, and
/// configs can call whatever `registry` holds.
pub fn run(arguments: impl IntoIterator<Item: Into<OsString>>, registry: &Registry) -> u8 {
    run_with_code(arguments, None, None, |files| match files {
        [] => Ok(registry.clone()),
        _ => Err(Error::invalid(
            "--code runs Python, so it needs the Python package: use `python -m sinnet`",
        )),
    })
}

/// Like [`run`], for a program that can make a registry from the files that `--code` names, can
/// `convert` layers of its own to ONNX, and can `join` other workers.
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
        Err(error) if matches!(error.kind(), ErrorKind::Io(io) if io.kind() == io::ErrorKind::BrokenPipe) => {
            0
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {}", report::printable(&error.to_string()));
            BAD_INPUT
        }
    }
}

fn execute(
    cli: Cli,
    mut registry: Registry,
    convert: Option<Convert>,
    join: Option<Join>,
) -> Result<u8> {
    sinnet_export::register_layers(&mut registry);
    let registry = &registry;
    cli.threads.map_or(Ok(()), sinnet::set_num_threads)?;
    sinnet::num_threads()?;
    let is_training = matches!(cli.command, Command::Train(_));
    let device = if is_training { train::own_device(cli.device)? } else { cli.device };
    let ops = sinnet::get_ops(device)?;
    let only_reads = matches!(cli.command, Command::Evaluate { .. } | Command::Predict { .. });
    if !only_reads {
        interrupt::clean_up_on_signals()?;
    }
    match cli.command {
        Command::Init { task, output } => init::write(task, output.as_deref())?,
        Command::Train(arguments) => return arguments.run(registry, &ops, join),
        Command::Evaluate { model, data, json, encoding } => {
            let model = TrainedModel::open(model, registry, &ops)?.with_encoding(encoding);
            let scores = model.evaluate(data)?;
            let text = match json {
                true => serde_json::to_string_pretty(&scores).map_err(Error::invalid)?,
                false => report::scores(&scores),
            };
            writeln!(io::stdout(), "{text}")?;
        }
        Command::Predict { model, file, format, encoding } => {
            let model = TrainedModel::open(model, registry, &ops)?.with_encoding(encoding);
            let format = format.map(Into::into);
            let output = BufWriter::new(io::stdout().lock());
            match file.filter(|file| file != Path::new("-")) {
                Some(path) => model.predict_file(path, format, output)?,
                None => model.predict(io::stdin().lock(), "<stdin>", format, output)?,
            }
        }
        Command::Inspect { path, plan: true, overrides, .. } if overrides.is_empty() => {
            let model = TrainedModel::open(path, registry, &ops)?;
            writeln!(
                io::stdout(),
                "{}",
                model.model().compile()?.describe(&model.sample_input()?)?
            )?;
        }
        Command::Inspect { plan: true, .. } => {
            return Err(Error::invalid("--plan is for a model folder, which takes no overrides"));
        }
        Command::Export(arguments) => arguments.run(registry, &ops, convert)?,
        Command::Inspect { path, svg, overrides, .. } => {
            inspect::run(&path, svg.as_deref(), &overrides, registry)?
        }
        Command::Compare(arguments) => return arguments.run(),
        Command::Optimize(arguments) => return arguments.run(),
    }
    Ok(0)
}

/// Runs the Rust in the README and the manual as doc tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/models.md")]
#[doc = include_str!("../../../docs/config.md")]
#[doc = include_str!("../../../docs/gpu.md")]
#[doc = include_str!("../../../docs/distributed.md")]
#[doc = include_str!("../../../docs/deploying.md")]
#[doc = include_str!("../../../docs/onnx.md")]
#[doc = include_str!("../../../docs/onnx-rules.md")]
struct Manual;
