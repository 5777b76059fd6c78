//! Scoring a pipeline on gold documents.

use serde_json::Value as Json;
use sinnet::ops::map_in_parallel;
use sinnet::{Error, Result};
use sinnet_text::scores::{Comparison, Metric, Scorer};
use sinnet_text::{Attribute, Doc, Label, Tokenizer};

use crate::batches::{Round, cut_into_batches};
use crate::{ComponentInfo, Pipeline};

/// A gold document, which batches measure by its text.
struct Gold<'a> {
    /// Its position among all gold documents.
    index: usize,
    doc: &'a Doc,
}

impl AsRef<str> for Gold<'_> {
    fn as_ref(&self) -> &str {
        self.doc.text()
    }
}

impl Pipeline {
    /// The scores of spaCy's `nlp.evaluate` for the tokenizer and the enabled components, without
    /// `speed`. A score is null if no gold document has its annotation.
    ///
    /// The pipeline gets each document's raw text, or its tokens if its spaces are unknown. Empty
    /// documents are left out. A component with a scorer that is not spaCy's own is an error.
    pub fn evaluate(&self, gold: &[Doc]) -> Result<Json> {
        Ok(self.evaluate_with(gold, |_, _| {})?.scores())
    }

    /// Like [`evaluate`](Self::evaluate), but it returns the scorer with its counts, and shows each
    /// prediction to `inspect`: in order, with the index of its gold document.
    pub fn evaluate_with(
        &self,
        gold: &[Doc],
        mut inspect: impl FnMut(usize, &Comparison<'_>),
    ) -> Result<Scorer> {
        let mut scorer = Scorer::new(self.scored_metrics()?);
        let mut round = Round::new()?;
        let mut waiting = Vec::new();
        for (index, doc) in gold.iter().enumerate().filter(|(_, doc)| !doc.is_empty()) {
            waiting.push(Gold { index, doc });
            if round.ends_with(doc.text()) {
                self.score_round(&waiting, &mut scorer, &mut inspect)?;
                waiting.clear();
                round = Round::new()?;
            }
        }
        self.score_round(&waiting, &mut scorer, &mut inspect)?;
        Ok(scorer)
    }

    /// What [`evaluate`](Self::evaluate) measures: the tokens, and what the enabled components set.
    pub fn scored_metrics(&self) -> Result<Vec<Metric>> {
        let mut metrics = vec![Metric::Tokens];
        for info in self.enabled() {
            metrics.extend(metrics_of(info).map_err(|error| info.locate(error))?);
        }
        Ok(metrics)
    }

    fn score_round(
        &self,
        gold: &[Gold<'_>],
        scorer: &mut Scorer,
        inspect: &mut impl FnMut(usize, &Comparison<'_>),
    ) -> Result<()> {
        let batches = cut_into_batches(gold);
        let predictions = map_in_parallel(&batches, |batch| self.predict(batch))?;
        for (batch, predicted) in batches.iter().zip(predictions) {
            for (gold, predicted) in batch.iter().zip(predicted?) {
                inspect(gold.index, &scorer.compare(&predicted, gold.doc)?);
            }
        }
        Ok(())
    }

    fn predict(&self, batch: &[Gold<'_>]) -> Result<Vec<Doc>> {
        let docs = batch.iter().map(|gold| without_annotations(gold.doc, self.tokenizer()));
        let mut docs = docs.collect::<Result<Vec<_>>>()?;
        self.annotate(&mut docs)?;
        Ok(docs)
    }
}

/// What a pipeline gets of a gold document: its text, or its tokens if its spaces are unknown.
pub(crate) fn without_annotations(gold: &Doc, tokenizer: &Tokenizer) -> Result<Doc> {
    if !gold.has_unknown_spaces() {
        return tokenizer.tokenize(gold.text());
    }
    let words = gold.tokens().map(|token| (token.text(), !token.whitespace().is_empty()));
    Doc::from_words(tokenizer.vocab().clone(), words)
}

/// What a component's scorer measures.
fn metrics_of(info: &ComponentInfo) -> Result<Vec<Metric>> {
    let name = match info.settings().get("scorer") {
        None => default_scorer(info.factory()),
        Some(Json::Null) => None,
        Some(scorer) => match scorer["@scorers"].as_str() {
            Some(name) => Some(name.to_owned()),
            None => Some(scorer.to_string()),
        },
    };
    let Some(name) = name else { return Ok(Vec::new()) };

    let settings = info.settings();
    let [tag, pos, morph, lemma] =
        [Attribute::Tag, Attribute::Pos, Attribute::Morph, Attribute::Lemma].map(Metric::Accuracy);
    let metrics = match name.as_str() {
        "spacy.tagger_scorer.v1" => vec![tag],
        "spacy.morphologizer_scorer.v1" => vec![pos, morph, Metric::Features],
        "spacy.lemmatizer_scorer.v1" => vec![lemma],
        "spacy.attribute_ruler_scorer.v1" => vec![tag, pos, morph, Metric::Features, lemma],
        "spacy.senter_scorer.v1" => vec![Metric::Sentences],
        "spacy.parser_scorer.v1" => vec![Metric::Sentences, Metric::Arcs],
        "spacy.ner_scorer.v1" | "spacy.entity_ruler_scorer.v1" => vec![Metric::Entities],
        "spacy.textcat_scorer.v1" | "spacy.textcat_scorer.v2" => {
            let positive_label = settings["positive_label"].as_str().map(Label::new);
            vec![Metric::ExclusiveCats { labels: info.labels(), positive_label }]
        }
        "spacy.textcat_multilabel_scorer.v1" | "spacy.textcat_multilabel_scorer.v2" => {
            let threshold = settings["threshold"].as_f64().unwrap_or(0.5);
            vec![Metric::MultilabelCats { labels: info.labels(), threshold }]
        }
        "spacy.spancat_scorer.v1" => {
            let Some(key) = settings["spans_key"].as_str() else {
                return Err(Error::invalid(format!("the scorer {name:?} needs a spans_key")));
            };
            let allow_overlap = settings.get("allow_overlap").is_none_or(|value| *value == true);
            vec![Metric::Spans { key: key.into(), allow_overlap }]
        }
        _ => return Err(Error::invalid(format!("Sinnet lacks the scorer {name:?}"))),
    };
    Ok(metrics)
}

/// The scorer of a component whose config names none, as those from before spaCy 3.2 do not.
fn default_scorer(factory: &str) -> Option<String> {
    let kind = match factory {
        "tok2vec" => return None,
        "sentencizer" => "senter",
        "spancat_singlelabel" => "spancat",
        "trainable_lemmatizer" => "lemmatizer",
        other => other,
    };
    Some(format!("spacy.{kind}_scorer.v1"))
}
