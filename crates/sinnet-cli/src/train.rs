//! `sinnet train`, alone or as one of the workers that `torchrun` starts.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sinnet::config::{Json, Registry};
use sinnet::{Device, Error, Ops, Result};
use sinnet_train::{Ending, Trainer, Workers, load_config, set_tokenizer_source};

use crate::interrupt::Watch;
use crate::report::Progress;

#[derive(clap::Args)]
pub(crate) struct Train {
    /// The config file.
    pub(crate) config: PathBuf,
    /// The model folder to write.
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Go on from the folder's checkpoint, with the same config and overrides.
    #[arg(long)]
    resume: bool,
    /// Start anew even if the folder's run is unfinished, and discard that run.
    #[arg(long, conflicts_with = "resume")]
    overwrite: bool,
    /// Start from a trained folder or a spaCy pipeline, and add any new labels; sets training.start_from.
    #[arg(long, value_name = "DIR")]
    from: Option<String>,
    /// For a spaCy config: take the tokenizer's rules from this pipeline.
    #[arg(long, value_name = "PIPELINE")]
    tokenizer: Option<String>,
    #[arg(skip)]
    pub(crate) overrides: Vec<(String, String)>,
}

/// Links this process, which computes on a device, to `torchrun`'s other workers.
pub type Join = fn(Device) -> Result<Arc<dyn Workers>>;

/// The number in an environment variable that `torchrun` sets, or zero outside `torchrun`.
fn from_torchrun(name: &str) -> Result<usize> {
    // Other programs set variables such as `WORLD_SIZE` too.
    if env::var_os("TORCHELASTIC_RUN_ID").is_none() {
        return Ok(0);
    }
    let Ok(text) = env::var(name) else { return Ok(0) };
    text.parse().map_err(|_| Error::mismatch(format!("{name} to be a whole number"), text))
}

/// A name for the `torchrun` that started this process, which stays the same over its restarts.
fn torchrun_name() -> Option<String> {
    let run_id = env::var("TORCHELASTIC_RUN_ID").ok()?;
    // The id is often just "none". The file is `LOGS/attempt_N/RANK/error.json`, and each launch
    // makes a new `LOGS`.
    let error_file = env::var_os("TORCHELASTIC_ERROR_FILE").unwrap_or_default();
    let logs = Path::new(&error_file).ancestors().nth(3).unwrap_or(Path::new(""));
    Some(format!("{run_id} {}", logs.display()))
}

/// The device of this worker: those on one machine take the GPUs in turn.
pub(crate) fn own_device(first: Device) -> Result<Device> {
    Ok(match first {
        Device::Cuda(number) => Device::Cuda(number.saturating_add(from_torchrun("LOCAL_RANK")?)),
        other => other,
    })
}

/// The link to the other workers, if `torchrun` has started several.
fn join_workers(join: Option<Join>, device: Device) -> Result<Option<Arc<dyn Workers>>> {
    if from_torchrun("WORLD_SIZE")? <= 1 {
        return Ok(None);
    }
    let Some(join) = join else {
        return Err(Error::invalid(
            "training on several workers needs the Python package: use `torchrun -m sinnet`",
        ));
    };
    join(device).map(Some)
}

impl Train {
    /// Trains, and returns the exit code.
    pub(crate) fn run(mut self, registry: &Registry, ops: &Ops, join: Option<Join>) -> Result<u8> {
        if let Some(folder) = self.from.take() {
            self.overrides.push(("training.start_from".into(), Json::from(folder).to_string()));
        }
        let mut config = load_config(&self.config, &self.overrides)?;
        if let Some(source) = &self.tokenizer {
            set_tokenizer_source(&mut config, source)?;
        }
        // Joining comes before reading, so that the others notice if this worker stops on bad data.
        let workers = join_workers(join, ops.device())?;
        let mut trainer =
            Trainer::new(&config, registry, ops)?.resume(self.resume).overwrite(self.overwrite);
        if let Some(name) = torchrun_name() {
            let is_restart = from_torchrun("TORCHELASTIC_RESTART_COUNT")? > 0;
            trainer = trainer.launched_by(&name, is_restart);
        }
        let is_first_worker = workers.as_ref().is_none_or(|workers| workers.rank() == 0);
        let mut progress = if is_first_worker { Some(Progress::new()) } else { None };
        if let Some(workers) = workers {
            trainer = trainer.workers(workers);
        }

        let watch = Watch::start();
        let outcome = trainer.stop_when(Watch::is_asked_to_stop).run(&self.output, |event| {
            if let Some(progress) = &mut progress {
                progress.show(event);
            }
        })?;
        if let Some(progress) = &progress {
            progress.finish(&outcome, &self.output);
        }
        Ok(if outcome.ending == Ending::Interrupted { watch.exit_code() } else { 0 })
    }
}
