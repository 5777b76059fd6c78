//! What each kind of component learns: its labels, its loss, and its files but for `model`.
//!
//! A component that comes from a saved pipeline keeps its classes in their order, and new ones follow
//! them. So its old network's outputs are the first columns of the new one's.

mod edit_trees;
mod labels;
mod spancat;
mod taggers;
mod targets;
mod textcat;
mod transitions;

use std::path::Path;

use labels::Labels;
pub(super) use labels::listed;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use sinnet::config::Config;
use sinnet::{AnyModel, Data, Error, Mode, Result, Tensor, Value};
use sinnet_text::files::{File, Files, read_json};
use sinnet_text::{Doc, Label};

use super::config::check_keys;
use super::lineup::Member;
use super::student::Student;
use super::{Example, optional_setting};
use crate::components::parse_settings;
use crate::layers::Input;

pub(super) trait Learner: Send + Sync {
    /// Adds the labels that the training examples have. Returns what a user should be told.
    fn add_labels(&mut self, examples: &[&Example]) -> Result<Vec<String>>;

    /// The number of its network's classes.
    fn class_count(&self) -> usize;

    /// The summed loss of a batch, and its gradient for the rows of the network's output.
    fn gradient(&self, lesson: &Lesson<'_>) -> Result<(f64, Tensor)>;

    /// The name and the content of each of its files but `model`.
    fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>>;

    /// The strings that spaCy must know by their ids.
    fn strings(&self) -> Vec<String>;

    /// The network's input, or `None` if these documents have nothing for it to score.
    fn input(&self, features: Input, _docs: &[&Doc]) -> Result<Option<Value>> {
        Ok(Some(features.into_value()))
    }

    /// The part of an [`input`](Self::input), or of its gradient, that has the features.
    fn features_of(&self, input: Value) -> Result<Input> {
        Input::from_value(input)
    }

    /// Tells an entity recognizer which old labels the examples are not annotated with.
    fn fill_in_entities(&mut self, _labels: &[Label]) {}
}

type New = fn(&Start<'_>) -> Result<Box<dyn Learner>>;

/// Each kind of component that can learn, under the name of its factory in spaCy.
const LEARNERS: [(&str, New); 11] = [
    ("morphologizer", taggers::new_morphologizer),
    ("ner", transitions::new_ner),
    ("parser", transitions::new_parser),
    ("senter", taggers::new_senter),
    ("spancat", spancat::new),
    ("spancat_singlelabel", spancat::new),
    ("tagger", taggers::new_tagger),
    ("textcat", textcat::new),
    ("textcat_multilabel", textcat::new),
    ("tok2vec", |_| Ok(Box::new(Tok2Vec))),
    ("trainable_lemmatizer", edit_trees::new),
];

pub(super) fn can_learn(factory: &str) -> bool {
    LEARNERS.iter().any(|(name, _)| *name == factory)
}

pub(super) fn new(factory: &str, start: &Start<'_>) -> Result<Box<dyn Learner>> {
    match LEARNERS.iter().find(|(name, _)| *name == factory) {
        Some((_, new)) => new(start),
        None => Err(Error::invalid(format!("a {factory:?} does not learn"))),
    }
}

/// What a learner is made from.
pub(super) struct Start<'a> {
    member: &'a Member,
    /// Its section of the config, under what its file `cfg` says if it has a source.
    settings: &'a Json,
    /// Its section of `[initialize.components]`, which a component with a source does not use.
    initialize: Json,
    /// Whether it has an old network that fills in what the examples leave open.
    fills_in: bool,
}

impl<'a> Start<'a> {
    pub(super) fn new(
        member: &'a Member,
        settings: &'a Json,
        config: &Config,
        fills_in: bool,
    ) -> Result<Self> {
        let path = format!("initialize.components.{}", member.name);
        let mut initialize = Json::Null;
        if member.origin.is_none()
            && let Some(section) = optional_setting::<Json>(config, &path)?
        {
            let known = if member.factory() == "textcat" {
                &["labels", "positive_label"][..]
            } else {
                &["labels"]
            };
            check_keys(config, &path, known)?;
            initialize = section;
        }
        Ok(Self { member, settings, initialize, fills_in })
    }

    fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        parse_settings(self.settings)
    }

    /// One of its files in its source, if it has a source.
    fn saved_file(&self, name: &str) -> Option<File<'a>> {
        self.member.origin.as_ref()?;
        Some(Files::Memory(&self.member.files).file(&format!("{}/{name}", self.member.name)))
    }

    /// The labels that the config gives it, in the form in which `spacy init labels` writes them.
    fn given_labels<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        #[derive(Deserialize)]
        #[serde(tag = "@readers")]
        enum Reader {
            #[serde(rename = "spacy.read_labels.v1")]
            Labels {
                path: String,
                #[serde(default)]
                require: bool,
            },
        }
        let labels = &self.initialize["labels"];
        let in_labels = |error| Error::invalid(error).at("its labels in [initialize.components]");
        if labels["@readers"].is_null() {
            return Option::<T>::deserialize(labels).map_err(in_labels);
        }
        let Reader::Labels { path, require } = Reader::deserialize(labels).map_err(in_labels)?;
        let path = Path::new(&path);
        if require || path.exists() { read_json(path).map(Some) } else { Ok(None) }
    }

    /// A list of labels: that of its source or of the config, or else none.
    fn first_labels(&self) -> Result<Vec<Label>> {
        #[derive(Deserialize)]
        struct Saved {
            labels: Option<Vec<Label>>,
        }
        let Saved { labels } = self.settings()?;
        Ok(labels.or(self.given_labels()?).unwrap_or_default())
    }

    /// The start of its file `cfg`: these of its settings.
    fn cfg(&self, keys: &[&str]) -> Json {
        let present =
            keys.iter().filter_map(|&key| Some((key.to_owned(), self.settings.get(key)?.clone())));
        Json::Object(present.collect())
    }
}

/// A batch, with what a component's network has made of it.
pub(super) struct Lesson<'a> {
    pub(super) student: &'a Student,
    pub(super) examples: &'a [&'a Example],
    /// The examples' documents, with what the annotating components have added.
    pub(super) docs: &'a [&'a Doc],
    pub(super) model: &'a AnyModel,
    /// `(tokens, texts or spans, width)`.
    pub(super) output: &'a Tensor,
}

impl Lesson<'_> {
    /// The old network, if it fills in.
    fn teacher(&self) -> Option<&AnyModel> {
        self.student.teacher.as_ref().map(|teacher| &teacher.model)
    }

    /// The old network's output for the batch, with the new one's dropout, if it fills in.
    fn teacher_output(&self) -> Result<Option<Tensor>> {
        let Some(teacher) = &self.student.teacher else { return Ok(None) };
        let Some(input) = teacher.input(&*self.student.learner, self.docs, None)? else {
            return Ok(None);
        };
        let (output, _) = teacher.model.call(&input, Mode::Train)?;
        Ok(Some(output.rows()?.clone()))
    }
}

fn json_file(content: &Json) -> Vec<u8> {
    format!("{content:#}\n").into_bytes()
}

/// The files of a component that has only a `cfg`: these settings, and its labels.
fn cfg_with_labels(cfg: &Json, labels: &Labels) -> Vec<(&'static str, Vec<u8>)> {
    let mut cfg = cfg.clone();
    cfg["labels"] = json!(labels);
    vec![("cfg", json_file(&cfg))]
}

/// It has no loss of its own, and learns from its listeners.
struct Tok2Vec;

impl Learner for Tok2Vec {
    fn add_labels(&mut self, _: &[&Example]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn class_count(&self) -> usize {
        0
    }

    fn gradient(&self, _: &Lesson<'_>) -> Result<(f64, Tensor)> {
        Err(Error::invalid("a tok2vec has no loss of its own"))
    }

    fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        Ok(vec![("cfg", b"{}\n".to_vec())])
    }

    fn strings(&self) -> Vec<String> {
        Vec::new()
    }
}
