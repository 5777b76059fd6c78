//! `training.start_from`: putting all of a saved pipeline under a config that trains some of it.

use serde_json::{Map, Value as Json, json};
use sinnet::config::Config;
use sinnet::{Error, Result};

use super::config::{add_component_section, component_names};
use super::setting;
use super::source::Source;
use crate::architectures::is_listener;

/// Settings that the config gives a component in place of those that it was saved with.
pub(super) type OwnSettings = Map<String, Json>;

/// Gives each component of the saved pipeline that as its `source`. Those that the config does not list are frozen.
/// Returns the [`OwnSettings`] of each that it does list, by name.
pub(super) fn take_whole_pipeline(
    config: &mut Config,
    source: &Source,
) -> Result<Map<String, Json>> {
    let listed = component_names(config)?;
    // Variables may name settings of the sections that are about to be replaced.
    let sections: Map<String, Json> = setting(config, "components")?;
    let mut frozen: Vec<String> = setting(config, "training.frozen_components")?;
    let mut disabled: Vec<String> = setting(config, "nlp.disabled")?;
    let mut own_settings = Map::new();
    for name in &source.nlp.pipeline {
        let mut section = json!({"source": source.name});
        if listed.contains(name) {
            if config.contains(&format!("components.{name}.source")) {
                continue;
            }
            check_same_factory(config, source, name)?;
            own_settings.insert(name.clone(), written_settings(config, name, &sections[name]));
            // Its features could not learn while it shared them with frozen components.
            let tok2vec = source.tok2vec_of(name)?;
            if tok2vec.is_some_and(|tok2vec| !listed.iter().any(|own| own == tok2vec)) {
                section["replace_listeners"] = json!(["model.tok2vec"]);
            }
        } else {
            frozen.push(name.clone());
            if source.nlp.disabled.contains(name) {
                disabled.push(name.clone());
            }
        }
        replace_section(config, name, section)?;
    }

    // The new components come last, so their listeners read the saved `tok2vec` unless they bring one.
    let is_new = |name: &String| !source.nlp.pipeline.contains(name);
    let brings_tok2vec = listed.iter().any(|name| {
        is_new(name) && sections.get(name).is_some_and(|section| section["factory"] == "tok2vec")
    });
    let width = if brings_tok2vec { None } else { last_tok2vec_width(source)? };
    for (name, mut section) in sections.into_iter().filter(|(name, _)| is_new(name)) {
        if let Some(width) = width {
            set_listener_width(&mut section, width);
        }
        replace_section(config, &name, section)?;
    }

    let mut names = source.nlp.pipeline.clone();
    names.extend(listed.into_iter().filter(is_new));
    config.set("nlp.lang", source.nlp.lang.as_str())?;
    config.set("nlp.pipeline", names)?;
    config.set("nlp.disabled", disabled)?;
    config.set("training.frozen_components", frozen)?;
    Ok(own_settings)
}

pub(super) fn replace_section(config: &mut Config, name: &str, section: Json) -> Result<()> {
    config.remove(&format!("components.{name}"));
    add_component_section(config, name, section)
}

fn check_same_factory(config: &Config, source: &Source, name: &str) -> Result<()> {
    let path = format!("components.{name}.factory");
    let saved = &source.section(name)?["factory"];
    if config.get(&path)? != *saved {
        let problem = format!("{} has a component of this name that is a {saved}", source.name);
        return Err(config.locate(&path, Error::invalid(problem)));
    }
    Ok(())
}

/// The settings in a component's section that the user wrote, but for its network.
fn written_settings(config: &Config, name: &str, section: &Json) -> Json {
    let mut written = section.as_object().cloned().unwrap_or_default();
    written.retain(|key, _| {
        key != "factory"
            && key != "model"
            && !config.is_default(&format!("components.{name}.{key}"))
    });
    written.into()
}

fn last_tok2vec_width(source: &Source) -> Result<Option<usize>> {
    for name in source.nlp.pipeline.iter().rev().filter(|name| !source.nlp.disabled.contains(name))
    {
        if source.section(name)?["factory"] == "tok2vec" {
            return source.standalone_model(name)?.get_dim("nO").map(Some);
        }
    }
    Ok(None)
}

fn set_listener_width(section: &mut Json, width: usize) {
    if is_listener(section) {
        section["width"] = width.into();
    } else if let Json::Object(entries) = section {
        for subsection in entries.values_mut() {
            set_listener_width(subsection, width);
        }
    }
}
