//! `checkpoint.bin`: all that a run needs to go on as if it had never stopped.
//!
//! It has a line with the version and a checksum, a line of JSON, the weights, and the optimizer's
//! state. After a refit it ends with the JSON, since more epochs would have to start over anyway.
//!
//! The file is four or five times the size of the model, so it is never held in memory as a whole.

use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};

use serde::{Deserialize, Serialize};
use sinnet::config::Json;
use sinnet::{Error, ModelDict, Result};

use super::difference::{first_difference, first_difference_either_way};
use super::progress::Progress;
use super::session::Session;
use crate::folder::{CHECKPOINT_START, load_keeping_ties};

/// The version that is written. Version 1 is the same, except that it has no tables whose rows are
/// behind. Each version has a checkpoint in `tests/fixtures`, which every later release must resume.
const VERSION: u32 = 2;
/// Keeps a file that is no checkpoint from being read whole in search of a line's end.
const MAX_FIRST_LINE_BYTES: u64 = 100;

/// Settings that decide only when a run stops or saves, and so may change on resuming.
const FREE_SETTINGS: [&str; 6] =
    ["max_epochs", "max_steps", "logger", "patience", "min_gain", "checkpoint_minutes"];

/// The second line of the file. The model and the optimizer's state follow it.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    settings: Json,
    data_checksum: u32,
    pub(super) progress: Progress,
    model_bytes: usize,
    /// Whether the run had no epochs left. Sinnet 0.1.0 did not record that.
    #[serde(default)]
    pub(super) finished: Option<bool>,
    /// The ids of the launchers whose workers wrote it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) launchers: Vec<u32>,
}

/// The settings that must not change when a run is resumed.
fn fixed_settings(session: &Session) -> Result<Json> {
    let mut settings = session.compared_sections()?;
    if let Some(training) = settings["training"].as_object_mut() {
        // A pipeline's config does not have the defaults of Sinnet's own keys.
        for (key, default) in &session.settings.defaults {
            training.entry(key).or_insert(default.clone());
        }
        training.retain(|key, _| !FREE_SETTINGS.contains(&key.as_str()));
    }
    Ok(settings)
}

pub(super) fn to_bytes(session: &Session, progress: &Progress) -> Result<Vec<u8>> {
    let mut output = io::Cursor::new(Vec::new());
    write(&mut output, session, progress, &[])?;
    Ok(output.into_inner())
}

pub(super) fn write(
    output: &mut (impl Write + Seek),
    session: &Session,
    progress: &Progress,
    launchers: &[u32],
) -> Result<()> {
    let model = if progress.has_refitted() { None } else { Some(session.model().to_dict()?) };
    // The header has the size of the weights, so they are first written to nowhere.
    let mut measured = ChecksumWriter::new(io::sink());
    if let Some(model) = &model {
        model.write_to(&mut measured)?;
    }
    let ending = progress.ending(&session.settings.stopping);
    let header = Header {
        settings: fixed_settings(session)?,
        data_checksum: session.checksum,
        progress: progress.clone(),
        model_bytes: measured.len,
        finished: Some(ending.is_some()),
        launchers: launchers.to_vec(),
    };

    // The checksum comes first in the file, but is known last.
    let first_line = |checksum: u32| format!("{CHECKPOINT_START}{VERSION} {checksum:08x}\n");
    output.write_all(first_line(0).as_bytes())?;
    let mut rest = ChecksumWriter::new(&mut *output);
    writeln!(rest, "{}", serde_json::to_string(&header).map_err(Error::invalid)?)?;
    if let Some(model) = &model {
        model.write_to(&mut rest)?;
        session.settings.optimizer.write_state(session.model(), &mut rest)?;
    }
    let checksum = rest.hasher.finalize();
    output.rewind()?;
    Ok(output.write_all(first_line(checksum).as_bytes())?)
}

/// Reads no further than the header, and so does not check the file's checksum.
pub(super) fn read_header(input: &mut impl BufRead) -> Result<Header> {
    read_first_line(input)?;
    serde_json::from_str(&read_line(input)?).map_err(|_| corrupt())
}

/// Loads the weights and the optimizer's state into `session`, which must be set up as the saved one.
pub(super) fn load(input: &mut (impl BufRead + Seek), session: &mut Session) -> Result<Progress> {
    let checksum = read_first_line(input)?;
    // Nothing is loaded until the whole file has passed the checksum.
    let header_start = input.stream_position()?;
    let mut rest = ChecksumWriter::new(io::sink());
    io::copy(input, &mut rest)?;
    if rest.hasher.finalize() != checksum {
        return Err(corrupt());
    }
    input.seek(SeekFrom::Start(header_start))?;

    let header_line = read_line(input)?;
    let header: Header = serde_json::from_str(&header_line).map_err(Error::invalid)?;
    let state_bytes = rest.len.checked_sub(header_line.len()).ok_or_else(corrupt)?;
    let optimizer_bytes = state_bytes.checked_sub(header.model_bytes).ok_or_else(corrupt)?;
    check_same_run(&header, session).map_err(|error| match header.finished {
        // This is all that a run leaves which was killed before its first checkpoint.
        Some(true) => Error::invalid(format!(
            "{error}. The run in this folder is finished: to start another, leave out --resume"
        )),
        _ => error,
    })?;

    let progress = header.progress;
    if progress.refit.is_some() && session.settings.stopping.ending(&progress.epochs).is_none() {
        // The limits were raised, but the weights from before the refit are gone.
        return Ok(Progress::default());
    }
    if progress.has_refitted() {
        return Ok(progress);
    }
    session.is_refitting = progress.refit.is_some();
    let model = &session.built.model;
    load_keeping_ties(model, &ModelDict::read_from(input, header.model_bytes)?)?;
    session.settings.optimizer.read_state(model, input, optimizer_bytes)?;
    Ok(progress)
}

fn check_same_run(header: &Header, session: &Session) -> Result<()> {
    // A checkpoint lacks the keys that a later Sinnet has added. Its run had their defaults.
    let mut saved = header.settings.clone();
    if let Some(training) = saved.get_mut("training").and_then(Json::as_object_mut) {
        for (key, default) in &session.settings.defaults {
            if !FREE_SETTINGS.contains(&key.as_str()) {
                training.entry(key).or_insert(default.clone());
            }
        }
    }
    let present = fixed_settings(session)?;
    // A task's config has every key. A pipeline's may gain one, such as a score's weight.
    let difference = if session.counts_steps() {
        first_difference_either_way(&saved, &present)
    } else {
        first_difference(&saved, &present)
    };
    if let Some(difference) = difference {
        let path = &difference.path;
        return Err(Error::invalid(if difference.is_section() {
            format!("cannot resume, since {path} has changed")
        } else {
            format!(
                "cannot resume, since {path} was {} and is now {}",
                difference.left, difference.right
            )
        }));
    }
    if header.data_checksum != session.checksum {
        let source = match session.settings.sources[..] {
            _ if session.counts_steps() => ", the labels, the tokenizer or a source",
            [] if session.task().encoder().is_some() => ", or the encoder,",
            [] => "",
            _ => ", or the model that it starts from,",
        };
        return Err(Error::invalid(format!(
            "cannot resume, since the training or development data{source} has changed"
        )));
    }
    Ok(())
}

/// Fails if a newer Sinnet wrote the file, and for no other fault of its content.
pub(super) fn refuse_newer_version(input: &mut impl BufRead) -> Result<()> {
    let mut start = Vec::new();
    input.take(MAX_FIRST_LINE_BYTES).read_to_end(&mut start)?;
    check_not_newer(&String::from_utf8_lossy(&start))
}

/// Looks only at the version, since a newer one may have changed all that follows it.
fn check_not_newer(start: &str) -> Result<()> {
    let Some(rest) = start.strip_prefix(CHECKPOINT_START) else { return Ok(()) };
    match rest.split_whitespace().next().map(str::parse::<u32>) {
        Some(Ok(version)) if version > VERSION => Err(Error::invalid(format!(
            "a checkpoint of version {version} needs a newer Sinnet: \
             upgrade to go on with its run, or train into another folder"
        ))),
        _ => Ok(()),
    }
}

/// Checks the version, and returns the checksum.
fn read_first_line(input: &mut impl BufRead) -> Result<u32> {
    let line = read_line(&mut input.take(MAX_FIRST_LINE_BYTES))?;
    check_not_newer(&line)?;
    let numbers = line.trim_end().strip_prefix(CHECKPOINT_START).ok_or_else(corrupt)?;
    let (version, checksum) = numbers.split_once(' ').ok_or_else(corrupt)?;
    if !version.parse().is_ok_and(|version| (1..=VERSION).contains(&version)) {
        return Err(corrupt());
    }
    u32::from_str_radix(checksum, 16).map_err(|_| corrupt())
}

/// A whole line, with its end.
fn read_line(input: &mut impl BufRead) -> Result<String> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line)?;
    if !line.ends_with(b"\n") {
        return Err(corrupt());
    }
    String::from_utf8(line).map_err(|_| corrupt())
}

fn corrupt() -> Error {
    Error::invalid("the checkpoint is cut off or corrupt")
}

/// Passes bytes on, and keeps their count and checksum.
struct ChecksumWriter<W> {
    output: W,
    len: usize,
    hasher: crc32fast::Hasher,
}

impl<W> ChecksumWriter<W> {
    fn new(output: W) -> Self {
        Self { output, len: 0, hasher: crc32fast::Hasher::new() }
    }
}

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.output.write(bytes)?;
        self.len += written;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
