//! `checkpoint.bin`: all that a run needs to go on as if it had never stopped.
//!
//! Every random stream is a function of the seed and of the epoch or step, so those are its state.

use serde::{Deserialize, Serialize};
use sinnet::config::Json;
use sinnet::{Error, Result};

use super::Epoch;
use super::difference::{Difference, difference};
use super::session::Session;
use crate::folder::CHECKPOINT_START;
use crate::folder::load_keeping_ties;

const VERSION: u32 = 1;

/// Settings that decide only when a run stops or saves, and so may change on resuming.
const FREE_SETTINGS: [&str; 3] = ["max_epochs", "patience", "checkpoint_minutes"];

/// How far a run has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) epochs: Vec<Epoch>,
    /// The batches of the next epoch that are done, with their sums.
    pub(super) batches: usize,
    pub(super) loss: f64,
    pub(super) seconds: f64,
}

impl Progress {
    pub(super) fn best(&self) -> Option<&Epoch> {
        self.epochs.iter().rfind(|epoch| epoch.saved)
    }
}

/// The second line of the file. The model and the optimizer's state follow it.
#[derive(Serialize, Deserialize)]
struct Header {
    settings: Json,
    data_checksum: u32,
    progress: Progress,
    model_bytes: usize,
}

/// The settings that shape the weights. Data counts by its content, and not by its path.
fn settings(session: &Session) -> Result<Json> {
    let mut settings = session.sections()?;
    if let Some(training) = settings["training"].as_object_mut() {
        training.retain(|key, _| !FREE_SETTINGS.contains(&key.as_str()));
    }
    Ok(settings)
}

pub(super) fn to_bytes(session: &Session, progress: &Progress) -> Result<Vec<u8>> {
    let model = session.trained.model.to_bytes()?;
    let optimizer = session.settings.optimizer.state_to_bytes(&session.trained.model)?;
    let header = Header {
        settings: settings(session)?,
        data_checksum: session.data_checksum(),
        progress: progress.clone(),
        model_bytes: model.len(),
    };
    let header = serde_json::to_string(&header).map_err(Error::invalid)? + "\n";
    let (parts, mut hasher) = ([header.as_bytes(), &model, &optimizer], crc32fast::Hasher::new());
    parts.iter().for_each(|part| hasher.update(part));
    let first = format!("{CHECKPOINT_START}{VERSION} {:08x}\n", hasher.finalize());
    Ok([first.as_bytes(), parts[0], parts[1], parts[2]].concat())
}

/// Loads the weights and the optimizer's state into `session`, which must be set up as the saved one.
pub(super) fn load(bytes: &[u8], session: &mut Session) -> Result<Progress> {
    let corrupt = || Error::invalid("the checkpoint is cut off or corrupt");
    let (first, rest) =
        split_line(bytes.strip_prefix(CHECKPOINT_START.as_bytes()).ok_or_else(corrupt)?)
            .ok_or_else(corrupt)?;
    let (version, checksum) = first.split_once(' ').ok_or_else(corrupt)?;
    if version.parse::<u32>().map_err(|_| corrupt())? != VERSION {
        return Err(Error::invalid(format!(
            "a checkpoint of version {version} needs a newer Sinnet"
        )));
    }
    if u32::from_str_radix(checksum, 16) != Ok(crc32fast::hash(rest)) {
        return Err(corrupt());
    }
    let (header, state) = split_line(rest).ok_or_else(corrupt)?;
    let header: Header = serde_json::from_str(header).map_err(Error::invalid)?;
    let (model, optimizer) = state.split_at_checked(header.model_bytes).ok_or_else(corrupt)?;

    if let Some(Difference(path, saved, present)) =
        difference(&header.settings, &settings(session)?)
    {
        return Err(Error::invalid(match saved.is_object() || present.is_object() {
            true => format!("cannot resume, since {path} has changed"),
            false => format!("cannot resume, since {path} was {saved} and is now {present}"),
        }));
    }
    if header.data_checksum != session.data_checksum() {
        return Err(Error::invalid(
            "cannot resume, since the training or development data has changed",
        ));
    }
    load_keeping_ties(&session.trained.model, model)?;
    session.settings.optimizer.load_state(&session.trained.model, optimizer)?;
    Ok(header.progress)
}

fn split_line(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let end = bytes.iter().position(|&byte| byte == b'\n')?;
    Some((str::from_utf8(&bytes[..end]).ok()?, &bytes[end + 1..]))
}
