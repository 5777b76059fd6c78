//! spaCy's components. Each loads from its subfolder, and adds its annotations to documents.

mod attribute_ruler;
mod entity_ruler;
pub(crate) mod lemmatizer;
mod sentencizer;
pub(crate) mod spancat;
mod taggers;
mod textcat;
mod tok2vec;
pub(crate) mod transitions;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;
use sinnet::config::Config;
use sinnet::{AnyModel, Error, Result};
use sinnet_text::files::{File, Files};
use sinnet_text::{Doc, Label, Vocab};

use crate::Pipeline;
use crate::architectures::build_model;
use crate::layers::{attach_encoder, find_encoder_layer, saved_encoder};
use crate::network::{Network, Unit};
use crate::weights::read_weights;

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

/// The files that a kind of component reads besides its `cfg`. `{}` stands for its name.
type FileNames = &'static [&'static str];

const MODEL: FileNames = &["{}/model"];
const MODEL_AND_MOVES: FileNames = &["{}/model", "{}/moves"];
const MODEL_AND_TREES: FileNames = &["{}/model", "{}/trees", "vocab/strings.json"];

/// Each kind of component, under the name of its factory in spaCy.
const FACTORIES: [(&str, Load, FileNames); 15] = [
    ("attribute_ruler", attribute_ruler::load, &["{}/patterns"]),
    ("entity_ruler", entity_ruler::load, &["{}/patterns.jsonl"]),
    ("lemmatizer", lemmatizer::load, &["{}/lookups/lookups.bin"]),
    ("morphologizer", taggers::load_morphologizer, MODEL),
    ("ner", transitions::load_ner, MODEL_AND_MOVES),
    ("parser", transitions::load_parser, MODEL_AND_MOVES),
    ("sentencizer", sentencizer::load, &["{}.json"]),
    ("senter", taggers::load_senter, MODEL),
    ("spancat", spancat::load_multilabel, MODEL),
    ("spancat_singlelabel", spancat::load_singlelabel, MODEL),
    ("tagger", taggers::load_tagger, MODEL),
    ("textcat", textcat::load, MODEL),
    ("textcat_multilabel", textcat::load, MODEL),
    ("tok2vec", tok2vec::load, MODEL),
    ("trainable_lemmatizer", lemmatizer::load_trainable, MODEL_AND_TREES),
];

pub(crate) fn factory_names() -> impl Iterator<Item = &'static str> {
    FACTORIES.iter().map(|(name, ..)| *name)
}

/// The files of the pipeline that loading the component `name` may read.
pub(crate) fn component_files(name: &str, factory: &str) -> Vec<String> {
    let mut files = vec![format!("{name}/cfg")];
    if let Some((.., patterns)) = FACTORIES.iter().find(|(known, ..)| *known == factory) {
        files.extend(patterns.iter().map(|pattern| pattern.replace("{}", name)));
    }
    files
}

/// Whether this kind of component keeps settings in a file `cfg` that the config does not have.
pub(crate) fn needs_own_settings(factory: &str) -> bool {
    let has_none = ["attribute_ruler", "lemmatizer", "sentencizer", "senter", "tok2vec"];
    factory_names().any(|name| name == factory) && !has_none.contains(&factory)
}

pub(crate) fn build(factory: &str, setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    match FACTORIES.iter().find(|(name, ..)| *name == factory) {
        Some((_, load, _)) => load(setup),
        None => Err(Error::invalid(format!("Sinnet lacks the factory {factory:?}"))),
    }
}

/// What a component is loaded from.
pub(crate) struct Setup<'a> {
    pub(crate) name: &'a str,
    /// Those of the whole pipeline.
    pub(crate) files: Files<'a>,
    pub(crate) settings: &'a Json,
    pub(crate) config: &'a Config,
    /// The pipeline up to this component.
    pub(crate) earlier: &'a Pipeline,
    /// The documents to quantize its network on, if any.
    pub(crate) sample: &'a [Doc],
}

impl Setup<'_> {
    fn vocab(&self) -> &Arc<Vocab> {
        self.earlier.vocab()
    }

    /// A file in its subfolder.
    fn file(&self, name: &str) -> File<'_> {
        self.pipeline_file(&format!("{}/{name}", self.name))
    }

    /// A file by its path within the pipeline.
    fn pipeline_file(&self, path: &str) -> File<'_> {
        let factory = self.settings["factory"].as_str().unwrap_or_default();
        debug_assert!(
            component_files(self.name, factory).iter().any(|listed| listed == path),
            "FACTORIES must list {path}, or a browser will not fetch it"
        );
        self.files.file(path)
    }

    /// The settings that `T` names. The others matter only to training and scoring.
    fn settings<T: for<'de> Deserialize<'de>>(&self) -> Result<T> {
        parse_settings(self.settings)
    }

    /// Its tree of layers, built from the config and with the weights of its file.
    fn model(&self) -> Result<AnyModel> {
        load_model(self.config, self.name, &self.file("model"))
    }

    /// `model` as a network that gives `width` values for each `unit`.
    fn network(&self, model: AnyModel, unit: Unit, width: usize) -> Result<Network> {
        Network::new(model, self.vocab(), unit, width, self.sample)
    }
}

pub(crate) fn parse_settings<T: for<'de> Deserialize<'de>>(settings: &Json) -> Result<T> {
    T::deserialize(settings).map_err(|error| Error::invalid(error).at("its settings"))
}

/// The tree of layers that `config` has for the component `name`, with the weights of `file`.
pub(crate) fn load_model(config: &Config, name: &str, file: &File<'_>) -> Result<AnyModel> {
    let model = build_model(config, name)?;
    let weights = read_weights(file)?;
    if let Some(layer) = find_encoder_layer(&model)? {
        let encoder = saved_encoder(&weights).map_err(|error| file.locate(error))?;
        attach_encoder(&layer, &Arc::new(encoder))?;
    }
    model.from_dict(&weights).map_err(|error| file.locate(error))?;
    Ok(model)
}

/// `error`, with the start of the text that caused it, since that may be one of many.
fn in_text(doc: &Doc, error: Error) -> Error {
    const SHOWN_CHARACTERS: usize = 60;
    let start = sinnet_base::text::shortened(doc.text(), SHOWN_CHARACTERS, "");
    error.at(format!("the text that starts {start:?}"))
}

/// Each of `labels` once, in alphabetical order.
pub(crate) fn sorted_labels(labels: impl Iterator<Item = Label>) -> Vec<Label> {
    let mut labels: Vec<Label> = labels.filter(|label| label.is_set()).collect();
    labels.sort_unstable_by_key(|label| label.as_str());
    labels.dedup();
    labels
}
