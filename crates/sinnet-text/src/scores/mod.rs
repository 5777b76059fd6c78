//! spaCy's scores of predicted documents against gold ones, which may have other tokens.
//!
//! ```
//! use sinnet_text::scores::{Metric, Scorer};
//! use sinnet_text::{Doc, Vocab};
//!
//! let vocab = Vocab::blank("en")?;
//! let predicted = Doc::from_words(vocab.clone(), [("cannot", true), ("go", false)])?;
//! let gold = Doc::from_words(vocab, [("can", false), ("not", true), ("go", false)])?;
//!
//! let mut scorer = Scorer::new([Metric::Tokens, Metric::Entities]);
//! scorer.add(&predicted, &gold)?;
//! let scores = scorer.scores();
//! assert_eq!(scores["token_p"], 0.5);
//! assert!(scores["ents_f"].is_null());
//! # Ok::<(), sinnet_base::Error>(())
//! ```

mod alignment;
mod arcs;
mod cats;
mod counts;
mod spans;
mod tokens;

pub use alignment::TokenAlignment;
use serde_json::{Map, Value as Json};
use sinnet_base::Result;

use crate::{Attribute, Doc, Label, Token};

/// What is scored. Each gives the keys that spaCy has for it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// `token_acc`, `token_p`, `token_r` and `token_f`.
    Tokens,
    /// The accuracy of one attribute, such as `tag_acc`.
    Accuracy(Attribute),
    /// `morph_micro_p`, `morph_micro_r`, `morph_micro_f` and `morph_per_feat`.
    Features,
    /// `sents_p`, `sents_r` and `sents_f`.
    Sentences,
    /// `dep_uas`, `dep_las` and `dep_las_per_type`.
    Arcs,
    /// `ents_p`, `ents_r`, `ents_f` and `ents_per_type`.
    Entities,
    /// `spans_KEY_p`, `spans_KEY_r`, `spans_KEY_f` and `spans_KEY_per_type`.
    Spans {
        /// The name of the group.
        key: String,
        /// Whether a gold token may count for several predicted spans.
        allow_overlap: bool,
    },
    /// `cats_score` and the other `cats_` keys, for labels of which one applies.
    ExclusiveCats {
        /// The classifier's labels.
        labels: Vec<Label>,
        /// Of two labels, the one whose F-score is `cats_score`.
        positive_label: Option<Label>,
    },
    /// The same keys, for labels of which any number apply.
    MultilabelCats {
        /// The classifier's labels.
        labels: Vec<Label>,
        /// The least score of a label that counts as predicted.
        threshold: f64,
    },
}

/// Counts what is right and wrong, a document at a time.
pub struct Scorer {
    tallies: Vec<Box<dyn Tally>>,
}

impl Scorer {
    /// A scorer that has seen no document. Where two metrics have the same keys, the later one counts.
    pub fn new(metrics: impl IntoIterator<Item = Metric>) -> Self {
        Self { tallies: metrics.into_iter().map(tally_for).collect() }
    }

    /// Counts one document. Both must have the same text, but for case and whitespace.
    pub fn add(&mut self, predicted: &Doc, gold: &Doc) -> Result<()> {
        let alignment = TokenAlignment::new(predicted, gold)?;
        let example = Example { predicted, gold, alignment };
        for tally in &mut self.tallies {
            tally.add(&example);
        }
        Ok(())
    }

    /// An object with spaCy's keys. A score is null if no gold document had its annotation.
    pub fn scores(&self) -> Json {
        let mut scores = Scores::new();
        for tally in &self.tallies {
            tally.report(&mut scores);
        }
        Json::Object(scores)
    }
}

type Scores = Map<String, Json>;

/// The running counts of one metric.
trait Tally: Send {
    fn add(&mut self, example: &Example<'_>);

    fn report(&self, scores: &mut Scores);
}

fn tally_for(metric: Metric) -> Box<dyn Tally> {
    match metric {
        Metric::Tokens => Box::<tokens::Tokenization>::default(),
        Metric::Accuracy(attribute) => Box::new(tokens::Accuracy::new(attribute)),
        Metric::Features => Box::<tokens::Features>::default(),
        Metric::Sentences => Box::<spans::Sentences>::default(),
        Metric::Arcs => Box::<arcs::Arcs>::default(),
        Metric::Entities => Box::<spans::Entities>::default(),
        Metric::Spans { key, allow_overlap } => Box::new(spans::Group::new(key, allow_overlap)),
        Metric::ExclusiveCats { labels, positive_label } => {
            Box::new(cats::Cats::new(&labels, cats::Choice::Best { positive_label }))
        }
        Metric::MultilabelCats { labels, threshold } => {
            Box::new(cats::Cats::new(&labels, cats::Choice::AtLeast { threshold }))
        }
    }
}

/// A prediction with its truth.
struct Example<'a> {
    predicted: &'a Doc,
    gold: &'a Doc,
    /// From predicted tokens to gold ones.
    alignment: TokenAlignment,
}

impl<'a> Example<'a> {
    /// The predicted tokens that are not whitespace.
    fn predicted_words(&self) -> impl Iterator<Item = Token<'a>> + use<'a> {
        self.predicted.tokens().filter(|token| !token.is_space())
    }

    /// The gold token in which a predicted one lies, unless it touches several or none.
    fn gold_token(&self, predicted: Token<'_>) -> Option<Token<'a>> {
        match self.alignment.of(predicted.i()..predicted.i() + 1) {
            &[only] => Some(self.gold.token(only)),
            _ => None,
        }
    }
}
