//! Names in a pipeline's config that nothing would read. Defaults would stand in for what they were
//! meant to set.

use sinnet::config::{Config, Json};
use sinnet::{Error, Result};

use crate::config_file::{check_names, is_used_as_variable};

const SECTIONS: [&str; 8] =
    ["paths", "system", "nlp", "components", "corpora", "training", "initialize", "pretraining"];

/// Refuses a name that nothing uses and that is nearly one that training reads.
pub(super) fn check_pipeline_spelling(config: &Config) -> Result<()> {
    let root = config.get("")?;
    check_names(config, &root, "", &SECTIONS)?;
    check_names(config, &root["paths"], "paths.", &["train", "dev", "vectors", "init_tok2vec"])?;
    check_names(config, &root["system"], "system.", &["seed", "gpu_allocator"])?;

    let mut corpora = vec!["train", "dev"];
    for key in ["train_corpus", "dev_corpus"] {
        let section = root["training"][key].as_str().unwrap_or_default();
        corpora.extend(section.strip_prefix("corpora."));
    }
    check_names(config, &root["corpora"], "corpora.", &corpora)
}

/// Looks at the sections for components that the pipeline does not have. A whole component may be
/// left out on purpose, and gets a note. Anything else is a typo.
pub(super) fn check_unlisted_components(config: &Config) -> Result<Vec<String>> {
    let listed: Vec<String> =
        serde_json::from_value(config.get("nlp.pipeline")?).map_err(Error::invalid)?;
    let mut notes = Vec::new();
    for parent in ["components", "initialize.components"] {
        let Json::Object(sections) = config.get(parent)? else { continue };
        for name in sections.keys().filter(|&name| !listed.contains(name)) {
            let path = format!("{parent}.{name}");
            let has = |key: &str| config.contains(&format!("components.{name}.{key}"));
            if has("factory") || has("source") {
                notes.push(format!("[{path}] is not used, since nlp.pipeline lacks {name:?}."));
            } else if !is_used_as_variable(config, &path, name) {
                return Err(config.locate(&path, Error::unknown("component", name, &listed)));
            }
        }
    }
    Ok(notes)
}
