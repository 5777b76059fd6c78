//! A training config in spaCy's format: its defaults, and the settings that Sinnet refuses.

mod factories;
mod values;

pub(super) use factories::{check_settings, default_score_weights};
use serde_json::{Value as Json, json};
use sinnet::config::Config;
use sinnet::{Error, Result};

use super::{optional_setting, setting};

/// Settings that must be null, each with why Sinnet cannot honour it.
const UNSUPPORTED: [(&str, &str); 9] = [
    ("nlp.before_creation", "Sinnet runs no Python callback"),
    ("nlp.after_creation", "Sinnet runs no Python callback"),
    ("nlp.after_pipeline_creation", "Sinnet runs no Python callback"),
    ("training.before_update", "Sinnet runs no Python callback"),
    ("training.before_to_disk", "Sinnet runs no Python callback"),
    ("initialize.after_init", "Sinnet runs no Python callback"),
    (
        "initialize.init_tok2vec",
        "Sinnet does not read pretrained weights of this kind: give the tok2vec a `source`",
    ),
    ("initialize.vocab_data", "Sinnet does not read lexical data"),
    (
        "initialize.lookups",
        "Sinnet has no lookup tables of its own: take a pipeline's with `vocab` in spacy.copy_from_base_model.v1",
    ),
];

/// Whether `config` describes a spaCy pipeline, and not one of Sinnet's own tasks.
pub fn is_pipeline_config(config: &Config) -> bool {
    config.contains("nlp") && !config.contains("task")
}

/// Adds what a pipeline's config leaves out, so that any setting can then be overridden.
pub fn fill_defaults(config: &mut Config) -> Result<()> {
    config.fill_from(&Config::parse(include_str!("defaults.cfg"))?);
    for name in component_names(config)? {
        let factory: Option<String> =
            optional_setting(config, &format!("components.{name}.factory"))?;
        if let Some(defaults) = factory.and_then(|factory| factories::default_settings(&factory)) {
            add_component_section(config, &name, defaults)?;
        }
    }
    Ok(())
}

/// Gives a component the settings in `section`, but for those that it has.
pub(super) fn add_component_section(config: &mut Config, name: &str, section: Json) -> Result<()> {
    config.fill_from(&Config::from_json(&json!({"components": {name: section}}))?);
    Ok(())
}

/// The names in `nlp.pipeline`. Each can be that of a subfolder on any system.
pub(super) fn component_names(config: &Config) -> Result<Vec<String>> {
    const TAKEN: [&str; 3] = ["vocab", "tokenizer", "previous"];
    let names: Vec<String> = setting(config, "nlp.pipeline")?;
    for (position, name) in names.iter().enumerate() {
        let is_same = |other: &str| other.eq_ignore_ascii_case(name);
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let problem = if name.is_empty() || !is_plain {
            "must have only ASCII letters, digits, `_` and `-`"
        } else if TAKEN.into_iter().any(is_same) {
            "is that of another part of the folder"
        } else if names[..position].iter().any(|earlier| is_same(earlier)) {
            "is listed twice"
        } else {
            continue;
        };
        let error = Error::invalid(format!("the name {name:?} {problem}"));
        return Err(config.locate("nlp.pipeline", error));
    }
    Ok(names)
}

/// Fails on a setting that would otherwise be passed over.
pub(super) fn refuse_unsupported(config: &Config) -> Result<()> {
    for (path, reason) in UNSUPPORTED {
        if !config.get(path)?.is_null() {
            return Err(config.locate(path, Error::invalid(reason)));
        }
    }
    setting::<usize>(config, "nlp.batch_size")?;
    check_keys(config, "nlp.vectors", &["@vectors"])?;
    check_keys(config, "initialize.tokenizer", &[])?;
    let keys = [
        "vectors",
        "init_tok2vec",
        "vocab_data",
        "lookups",
        "tokenizer",
        "components",
        "before_init",
        "after_init",
    ];
    check_keys(config, "initialize", &keys)?;
    let keys = [
        "lang",
        "pipeline",
        "disabled",
        "batch_size",
        "tokenizer",
        "vectors",
        "before_creation",
        "after_creation",
        "after_pipeline_creation",
    ];
    check_keys(config, "nlp", &keys)
}

/// Fails if the section at `path` has a key that is not among the `known` ones.
pub(super) fn check_keys(config: &Config, path: &str, known: &[&str]) -> Result<()> {
    let section: serde_json::Map<String, Json> = setting(config, path)?;
    match section.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => {
            Err(config.locate(&format!("{path}.{key}"), Error::unknown("key", key, known)))
        }
        None => Ok(()),
    }
}
