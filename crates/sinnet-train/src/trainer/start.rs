//! Whether a run starts anew or resumes, and what becomes of the run that is already in its folder.

use std::io::BufReader;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sinnet::config::Config;
use sinnet::{Error, Result};

use super::checkpoint::{self, Header};
use super::stopping::Stopping;
use crate::folder::{self, CHECKPOINT, CONFIG, Keep, METRICS, PREVIOUS, Writer};

/// What the caller has asked for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) resume: bool,
    pub(super) overwrite: bool,
    /// Whether a launcher, such as `torchrun`, has started its workers again after a failure.
    pub(super) is_restart: bool,
    /// An id for the launcher on each machine, which stays the same over its restarts.
    pub(super) launchers: Vec<u32>,
}

impl Request {
    /// Adds another worker's request. After a failure, not every machine may know that it was restarted.
    pub(super) fn merge(&mut self, other: &Self) {
        self.resume |= other.resume;
        self.overwrite |= other.overwrite;
        self.is_restart |= other.is_restart;
        self.launchers.extend(&other.launchers);
        self.launchers.sort_unstable();
        self.launchers.dedup();
    }
}

#[derive(PartialEq)]
pub(super) enum Start {
    Anew,
    FromCheckpoint,
}

/// Decides how to start, and tells `writer` which files to keep. Refuses to lose an unfinished run.
pub(super) fn decide(request: &Request, writer: &mut Writer) -> Result<Start> {
    if request.resume && request.overwrite {
        return Err(Error::invalid("a run cannot both resume and overwrite"));
    }
    if !writer.has(CHECKPOINT) && !writer.has_model() {
        return Ok(Start::Anew);
    }
    if !writer.has(CHECKPOINT) {
        if request.resume {
            let error = Error::invalid("this file is missing, so there is nothing to resume from");
            return Err(error.at(writer.folder().join(CHECKPOINT).display()));
        }
        writer.keep_as_previous(Keep::Everything)?;
        return Ok(Start::Anew);
    }

    // The run of a newer Sinnet is not damaged, so it must not get the advice to discard it.
    if !request.overwrite {
        let file = folder::open_file(writer.folder(), CHECKPOINT)?;
        checkpoint::refuse_newer_version(&mut BufReader::new(file))
            .map_err(|error| error.at(writer.folder().join(CHECKPOINT).display()))?;
    }
    let file = folder::open_file(writer.folder(), CHECKPOINT)?;
    match checkpoint::read_header(&mut BufReader::new(file)) {
        Ok(header) => decide_from_checkpoint(request, &header, writer),
        Err(_) if request.overwrite => {
            // The model may be that of a finished run.
            if writer.has_model() {
                writer.keep_as_previous(Keep::AllButCheckpoint)?;
            }
            Ok(Start::Anew)
        }
        Err(error) => {
            let error = Error::invalid(format!("{error}; to discard its run, pass --overwrite"));
            Err(error.at(writer.folder().join(CHECKPOINT).display()))
        }
    }
}

fn decide_from_checkpoint(
    request: &Request,
    header: &Header,
    writer: &mut Writer,
) -> Result<Start> {
    // A launch that failed before its first save must not take up the run that was there before it.
    let is_own_launch = header.launchers.iter().any(|id| request.launchers.contains(id));
    let resumes = request.resume || (request.is_restart && is_own_launch);

    if !resumes && is_finished(header, writer.folder()) {
        // A run that has lost its model must not take the place of one that has not.
        if writer.has_all_of_model() || !writer.has(PREVIOUS) {
            writer.keep_as_previous(Keep::Everything)?;
        }
        return Ok(Start::Anew);
    }
    if !resumes && !request.overwrite {
        let error = Error::invalid(
            "its run is unfinished: pass --resume to go on with it, or --overwrite to discard it",
        );
        return Err(error.at(writer.folder().display()));
    }
    if has_unkept_earlier_model(header, writer) {
        writer.keep_as_previous(Keep::AllButCheckpoint)?;
    }
    Ok(if resumes { Start::FromCheckpoint } else { Start::Anew })
}

fn is_finished(header: &Header, folder: &Path) -> bool {
    if let Some(finished) = header.finished {
        return finished;
    }
    // An older checkpoint does not say, but one from the end of an epoch was saved with its config.
    // If that cannot be read, the run counts as unfinished, so that it is not discarded unasked.
    let is_at_end_of_epoch = header.progress.batches == 0;
    is_at_end_of_epoch && has_reached_saved_limits(header, folder).unwrap_or(false)
}

/// Whether the run is over by the `max_epochs` and `patience` of the folder's config.
fn has_reached_saved_limits(header: &Header, folder: &Path) -> Result<bool> {
    let config = Config::from_bytes(&folder::read(folder, CONFIG)?, CONFIG)?;
    let stopping = Stopping {
        limit: read_count(&config, "training.max_epochs")?,
        patience: read_count(&config, "training.patience")?,
        ..Stopping::default()
    };
    Ok(header.progress.ending(&stopping).is_some())
}

fn read_count(config: &Config, path: &str) -> Result<u64> {
    let value = config.get(path)?;
    let count = value.as_f64().ok_or_else(|| Error::mismatch("a number", &value))?;
    Ok(count as u64)
}

/// Whether the checkpoint's run has saved no epoch yet, and lies beside the only copy of the model
/// of the run before. Sinnet 0.1.0 left such folders when a second run was stopped early.
fn has_unkept_earlier_model(header: &Header, writer: &Writer) -> bool {
    header.progress.saved().is_none() && writer.has(METRICS) && !writer.has(PREVIOUS)
}
