//! Which components the pipeline has, where each comes from, and which of them learn.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use sinnet::config::Config;
use sinnet::{Error, Result};
use sinnet_text::files::FileMap;

use super::config::{check_keys, check_settings, component_names};
use super::learners::can_learn;
use super::source::{Source, Sources};
use super::start_from::{OwnSettings, replace_section, take_whole_pipeline};
use super::{optional_setting, setting};
use crate::architectures::find_upstream;

/// What a new sentencizer ends a sentence at.
const SENTENCE_MARKS: &str = ".!?‼‽⁇⁈⁉։؟۔।॥።။។。｡！．？";

/// One component of the pipeline.
pub(super) struct Member {
    pub(super) name: String,
    /// Its section of the config.
    pub(super) settings: Json,
    /// Those of its settings that overrule even the file `cfg` that it has in its source.
    pub(super) own_settings: OwnSettings,
    pub(super) origin: Option<Origin>,
    /// What it starts from. A new component that learns has no files yet.
    pub(super) files: FileMap,
    pub(super) is_enabled: bool,
    pub(super) is_trained: bool,
    /// Whether it runs on each batch, so that later components learn with what it says.
    pub(super) annotates: bool,
    /// The position of the `tok2vec` whose output it reads.
    pub(super) upstream: Option<usize>,
}

/// A component of a saved pipeline.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) source: Arc<Source>,
    pub(super) component: String,
    /// Whether the config asks for its own copy of the `tok2vec` that it listens to.
    replaces_listeners: bool,
}

impl Member {
    pub(super) fn factory(&self) -> &str {
        self.settings["factory"].as_str().unwrap_or_default()
    }

    pub(super) fn locate(&self, error: Error) -> Error {
        error.at(format!("component {:?}", self.name))
    }

    fn is_listener(&self) -> bool {
        find_upstream(&self.settings).is_some()
    }
}

/// The components in order. In `config`, each `source` gives way to that component's section.
pub(super) fn resolve(
    config: &mut Config,
    sources: &mut Sources,
    notes: &mut Vec<String>,
) -> Result<Vec<Member>> {
    let mut own_settings = serde_json::Map::new();
    if let Some(name) = optional_setting::<String>(config, "training.start_from")? {
        let source =
            sources.open(&name).map_err(|error| config.locate("training.start_from", error))?;
        if config.get("nlp.lang").is_ok_and(|code| code != source.nlp.lang.as_str()) {
            notes.push(format!("The language is that of {}, {:?}.", source.name, source.nlp.lang));
        }
        own_settings = take_whole_pipeline(config, &source)?;
    }
    let names = component_names(config)?;
    // A variable may name a setting of a sourced component, so all those come first.
    let mut origins = Vec::new();
    for name in &names {
        origins.push(take_from_source(config, name, sources)?);
    }
    let roles = Roles::read(config, &names)?;
    let mut members = Vec::new();
    for (name, origin) in names.into_iter().zip(origins) {
        members.push(member(config, name, origin, &roles)?);
    }

    link_listeners(config, &mut members, notes)?;
    for member in members.iter_mut().filter(|member| member.is_trained) {
        if let Some(Json::Object(settings)) = own_settings.remove(&member.name) {
            apply_own_settings(config, member, settings)?;
        }
    }
    run_needed_encoders(&mut members);
    if !members.iter().any(|member| member.is_trained && member.factory() != "tok2vec") {
        return Err(config.locate("nlp.pipeline", Error::invalid("it has no component to train")));
    }
    notes.extend(members.iter().filter_map(describe_origin));
    Ok(members)
}

fn apply_own_settings(
    config: &mut Config,
    member: &mut Member,
    settings: OwnSettings,
) -> Result<()> {
    for (key, value) in &settings {
        config.set(&format!("components.{}.{key}", member.name), value.clone())?;
        member.settings[key] = value.clone();
    }
    if !settings.is_empty() {
        check_settings(config, &member.name, member.factory())?;
    }
    member.own_settings = settings;
    Ok(())
}

/// If the component `name` has a `source`, gives it the section that it has there.
fn take_from_source(
    config: &mut Config,
    name: &str,
    sources: &mut Sources,
) -> Result<Option<Origin>> {
    let path = format!("components.{name}");
    let source_path = format!("{path}.source");
    if !config.contains(&source_path) {
        return Ok(None);
    }
    check_keys(config, &path, &["source", "component", "replace_listeners"])?;
    let source_name: String = setting(config, &source_path)?;
    let component =
        optional_setting(config, &format!("{path}.component"))?.unwrap_or(name.to_owned());
    let listeners: Option<Vec<String>> =
        optional_setting(config, &format!("{path}.replace_listeners"))?;

    let in_source = |error| config.locate(&source_path, error);
    let source = sources.open(&source_name).map_err(in_source)?;
    let section = source.section(&component).map_err(in_source)?;
    replace_section(config, name, section)?;
    let replaces_listeners = listeners.is_some_and(|listeners| !listeners.is_empty());
    Ok(Some(Origin { source, component, replaces_listeners }))
}

/// The config's lists of components.
struct Roles {
    disabled: Vec<String>,
    frozen: Vec<String>,
    annotating: Vec<String>,
}

impl Roles {
    fn read(config: &Config, names: &[String]) -> Result<Self> {
        let list = |path: &str| -> Result<Vec<String>> {
            let listed: Vec<String> = setting(config, path)?;
            match listed.iter().find(|name| !names.contains(name)) {
                Some(name) => Err(config.locate(path, Error::unknown("component", name, names))),
                None => Ok(listed),
            }
        };
        Ok(Self {
            disabled: list("nlp.disabled")?,
            frozen: list("training.frozen_components")?,
            annotating: list("training.annotating_components")?,
        })
    }
}

fn member(config: &Config, name: String, origin: Option<Origin>, roles: &Roles) -> Result<Member> {
    let path = format!("components.{name}");
    let factory: String = setting(config, &format!("{path}.factory"))?;
    let settings = config.get(&path)?;
    let is_enabled = !roles.disabled.contains(&name);
    let is_trained = can_learn(&factory) && is_enabled && !roles.frozen.contains(&name);

    let mut files = FileMap::new();
    if let Some(origin) = &origin {
        files = origin.source.files_of(&origin.component, &name);
    } else {
        check_settings(config, &name, &factory)?;
        if factory == "sentencizer" {
            files.insert(format!("{name}.json"), Arc::new(sentencizer_file(&settings)));
        } else if !is_trained {
            let problem = "it is frozen or disabled, but has no weights: give it a `source`";
            return Err(config.locate(&path, Error::invalid(problem)));
        }
    }
    let annotates = is_enabled && roles.annotating.contains(&name);
    Ok(Member {
        name,
        settings,
        own_settings: OwnSettings::new(),
        origin,
        files,
        is_enabled,
        is_trained,
        annotates,
        upstream: None,
    })
}

fn sentencizer_file(settings: &Json) -> Vec<u8> {
    let marks = match &settings["punct_chars"] {
        Json::Null => SENTENCE_MARKS.chars().map(String::from).collect(),
        given => given.clone(),
    };
    json!({"punct_chars": marks, "overwrite": settings["overwrite"]}).to_string().into_bytes()
}

/// Finds each listener's `tok2vec`, or gives it its own copy of the one that it was trained with.
fn link_listeners(
    config: &mut Config,
    members: &mut [Member],
    notes: &mut Vec<String>,
) -> Result<()> {
    // A saved `tok2vec` from which nothing learns stays as it is, and so can still be shared.
    for position in 0..members.len() {
        let learns_from_it = |later: usize| {
            let member = &members[later];
            let keeps_listener =
                member.origin.as_ref().is_none_or(|origin| !origin.replaces_listeners);
            member.is_trained
                && member.is_listener()
                && keeps_listener
                && nearest_tok2vec(members, later) == Some(position)
        };
        let is_saved_tok2vec =
            members[position].factory() == "tok2vec" && members[position].origin.is_some();
        if is_saved_tok2vec && !(0..members.len()).any(learns_from_it) {
            members[position].is_trained = false;
        }
    }

    for position in 0..members.len() {
        if !members[position].is_listener() {
            continue;
        }
        let nearest = nearest_tok2vec(members, position);
        let member = &members[position];
        if let Some(origin) = member.origin.clone()
            && needs_own_tok2vec(member, &origin, nearest.map(|nearest| &members[nearest]))?
        {
            notes.push(format!(
                "{}: it gets its own copy of the tok2vec that it was trained with.",
                member.name
            ));
            give_own_tok2vec(config, &mut members[position], &origin)?;
            continue;
        }
        check_upstream(member, nearest.map(|nearest| &members[nearest]))?;
        members[position].upstream = nearest;
    }
    Ok(())
}

/// A saved pipeline gives a listener the output of the `tok2vec` that ran last, so training must too.
fn nearest_tok2vec(members: &[Member], position: usize) -> Option<usize> {
    members[..position]
        .iter()
        .rposition(|member| member.factory() == "tok2vec" && member.is_enabled)
}

/// A frozen listener would talk nonsense with any `tok2vec` but its own, unchanged.
fn needs_own_tok2vec(member: &Member, origin: &Origin, nearest: Option<&Member>) -> Result<bool> {
    let Some(nearest) = nearest else { return Ok(true) };
    if origin.replaces_listeners || member.is_trained {
        return Ok(origin.replaces_listeners);
    }
    let trained_with = origin.source.tok2vec_of(&origin.component)?;
    let is_same = nearest.origin.as_ref().is_some_and(|other| {
        Arc::ptr_eq(&other.source, &origin.source) && trained_with == Some(&other.component)
    });
    Ok(nearest.is_trained || !is_same)
}

fn give_own_tok2vec(config: &mut Config, member: &mut Member, origin: &Origin) -> Result<()> {
    let weights = origin.source.standalone_model(&origin.component)?.to_bytes()?;
    member.files.insert(format!("{}/model", member.name), Arc::new(weights));
    member.settings = origin.source.standalone_section(&origin.component)?;
    replace_section(config, &member.name, member.settings.clone())
}

fn check_upstream(member: &Member, nearest: Option<&Member>) -> Result<()> {
    let Some(nearest) = nearest else {
        return Err(
            member.locate(Error::invalid("it listens to a tok2vec, but none runs before it"))
        );
    };
    // A sourced listener has the name from its old pipeline.
    let wanted = find_upstream(&member.settings).unwrap_or_default();
    if member.origin.is_none() && wanted != "*" && wanted != nearest.name {
        let problem = format!(
            "its upstream is {wanted:?}, but a saved pipeline would give it the output of {:?}, which runs last before it",
            nearest.name
        );
        return Err(member.locate(Error::invalid(problem)));
    }
    Ok(())
}

/// A `tok2vec` runs on each batch if a listener reads the documents' vectors, and only then.
fn run_needed_encoders(members: &mut [Member]) {
    for position in 0..members.len() {
        if members[position].factory() != "tok2vec" {
            continue;
        }
        let is_frozen = !members[position].is_trained;
        let mut listeners = members.iter().filter(|member| member.upstream == Some(position));
        let is_needed =
            listeners.any(|listener| listener.annotates || (listener.is_trained && is_frozen));
        members[position].annotates = is_needed;
    }
}

fn describe_origin(member: &Member) -> Option<String> {
    let source = &member.origin.as_ref()?.source.name;
    if !member.is_trained {
        return None;
    }
    Some(format!("{}: it goes on from the network and the weights in {source}.", member.name))
}
