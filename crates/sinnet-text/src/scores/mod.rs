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
mod mistakes;
mod spans;
mod tokens;

use std::ops::Range;

pub use alignment::TokenAlignment;
pub use counts::{Counts, Summary};
use mistakes::Differences;
pub use mistakes::{Comparison, Item, Mistake, MistakeKind};
use serde_json::{Map, Value as Json};
use sinnet_base::Result;

use crate::{Attribute, Doc, Label, Span, Token};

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

impl Metric {
    /// The key of its scores by label, if it has any.
    pub fn per_label_key(&self) -> Option<String> {
        match self {
            Self::Tokens | Self::Accuracy(_) | Self::Sentences => None,
            Self::Features => Some("morph_per_feat".into()),
            Self::Arcs => Some("dep_las_per_type".into()),
            Self::Entities => Some("ents_per_type".into()),
            Self::Spans { key, .. } => Some(format!("spans_{key}_per_type")),
            Self::ExclusiveCats { .. } | Self::MultilabelCats { .. } => {
                Some("cats_f_per_type".into())
            }
        }
    }

    fn has_same_keys(&self, other: &Self) -> bool {
        self == other || self.per_label_key().is_some_and(|key| Some(key) == other.per_label_key())
    }
}

/// Counts what is right and wrong, a document at a time.
pub struct Scorer {
    metrics: Vec<Metric>,
    /// One for each metric.
    tallies: Vec<Box<dyn Tally>>,
}

impl Scorer {
    /// A scorer that has seen no document. Where two metrics have the same keys, the later one counts.
    pub fn new(metrics: impl IntoIterator<Item = Metric>) -> Self {
        let mut distinct: Vec<Metric> = Vec::new();
        for metric in metrics {
            match distinct.iter_mut().find(|earlier| earlier.has_same_keys(&metric)) {
                Some(earlier) => *earlier = metric,
                None => distinct.push(metric),
            }
        }
        let tallies = distinct.iter().cloned().map(tally_for).collect();
        Self { metrics: distinct, tallies }
    }

    /// Counts one document. Both must have the same text, but for case and whitespace.
    pub fn add(&mut self, predicted: &Doc, gold: &Doc) -> Result<()> {
        self.compare(predicted, gold)?;
        Ok(())
    }

    /// Counts one document as [`add`](Self::add) does, and returns what was counted as wrong.
    pub fn compare<'a>(&'a mut self, predicted: &'a Doc, gold: &'a Doc) -> Result<Comparison<'a>> {
        let alignment = TokenAlignment::new(predicted, gold)?;
        let example = Example { predicted, gold, alignment };
        let differences = self.tallies.iter_mut().map(|tally| tally.add(&example)).collect();
        Ok(Comparison { example, metrics: &self.metrics, differences })
    }

    /// Each metric, with the counts behind its scores. Those of arcs are for `dep_las`.
    pub fn summaries(&self) -> impl Iterator<Item = (&Metric, Summary)> {
        self.metrics.iter().zip(self.tallies.iter().map(|tally| tally.summary()))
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
    /// Counts one document, and returns its false positives and false negatives.
    fn add(&mut self, example: &Example<'_>) -> Differences;

    fn summary(&self) -> Summary;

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

    /// From the first to the last gold token that a predicted span touches, if it touches any.
    fn gold_range(&self, predicted: Span<'_>) -> Option<Range<usize>> {
        covering_range(self.alignment.of(predicted.start()..predicted.end()))
    }

    /// The gold token in which a predicted one lies, unless it touches several or none.
    fn gold_token(&self, predicted: Token<'_>) -> Option<Token<'a>> {
        match self.alignment.of(predicted.i()..predicted.i() + 1) {
            &[only] => Some(self.gold.token(only)),
            _ => None,
        }
    }
}

/// From the first to the last of these sorted indices.
fn covering_range(indices: &[usize]) -> Option<Range<usize>> {
    Some(*indices.first()?..*indices.last()? + 1)
}
