//! Reading a training config, with the command line's overrides.

use std::fs;
use std::path::Path;

use serde_json::json;
use sinnet::config::{Config, Json, parse_value};
use sinnet::{Error, Result};
use sinnet_pipeline::training::{fill_defaults, is_pipeline_config};

/// Reads a config file and applies overrides such as `("training.max_epochs", "3")`.
///
/// A value is JSON, or else plain text. A relative path in `[paths]` starts from the working
/// folder. One that is written in the file may also start from the file's own folder.
pub fn load_config(
    path: impl AsRef<Path>,
    overrides: &[(impl AsRef<str>, impl AsRef<str>)],
) -> Result<Config> {
    with_overrides(Config::from_disk(path)?, overrides)
}

/// [`load_config`] for a config that has been parsed already.
pub fn with_overrides(
    mut config: Config,
    overrides: &[(impl AsRef<str>, impl AsRef<str>)],
) -> Result<Config> {
    if is_pipeline_config(&config) {
        fill_defaults(&mut config)?;
    }
    for (key, text) in overrides {
        apply_override(&mut config, key.as_ref(), text.as_ref())?;
    }
    let is_overridden = |key: &str| overrides.iter().any(|(other, _)| other.as_ref() == key);
    for key in ["paths.train", "paths.dev"] {
        if !is_overridden(key) {
            if config.contains(key) {
                resolve_data_path(&mut config, key)?;
            }
        } else if let Some(corpus_key) = unlinked_corpus_key(&config, key)?
            && !is_overridden(&corpus_key)
        {
            config.set(&corpus_key, config.get(key)?)?;
        }
    }
    Ok(config)
}

/// Has a pipeline's config take the tokenizer's rules from the pipeline `source`.
pub fn set_tokenizer_source(config: &mut Config, source: &str) -> Result<()> {
    if !is_pipeline_config(config) {
        return Err(Error::invalid("--tokenizer applies only to a spaCy pipeline's config"));
    }
    config.set("nlp.tokenizer", json!({"@tokenizers": "sinnet.Tokenizer.v1", "source": source}))
}

/// Clears `paths.train` or `paths.dev`, when data in memory takes the place of that file.
pub fn clear_data_path(config: &mut Config, key: &str) -> Result<()> {
    if !config.contains(key) {
        return Ok(());
    }
    config.set(key, Json::Null)?;
    match unlinked_corpus_key(config, key)? {
        Some(corpus_key) => config.set(&corpus_key, Json::Null),
        None => Ok(()),
    }
}

/// The key of the file that a pipeline really reads, if that does not follow `paths.train` or
/// `paths.dev`. It does not once the config's variables are replaced, as Thinc does on loading one.
fn unlinked_corpus_key(config: &Config, key: &str) -> Result<Option<String>> {
    // `${paths}` is the whole section.
    if !is_pipeline_config(config) || is_used_as_variable(config, key, "paths") {
        return Ok(None);
    }
    let split = key.trim_start_matches("paths.");
    // The trainer reports a corpus that does not exist.
    Ok(match config.get(&format!("training.{split}_corpus"))? {
        Json::String(corpus) if config.contains(&corpus) => Some(format!("{corpus}.path")),
        _ => None,
    })
}

fn apply_override(config: &mut Config, key: &str, text: &str) -> Result<()> {
    let value = match parse_value(text) {
        // A file may well be named `2024`.
        Some(Json::Number(_) | Json::Object(_)) if key.starts_with("paths.") => text.into(),
        Some(value) => value,
        None => text.into(),
    };
    if !config.contains(key) {
        check_new_key(config, key)?;
    }
    config.set(key, value)
}

/// Refuses a new key that nothing would read, since it can only be a typo.
fn check_new_key(config: &Config, key: &str) -> Result<()> {
    let Some((section, name)) = key.rsplit_once('.') else { return Ok(()) };
    // `Config::set` reports a section that does not exist.
    let Ok(Json::Object(existing)) = config.get(section) else { return Ok(()) };
    let is_call = existing.keys().any(|key| key.starts_with('@'));
    // These sections have signatures, which check their keys later.
    if is_call || ["training", "task", "training.score_weights"].contains(&section) {
        return Ok(());
    }
    let error = Error::unknown(format!("[{section}] key"), name, existing.keys());
    Err(error.at(format!("override {key}")))
}

/// If the path at `key` starts from the config's folder, makes it start from the working folder.
fn resolve_data_path(config: &mut Config, key: &str) -> Result<()> {
    let Json::String(path) = config.get(key)? else { return Ok(()) };
    check_backslashes(&path).map_err(|error| config.locate(key, error))?;
    let Some(config_folder) = config.file().and_then(Path::parent) else { return Ok(()) };
    let beside_config = config_folder.join(&path);
    let Ok(from_config_folder) = fs::canonicalize(&beside_config) else { return Ok(()) };
    match fs::canonicalize(&path) {
        Err(_) if !path.is_empty() => config.set(key, beside_config.to_string_lossy()),
        Ok(from_working_folder) if from_working_folder != from_config_folder => {
            let message = format!(
                "{path:?} could be {} or {}: give a full path",
                from_working_folder.display(),
                from_config_folder.display()
            );
            Err(config.locate(key, Error::invalid(message)))
        }
        _ => Ok(()),
    }
}

/// In quotes, a path of Windows' either gets control characters from its backslashes, or is no JSON and
/// so keeps the quotes. That no such file exists would not tell the user why.
fn check_backslashes(path: &str) -> Result<()> {
    let has_kept_quotes = path.starts_with('"') && path.contains('\\');
    if has_kept_quotes || path.contains(['\u{8}', '\u{c}', '\n', '\r', '\t']) {
        let problem = r"in quotes, a backslash starts an escape: write / or \\ between folders";
        return Err(Error::invalid(problem));
    }
    Ok(())
}

/// Refuses a section or path that nothing uses and whose name is nearly one that training reads.
pub(crate) fn check_spelling(config: &Config) -> Result<()> {
    let root = config.get("")?;
    check_names(config, &root, "", &["paths", "task", "training", "model"])?;
    check_names(config, &root["paths"], "paths.", &["train", "dev"])
}

/// Checks the names in one section, whose path with a final dot is `prefix`.
pub(crate) fn check_names(
    config: &Config,
    section: &Json,
    prefix: &str,
    known: &[&str],
) -> Result<()> {
    let Some(section) = section.as_object() else { return Ok(()) };
    for name in section.keys() {
        let path = format!("{prefix}{name}");
        let is_misspelt =
            !known.contains(&name.as_str()) && known.iter().any(|known| is_near(name, known));
        if is_misspelt && !is_used_as_variable(config, &path, name) {
            return Err(config.locate(&path, Error::unknown("name", name, known)));
        }
    }
    Ok(())
}

/// Whether `name` has at most one typo for every four letters of `known`.
fn is_near(name: &str, known: &str) -> bool {
    strsim::damerau_levenshtein(&name.to_lowercase(), known) <= known.len().div_ceil(4)
}

pub(crate) fn is_used_as_variable(config: &Config, path: &str, name: &str) -> bool {
    // A variable may be written `${section:key}` too.
    let text = config.to_string().replace(':', ".");
    let uses = [format!("${{{path}}}"), format!("${{{path}."), format!("${{{name}}}")];
    uses.iter().any(|variable| text.contains(variable))
}
