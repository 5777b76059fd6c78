//! `meta.json`: the folder's format, the task's name, and the task's own state.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Map;
use sinnet::config::Json;
use sinnet::{Error, Result};

use super::files::{META, PREVIOUS, STANDARD_FILES, read};
use crate::pipeline;
use crate::task::{BuiltTask, TaskState};

const FORMAT_VERSION: u64 = 1;
/// Tells our `meta.json` from another program's.
const GENERATOR: &str = "sinnet";
/// The keys that are Sinnet's own. All others are the task's.
const RESERVED_KEYS: [&str; 4] = ["format_version", "generator", "task", "files"];

/// The content of `meta.json`, with the task's files that it lists.
pub(crate) struct Meta {
    pub(crate) task_name: String,
    pub(crate) state: TaskState,
}

#[derive(Deserialize)]
struct ReservedKeys {
    generator: String,
    task: String,
    #[serde(default)]
    files: Vec<String>,
}

impl Meta {
    /// Asks the task for its state, and checks that a folder can hold it.
    pub(crate) fn of(built: &BuiltTask) -> Result<Self> {
        let state = built.task.save()?;
        if let Some(key) = RESERVED_KEYS.iter().find(|key| state.fields.contains_key(**key)) {
            let message = format!("a task cannot save the key {key:?}, which is Sinnet's own");
            return Err(Error::invalid(message));
        }
        for name in state.file_names() {
            check_file_name(name, &built.name)?;
        }
        Ok(Self { task_name: built.name.clone(), state })
    }

    /// Records the scores of a pipeline, where spaCy has them.
    pub(crate) fn set_performance(&mut self, scores: &BTreeMap<String, f64>) {
        self.state.fields.insert("performance".into(), serde_json::json!(scores));
    }

    /// Records the step that a pipeline is from.
    pub(crate) fn set_step(&mut self, step: u64) {
        self.state.fields.insert("training_steps".into(), step.into());
    }

    /// Parses `meta.json`. The task's files are listed in the state, but are still empty.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let json: Json = serde_json::from_slice(bytes).map_err(Error::invalid)?;
        check_version(&json["format_version"])?;
        let reserved = ReservedKeys::deserialize(&json).map_err(Error::invalid)?;
        let mut state = TaskState::new(&json)?;
        state.fields.retain(|key, _| !RESERVED_KEYS.contains(&key.as_str()));
        for name in reserved.files {
            check_file_name(&name, &reserved.task)?;
            state.files.insert(name, Default::default());
        }
        Ok(Self { task_name: reserved.task, state })
    }

    pub(crate) fn to_json(&self) -> Result<String> {
        let mut json = Map::new();
        json.insert("format_version".into(), FORMAT_VERSION.into());
        json.insert("generator".into(), GENERATOR.into());
        // Format 1 has the labels before the task's name. A key keeps its first position.
        if let Some(labels) = self.state.fields.get("labels") {
            json.insert("labels".into(), labels.clone());
        }
        json.insert("task".into(), self.task_name.as_str().into());
        json.extend(self.state.fields.clone());
        if !self.state.files.is_empty() {
            json.insert("files".into(), self.state.file_names().collect());
        }
        Ok(serde_json::to_string_pretty(&json).map_err(Error::invalid)? + "\n")
    }
}

fn check_version(version: &Json) -> Result<()> {
    match version.as_u64() {
        Some(FORMAT_VERSION) => Ok(()),
        Some(newer) if newer > FORMAT_VERSION => Err(Error::invalid(format!(
            "format_version {newer} needs a newer Sinnet: this one reads up to {FORMAT_VERSION}"
        ))),
        _ => Err(Error::mismatch(format!("format_version {FORMAT_VERSION}"), version)),
    }
}

/// A task's file must lie in the folder itself, and be no other file's name on any system. Some
/// systems ignore case and final dots. A pipeline's files have the names of its components, and
/// may lie in subfolders.
fn check_file_name(name: &str, task: &str) -> Result<()> {
    if task == pipeline::NAME {
        return name.to_ascii_lowercase().split('/').try_for_each(check_plain_name);
    }
    check_plain_name(name)
}

fn check_plain_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.'));
    if name.is_empty() || !is_plain || name.starts_with('.') || name.ends_with('.') {
        return Err(Error::mismatch(
            "the name of a task's file to have only a-z, 0-9, `-`, `_` and inner dots",
            format!("{name:?}"),
        ));
    }
    if name == PREVIOUS || STANDARD_FILES.contains(&name) {
        let message =
            format!("a task cannot have a file {name:?}, since that name is Sinnet's own");
        return Err(Error::invalid(message));
    }
    Ok(())
}

/// Whether the folder has a `meta.json` that Sinnet wrote, of whatever version.
pub(super) fn has_our_meta(folder: &Path) -> bool {
    let Ok(bytes) = read(folder, META) else { return false };
    serde_json::from_slice::<Json>(&bytes).is_ok_and(|meta| meta["generator"] == GENERATOR)
}

/// Whether spaCy wrote this content of a `meta.json`. It keeps our keys when it saves a pipeline of
/// ours, but then the folder may have changes and files that we know nothing of.
pub(super) fn is_from_spacy(meta: &[u8]) -> bool {
    serde_json::from_slice::<Json>(meta).is_ok_and(|meta| meta.get("spacy_git_version").is_some())
}

/// Whether this content of a `meta.json` is that of a pipeline that Sinnet trained.
pub(super) fn is_of_pipeline(meta: &[u8]) -> bool {
    serde_json::from_slice::<ReservedKeys>(meta)
        .is_ok_and(|keys| keys.generator == GENERATOR && keys.task == pipeline::NAME)
}

/// The task's files that the folder's `meta.json` lists. There are none if that is missing,
/// damaged or another program's.
pub(crate) fn listed_task_files(folder: &Path) -> Vec<String> {
    task_files_in(&read(folder, META).unwrap_or_default())
}

/// [`listed_task_files`] for the content of a `meta.json`.
pub(crate) fn task_files_in(meta: &[u8]) -> Vec<String> {
    match serde_json::from_slice::<ReservedKeys>(meta) {
        Ok(ReservedKeys { generator, task, mut files }) if generator == GENERATOR => {
            files.retain(|name| check_file_name(name, &task).is_ok());
            files
        }
        _ => Vec::new(),
    }
}
