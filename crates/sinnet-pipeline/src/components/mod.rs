//! spaCy's components. Each loads from its subfolder, and adds its annotations to documents.

mod attribute_ruler;
mod entity_ruler;
mod lemmatizer;
mod sentencizer;
mod spancat;
mod taggers;
mod textcat;
mod tok2vec;
mod transitions;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;
use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Error, ModelDict, Result};
use sinnet_text::{Doc, Label, Vocab};

use crate::Pipeline;
use crate::network::{Network, Unit};

pub(crate) trait Component: Send + Sync {
    /// Annotates a batch. No document's result may depend on the others, beyond rounding.
    fn annotate(&self, docs: &mut [Doc]) -> Result<()>;

    /// The labels that it can give.
    fn labels(&self) -> Vec<Label> {
        Vec::new()
    }

    fn network(&self) -> Option<&Network> {
        None
    }

    /// What a user should be told about it.
    fn warning(&self) -> Option<String> {
        None
    }
}

type Load = fn(&Setup<'_>) -> Result<Arc<dyn Component>>;

/// Each kind of component, under the name of its factory in spaCy.
const FACTORIES: [(&str, Load); 15] = [
    ("attribute_ruler", attribute_ruler::load),
    ("entity_ruler", entity_ruler::load),
    ("lemmatizer", lemmatizer::load),
    ("morphologizer", taggers::load_morphologizer),
    ("ner", transitions::load_ner),
    ("parser", transitions::load_parser),
    ("sentencizer", sentencizer::load),
    ("senter", taggers::load_senter),
    ("spancat", spancat::load_multilabel),
    ("spancat_singlelabel", spancat::load_singlelabel),
    ("tagger", taggers::load_tagger),
    ("textcat", textcat::load),
    ("textcat_multilabel", textcat::load),
    ("tok2vec", tok2vec::load),
    ("trainable_lemmatizer", lemmatizer::load_trainable),
];

pub(crate) fn factory_names() -> impl Iterator<Item = &'static str> {
    FACTORIES.iter().map(|(name, _)| *name)
}

/// Whether this kind of component keeps settings in a file `cfg` that the config does not have.
pub(crate) fn needs_own_settings(factory: &str) -> bool {
    let has_none = ["attribute_ruler", "lemmatizer", "sentencizer", "senter", "tok2vec"];
    factory_names().any(|name| name == factory) && !has_none.contains(&factory)
}

pub(crate) fn build(factory: &str, setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    match FACTORIES.iter().find(|(name, _)| *name == factory) {
        Some((_, load)) => load(setup),
        None => Err(Error::invalid(format!("Sinnet lacks the factory {factory:?}"))),
    }
}

/// What a component is loaded from.
pub(crate) struct Setup<'a> {
    pub(crate) name: &'a str,
    /// Its subfolder.
    pub(crate) folder: PathBuf,
    pub(crate) settings: &'a Json,
    pub(crate) config: &'a Config,
    pub(crate) registry: &'a Registry,
    /// The pipeline up to this component.
    pub(crate) earlier: &'a Pipeline,
    /// The documents to quantize its network on, if any.
    pub(crate) sample: &'a [Doc],
}

impl Setup<'_> {
    fn vocab(&self) -> &Arc<Vocab> {
        self.earlier.vocab()
    }

    /// The settings that `T` names. The others matter only to training and scoring.
    fn settings<T: for<'de> Deserialize<'de>>(&self) -> Result<T> {
        T::deserialize(self.settings).map_err(|error| Error::invalid(error).at("its settings"))
    }

    /// Its tree of layers, built from the config and with the weights of its file.
    fn model(&self) -> Result<AnyModel> {
        self.check_architectures(&self.settings["model"])?;
        let path = format!("components.{}.model", self.name);
        let model: AnyModel = self.registry.resolve(self.config, &path)?;
        let file = self.folder.join("model");
        read_weights(&model, &file).map_err(|error| error.at(file.display()))?;
        Ok(model)
    }

    /// The registry would suggest a similar name, but here the name is right and Sinnet lacks it.
    fn check_architectures(&self, section: &Json) -> Result<()> {
        if let Some(name) = section["@architectures"].as_str()
            && !self.registry.names("architectures").contains(&name)
        {
            return Err(Error::invalid(format!("Sinnet lacks the architecture {name:?}")));
        }
        let mut subsections = section.as_object().into_iter().flat_map(|entries| entries.values());
        subsections.try_for_each(|subsection| self.check_architectures(subsection))
    }

    /// `model` as a network that gives `width` values for each `unit`.
    fn network(&self, model: AnyModel, unit: Unit, width: usize) -> Result<Network> {
        Network::new(model, self.vocab(), unit, width, self.sample)
    }
}

/// Unlike `from_disk`, this does not hold the whole file in memory beside the weights.
fn read_weights(model: &AnyModel, path: &Path) -> Result<()> {
    let file = File::open(path)?;
    let len = usize::try_from(file.metadata()?.len()).map_err(Error::invalid)?;
    let saved = ModelDict::read_from(&mut BufReader::new(file), len)?;
    // Scores of NaN would give every token the first label, and no error.
    for (name, param) in saved.nodes.iter().flat_map(|node| &node.params) {
        if let Some(param) = param
            && !param.ops().sum_squares(param)?.is_finite()
        {
            return Err(Error::invalid(format!("a param {name:?} has values that are not finite")));
        }
    }
    model.from_dict(&saved)
}

/// `error`, with the start of the text that caused it, since that may be one of many.
fn in_text(doc: &Doc, error: Error) -> Error {
    const SHOWN_CHARACTERS: usize = 60;
    let start = sinnet_base::text::shortened(doc.text(), SHOWN_CHARACTERS, "");
    error.at(format!("the text that starts {start:?}"))
}

/// Each of `labels` once, in alphabetical order.
fn sorted_labels(labels: impl Iterator<Item = Label>) -> Vec<Label> {
    let mut labels: Vec<Label> = labels.filter(|label| label.is_set()).collect();
    labels.sort_unstable_by_key(|label| label.as_str());
    labels.dedup();
    labels
}
