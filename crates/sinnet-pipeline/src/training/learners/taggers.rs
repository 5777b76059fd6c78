//! The tagger, the morphologizer and the senter, which learn a class for each token.

use foldhash::HashMap;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use sinnet::{Error, Result, Tensor};
use sinnet_text::morphology::{self, NO_FEATURES};
use sinnet_text::{Label, Token, string_id};

use super::labels::{Counts, Labels, to_strings};
use super::targets::{Target, token_gradient};
use super::{Learner, Lesson, Start, cfg_with_labels, json_file};
use crate::training::Example;

/// The setting `label_smoothing`.
fn smoothing(start: &Start<'_>) -> Result<f32> {
    #[derive(Deserialize)]
    struct Settings {
        #[serde(default)]
        label_smoothing: f32,
    }
    let Settings { label_smoothing } = start.settings()?;
    if !(0.0..0.5).contains(&label_smoothing) {
        return Err(Error::mismatch("a label_smoothing from 0 to below 0.5", label_smoothing));
    }
    Ok(label_smoothing)
}

struct Tagger {
    labels: Labels,
    smoothing: f32,
    /// Before a tag, it says that the token does not have that tag.
    negation: String,
    cfg: Json,
}

pub(super) fn new_tagger(start: &Start<'_>) -> Result<Box<dyn Learner>> {
    Ok(Box::new(Tagger {
        labels: start.first_labels()?.into_iter().collect(),
        smoothing: smoothing(start)?,
        negation: start.settings["neg_prefix"].as_str().unwrap_or_default().into(),
        cfg: start.cfg(&["label_smoothing", "neg_prefix", "overwrite"]),
    }))
}

impl Tagger {
    /// The tag that `tag` rules out, if it is a negation.
    fn negated(&self, tag: Label) -> Option<Label> {
        let rest = tag.as_str().strip_prefix(&self.negation)?;
        if self.negation.is_empty() || rest.is_empty() { None } else { Some(Label::new(rest)) }
    }

    fn target(&self, tag: Option<Label>) -> Target {
        let Some(tag) = tag else { return Target::Unknown };
        match self.negated(tag) {
            Some(negated) => {
                self.labels.get_index_of(&negated).map_or(Target::Unknown, Target::IsNot)
            }
            None => self.labels.get_index_of(&tag).into(),
        }
    }
}

impl Learner for Tagger {
    fn add_labels(&mut self, examples: &[&Example]) -> Result<Vec<String>> {
        let mut counts = Counts::default();
        for token in examples.iter().flat_map(|example| example.gold.tokens()) {
            if token.tag().is_set() && self.negated(token.tag()).is_none() {
                counts.add(token.tag(), 1);
            }
        }
        if self.labels.is_empty() {
            counts.expect_some("tags")?;
        }
        let notes = counts.notes(&Vec::from_iter(self.labels.iter().copied()));
        let mut found: Vec<Label> = counts.labels().collect();
        found.sort_by_key(|label| label.as_str());
        self.labels.extend(found);
        Ok(notes)
    }

    fn class_count(&self) -> usize {
        self.labels.len()
    }

    fn gradient(&self, lesson: &Lesson<'_>) -> Result<(f64, Tensor)> {
        token_gradient(lesson, self.smoothing, |example| {
            let tags = (0..example.doc.len()).map(|index| example.gold_value(index, Token::tag));
            Ok(tags.map(|tag| self.target(tag)).collect())
        })
    }

    fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        Ok(cfg_with_labels(&self.cfg, &self.labels))
    }

    fn strings(&self) -> Vec<String> {
        to_strings(&self.labels)
    }
}

/// A part of speech with a set of features.
type Analysis = (Label, Label);

struct Morphologizer {
    /// Each class's name, which has the part of speech among the features, and its features alone.
    features: IndexMap<Label, String>,
    /// The id of each class's part of speech.
    parts_of_speech: IndexMap<Label, u64>,
    /// The class of each analysis that the training examples have.
    classes: HashMap<Analysis, usize>,
    smoothing: f32,
    cfg: Json,
}

pub(super) fn new_morphologizer(start: &Start<'_>) -> Result<Box<dyn Learner>> {
    #[derive(Default, Deserialize)]
    struct Classes {
        #[serde(default, alias = "labels_morph")]
        morph: IndexMap<Label, String>,
        #[serde(default, alias = "labels_pos")]
        pos: IndexMap<Label, u64>,
    }
    let Classes { morph, pos } = start.given_labels()?.unwrap_or(start.settings()?);
    Ok(Box::new(Morphologizer {
        features: morph,
        parts_of_speech: pos,
        classes: HashMap::default(),
        smoothing: smoothing(start)?,
        cfg: start.cfg(&["label_smoothing", "overwrite", "extend"]),
    }))
}

fn analysis_of(token: Token<'_>) -> Analysis {
    (token.pos(), token.annotation().morph)
}

impl Learner for Morphologizer {
    fn add_labels(&mut self, examples: &[&Example]) -> Result<Vec<String>> {
        let mut found: IndexMap<Analysis, usize> = IndexMap::new();
        for token in examples.iter().flat_map(|example| example.gold.tokens()) {
            *found.entry(analysis_of(token)).or_default() += 1;
        }
        found.shift_remove(&(Label::NONE, Label::NONE));

        let mut counts = Counts::default();
        for ((pos, morph), count) in found {
            let pos_feature =
                if pos.is_set() { Label::new(&format!("POS={pos}")) } else { Label::NONE };
            let name = morphology::merge(morph, pos_feature);
            let features = if morph == NO_FEATURES { "" } else { morph.as_str() };
            let entry = self.features.entry(name);
            self.classes.insert((pos, morph), entry.index());
            entry.or_insert_with(|| features.into());
            self.parts_of_speech.entry(name).or_insert(string_id(pos.as_str()));
            // There are hundreds of classes, so the note has only the parts of speech.
            if pos.is_set() {
                counts.add(pos, count);
            }
        }
        if self.features.is_empty() {
            counts.expect_some("parts of speech or features")?;
        }
        Ok(vec![format!(
            "{} With their features, {} classes.",
            counts.describe(),
            self.features.len()
        )])
    }

    fn class_count(&self) -> usize {
        self.features.len()
    }

    fn gradient(&self, lesson: &Lesson<'_>) -> Result<(f64, Tensor)> {
        token_gradient(lesson, self.smoothing, |example| {
            let class_of =
                |index| self.classes.get(&example.gold_value(index, analysis_of)?).copied();
            Ok((0..example.doc.len()).map(|index| class_of(index).into()).collect())
        })
    }

    fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        let mut cfg = self.cfg.clone();
        cfg["labels_morph"] = json!(self.features);
        cfg["labels_pos"] = json!(self.parts_of_speech);
        Ok(vec![("cfg", json_file(&cfg))])
    }

    fn strings(&self) -> Vec<String> {
        to_strings(self.features.keys())
    }
}

struct Senter {
    has_weights: bool,
    cfg: Json,
}

pub(super) fn new_senter(start: &Start<'_>) -> Result<Box<dyn Learner>> {
    Ok(Box::new(Senter {
        has_weights: start.member.origin.is_some(),
        cfg: start.cfg(&["overwrite"]),
    }))
}

impl Learner for Senter {
    fn add_labels(&mut self, examples: &[&Example]) -> Result<Vec<String>> {
        // A text's first token starts a sentence whether or not anyone has marked it.
        let later_tokens = examples.iter().flat_map(|example| example.gold.tokens().skip(1));
        let starts = later_tokens.filter(|token| token.is_sent_start() == Some(true)).count();
        if starts == 0 && !self.has_weights {
            return Err(Error::invalid(
                "no training text has two sentences, so it could not learn where they end",
            ));
        }
        Ok(vec![format!("{starts} sentences start within a text.")])
    }

    fn class_count(&self) -> usize {
        2
    }

    fn gradient(&self, lesson: &Lesson<'_>) -> Result<(f64, Tensor)> {
        token_gradient(lesson, 0.0, |example| {
            Ok(match example.sentence_starts()? {
                Some(starts) => {
                    starts.into_iter().map(|is_start| Target::Is(is_start.into())).collect()
                }
                None => vec![Target::Unknown; example.doc.len()],
            })
        })
    }

    fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        Ok(vec![("cfg", json_file(&self.cfg))])
    }

    fn strings(&self) -> Vec<String> {
        Vec::new()
    }
}
