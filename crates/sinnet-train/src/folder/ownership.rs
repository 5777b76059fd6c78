//! Checks that saving will overwrite only what Sinnet wrote.

use std::fs;
use std::io::Read;
use std::path::Path;

use sinnet::{Error, Result};

use super::files::{
    CHECKPOINT, CHECKPOINT_START, CONFIG, CURVES, CURVES_START, META, MODEL, STANDARD_FILES,
    open_file, read,
};
use super::meta::{has_our_meta, is_from_spacy, is_of_pipeline, listed_task_files};

/// An empty file that tells our subfolder `previous` from a user's folder of that name.
pub(super) const PREVIOUS_MARK: &str = ".sinnet-previous";

/// Fails if saving the standard files would overwrite somebody's work.
pub(super) fn check_standard_files(folder: &Path) -> Result<()> {
    let meta = read(folder, META).unwrap_or_default();
    if is_from_spacy(&meta) {
        let problem = "spaCy saved the pipeline in this folder, and Sinnet replaces only its own: choose another folder";
        return Err(Error::invalid(problem).at(folder.display()));
    }
    if holds_only_encoder(folder) {
        let problem = "this folder holds a pretrained encoder, which a trained model would hide: choose another folder";
        return Err(Error::invalid(problem).at(folder.display()));
    }
    let has_our_meta = has_our_meta(folder);
    // After a killed save, the `meta.json` in place may still be that of a task.
    let has_only_pipeline =
        is_of_pipeline(&meta) && is_of_pipeline(&fs::read(folder.join(META)).unwrap_or_default());
    for name in STANDARD_FILES {
        let is_ours = match name {
            CHECKPOINT => begins_with(folder, name, CHECKPOINT_START),
            CURVES => begins_with(folder, name, CURVES_START),
            MODEL => has_our_meta && !has_only_pipeline,
            _ => has_our_meta,
        };
        if !is_ours {
            check_nothing_to_lose(folder, name)?;
        }
    }
    // Sinnet writes no comments, so any that are there are somebody's work.
    let config = read(folder, CONFIG).unwrap_or_default();
    let is_comment = |line: &[u8]| matches!(line.trim_ascii_start(), [b'#' | b';', ..]);
    if config.split(|&byte| byte == b'\n').any(is_comment) {
        return Err(refusal(folder, &format!("{CONFIG} has comments that would be lost")));
    }
    Ok(())
}

/// Whether this is a Hugging Face folder. Once it has a `config.cfg`, it would not be loaded as one.
fn holds_only_encoder(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).is_file();
    let has_weights = has("model.safetensors") || has("model.safetensors.index.json");
    has("config.json") && has_weights && !has(CONFIG)
}

/// Fails if saving a task's files would overwrite one that the folder's `meta.json` does not list.
pub(super) fn check_task_files<'a>(
    folder: &Path,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<()> {
    let listed = listed_task_files(folder);
    // Those that the new task lacks will be removed.
    for name in &listed {
        check_subfolders(folder, name, &listed)?;
    }
    for name in names {
        if !listed.iter().any(|listed| listed == name) {
            check_subfolders(folder, name, &listed)?;
            check_nothing_to_lose(folder, name)?;
        }
    }
    Ok(())
}

/// Fails if a file or a link is where the file `name` needs a subfolder, unless it is one of `ours`.
/// Through a link, saving would change another folder.
fn check_subfolders(folder: &Path, mut name: &str, ours: &[String]) -> Result<()> {
    while let Some((subfolder, _)) = name.rsplit_once('/') {
        let is_taken = folder.join(subfolder).symlink_metadata().is_ok_and(|entry| !entry.is_dir());
        if is_taken && !ours.iter().any(|own| own == subfolder) {
            let reason = format!("{subfolder} must be a subfolder, but is a file or a link");
            return Err(refusal(folder, &reason));
        }
        name = subfolder;
    }
    Ok(())
}

/// Fails unless the subfolder `previous` is missing, empty or ours.
pub(super) fn check_previous(previous: &Path) -> Result<()> {
    let is_missing = previous.symlink_metadata().is_err();
    let is_empty = fs::read_dir(previous).is_ok_and(|mut entries| entries.next().is_none());
    let is_ours = previous.join(PREVIOUS_MARK).exists();
    if !is_missing && !is_empty && !is_ours {
        let error = Error::invalid(
            "the last run would be kept here, but Sinnet did not make this: move it or choose another folder",
        );
        return Err(error.at(previous.display()));
    }
    check_standard_files(previous)
}

fn check_nothing_to_lose(folder: &Path, name: &str) -> Result<()> {
    let has_content =
        folder.join(name).symlink_metadata().is_ok_and(|file| file.is_dir() || file.len() > 0);
    if has_content {
        let reason = format!("{name} would be overwritten, but nothing shows that Sinnet wrote it");
        return Err(refusal(folder, &reason));
    }
    Ok(())
}

fn refusal(folder: &Path, reason: &str) -> Error {
    Error::invalid(format!("{reason}: move the file or choose another folder")).at(folder.display())
}

fn begins_with(folder: &Path, name: &str, start: &str) -> bool {
    let Ok(mut file) = open_file(folder, name) else { return false };
    let mut head = vec![0; start.len()];
    file.read_exact(&mut head).is_ok() && head == start.as_bytes()
}
