//! Which components run, and refusing a choice that could not give spaCy's answers.

use sinnet::{Error, Result};

use crate::components::{Component, factory_names};
use crate::{ComponentInfo, Pipeline};

/// The kinds of component that spaCy and its transformer packages have, and Sinnet lacks.
const OTHER_FACTORIES: [&str; 13] = [
    "beam_ner",
    "beam_parser",
    "curated_transformer",
    "doc_cleaner",
    "entity_linker",
    "future_entity_ruler",
    "merge_entities",
    "merge_noun_chunks",
    "merge_subtokens",
    "span_finder",
    "span_ruler",
    "token_splitter",
    "transformer",
];

impl Pipeline {
    /// This pipeline without the components in `disable`. If `enable` has any names, exactly those
    /// run. The two pipelines share their weights.
    ///
    /// It fails for a listener without its `tok2vec`, and for a component that Sinnet cannot load.
    pub fn select(&self, disable: &[impl AsRef<str>], enable: &[impl AsRef<str>]) -> Result<Self> {
        let disable: Vec<&str> = disable.iter().map(AsRef::as_ref).collect();
        let enable: Vec<&str> = enable.iter().map(AsRef::as_ref).collect();
        let names: Vec<&str> = self.components.iter().map(ComponentInfo::name).collect();
        let choice = Choice::new(&names, &disable, &enable)?;

        let mut selected = self.clone();
        for info in &mut selected.components {
            info.is_enabled = choice.is_enabled(&info.name, info.is_enabled);
        }
        selected.check_components()?;
        Ok(selected)
    }

    /// What a user should be told about the enabled components, though they can run.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut has_tags = false;
        let mut has_pos = false;
        for info in self.enabled() {
            if let Some(warning) = info.component().ok().and_then(Component::warning) {
                warnings.push(format!("{:?}: {warning}", info.name()));
            }
            match info.factory() {
                "tagger" => has_tags = true,
                "morphologizer" => has_pos = true,
                "attribute_ruler" => has_pos |= has_tags,
                "lemmatizer" if info.settings()["mode"] == "rule" && !has_pos => {
                    warnings.push(format!(
                        "{:?} needs parts of speech, from a morphologizer or from a tagger and an \
                         attribute ruler. Without them a lemma is only the word in lower case: \
                         enable those, or disable it too",
                        info.name()
                    ));
                }
                _ => {}
            }
        }
        warnings
    }

    /// Fails unless every enabled component can run. Compiles their networks, too, so that the
    /// threads of a first call do not each do that.
    pub(crate) fn check_components(&self) -> Result<()> {
        if let Some(info) = self.enabled().find(|info| info.problem().is_some()) {
            let problem = info.problem().unwrap_or_default();
            let advice = exclude_advice(&self.unable_to_run());
            return Err(info.locate(Error::invalid(format!("{problem}. {advice}"))));
        }
        for (position, info) in self.components.iter().enumerate() {
            if info.is_enabled && !self.has_upstream(position, |earlier| earlier.is_enabled) {
                let upstream = info.listens_to().filter(|&name| name != "*").unwrap_or("tok2vec");
                let advice = exclude_advice(&self.unable_to_run());
                let message = format!(
                    "it reads the output of {upstream:?}, which does not run before it. \
                     Enable that too, or do without. {advice}"
                );
                return Err(info.locate(Error::invalid(message)));
            }
        }
        for info in self.enabled() {
            if let Some(network) = info.component()?.network() {
                network.compile().map_err(|error| info.locate(error))?;
            }
        }
        Ok(())
    }

    /// Whether the component at `position` is no listener, or its `tok2vec` is before it and `runs`.
    fn has_upstream(&self, position: usize, runs: impl Fn(&ComponentInfo) -> bool) -> bool {
        let Some(upstream) = self.components[position].listens_to() else { return true };
        self.components[..position].iter().any(|earlier| {
            let is_meant = upstream == "*" || upstream == earlier.name;
            earlier.factory == "tok2vec" && is_meant && runs(earlier)
        })
    }

    /// The enabled components that cannot be loaded, or that lack their `tok2vec`.
    fn unable_to_run(&self) -> Vec<&str> {
        let runs = |info: &ComponentInfo| info.is_enabled && info.problem().is_none();
        let mut names = Vec::new();
        for (position, info) in self.components.iter().enumerate() {
            if info.is_enabled && !(runs(info) && self.has_upstream(position, runs)) {
                names.push(info.name());
            }
        }
        names
    }
}

fn exclude_advice(names: &[&str]) -> String {
    format!("The rest runs with exclude={names:?}, or --exclude {}", names.join(","))
}

/// Checked lists of the components to turn off and on.
pub(crate) struct Choice<'a> {
    disable: &'a [&'a str],
    enable: &'a [&'a str],
}

impl<'a> Choice<'a> {
    /// `names` are those of the pipeline's components.
    pub(crate) fn new(
        names: &[&str],
        disable: &'a [&'a str],
        enable: &'a [&'a str],
    ) -> Result<Self> {
        check_unwanted(names, disable)?;
        for name in enable {
            if !names.contains(name) {
                return Err(Error::unknown("component", name, names));
            }
            if disable.contains(name) {
                return Err(Error::invalid(format!("{name:?} is both enabled and disabled")));
            }
        }
        Ok(Self { disable, enable })
    }

    pub(crate) fn is_enabled(&self, name: &str, was_enabled: bool) -> bool {
        if self.enable.is_empty() {
            return was_enabled && !self.disable.contains(&name);
        }
        self.enable.contains(&name)
    }
}

/// Fails on a misspelt name among components to disable or exclude. The name of a kind of component
/// is fine though the pipeline has none, so that one list can serve many pipelines.
pub(crate) fn check_unwanted(names: &[&str], unwanted: &[&str]) -> Result<()> {
    let is_known = |name: &str| {
        names.contains(&name) || factory_names().chain(OTHER_FACTORIES).any(|kind| kind == name)
    };
    match unwanted.iter().find(|name| !is_known(name)) {
        Some(name) => Err(Error::unknown("component", name, names)),
        None => Ok(()),
    }
}
