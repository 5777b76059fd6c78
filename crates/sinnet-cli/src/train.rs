//! `sinnet train`, alone or as one of the workers that `torchrun` starts.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use sinnet::config::Registry;
use sinnet::{Device, Error, Ops, Result};
use sinnet_train::{Ending, Trainer, Workers, load_config};

use crate::interrupt::Interrupt;
use crate::report::Progress;

#[derive(clap::Args)]
pub(crate) struct Train {
    /// The config file.
    config: PathBuf,
    /// The model folder to write.
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Go on from the folder's checkpoint, with the same config and overrides.
    #[arg(long)]
    resume: bool,
    /// Start anew even if the folder's run is unfinished, and discard that run.
    #[arg(long, conflicts_with = "resume")]
    #[expect(dead_code)]
    overwrite: bool,
    #[arg(skip)]
    pub(crate) overrides: Vec<(String, String)>,
}

/// Links this process, which computes on a device, to `torchrun`'s other workers.
pub type Join = fn(Device) -> Result<Arc<dyn Workers>>;

/// A number that `torchrun` gives its workers, or zero outside it.
fn from_torchrun(name: &str) -> Result<usize> {
    match env::var(name) {
        Ok(text) if env::var_os("TORCHELASTIC_RUN_ID").is_some() => {
            text.parse().map_err(|_| Error::mismatch(format!("{name} to be a whole number"), text))
        }
        _ => Ok(0),
    }
}

/// The device of this worker: those on one machine take the GPUs in turn.
pub(crate) fn own_device(first: Device) -> Result<Device> {
    Ok(match first {
        Device::Cuda(number) => Device::Cuda(number.saturating_add(from_torchrun("LOCAL_RANK")?)),
        other => other,
    })
}

impl Train {
    /// Trains, and returns the exit code.
    pub(crate) fn run(self, registry: &Registry, ops: &Ops, join: Option<Join>) -> Result<u8> {
        let config = load_config(&self.config, &self.overrides)?;
        // Joining comes before reading, so that the others notice if this worker stops on bad data.
        let workers = match (from_torchrun("WORLD_SIZE")?, join) {
            (0 | 1, _) => None,
            (_, Some(join)) => Some(join(ops.device())?),
            (_, None) => {
                return Err(Error::invalid(
                    "training on several workers needs the Python package: use `torchrun -m sinnet`",
                ));
            }
        };
        let is_restart = from_torchrun("TORCHELASTIC_RESTART_COUNT")? > 0;
        let mut trainer = Trainer::new(&config, registry, ops)?.resume(self.resume || is_restart);
        let progress =
            workers.as_ref().is_none_or(|workers| workers.rank() == 0).then(Progress::new);
        if let Some(workers) = workers {
            trainer = trainer.workers(workers);
        }

        let (interrupt, _watch) = Interrupt::watch()?;
        let request = interrupt.clone();
        let outcome =
            trainer.stop_when(move || request.has_arrived()).run(&self.output, |event| {
                if let Some(progress) = &progress {
                    progress.show(event);
                }
            })?;
        if let Some(progress) = &progress {
            progress.finish(&outcome, &self.output);
        }
        Ok(if outcome.ending == Ending::Interrupted { interrupt.exit_code() } else { 0 })
    }
}
