//! What the scorer counted as wrong, grouped as a person would: a gold thing with the prediction
//! that took its place.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Example, Metric, TokenAlignment};
use crate::{Doc, Span, Token};

/// One thing that is scored: a span, a token's value or arc, or a category.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// The label under which it is counted, which may be empty.
    pub label: &'static str,
    /// Its tokens in its own document. A category has none.
    pub tokens: Range<usize>,
    /// The gold tokens that it touches.
    pub gold_tokens: Range<usize>,
}

impl Item {
    pub(super) fn gold(label: &'static str, span: Span<'_>) -> Self {
        Self::predicted(label, span, span.start()..span.end())
    }

    pub(super) fn predicted(
        label: &'static str,
        span: Span<'_>,
        gold_tokens: Range<usize>,
    ) -> Self {
        Self { label, tokens: span.start()..span.end(), gold_tokens }
    }

    pub(super) fn predicted_word(label: &'static str, word: Token<'_>, truth: Token<'_>) -> Self {
        Self::predicted(label, word.as_span(), truth.i()..truth.i() + 1)
    }
}

/// The false negatives and false positives of one document, in no order.
#[derive(Clone, Default)]
pub(super) struct Differences {
    pub(super) gold: Vec<Item>,
    pub(super) predicted: Vec<Item>,
}

/// How a prediction differs from the truth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MistakeKind {
    /// A gold span or category that was not predicted.
    Missed,
    /// A predicted span or category that is not gold.
    Spurious,
    /// The right span, token or arc, with another label or value.
    WrongLabel,
    /// Gold and predicted spans that overlap, whatever their labels.
    WrongBorders,
    /// An arc from another head, whatever its relation.
    WrongHead,
    /// The token, or its predicted head, is not cut as in the gold document.
    OtherTokens,
    /// An annotated gold token of whitespace, which spaCy's scorer always counts as missed.
    Whitespace,
}

/// False negatives and false positives that belong together. Each is in exactly one mistake.
#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    /// What went wrong.
    pub kind: MistakeKind,
    /// The false negatives, in order.
    pub gold: Vec<Item>,
    /// The false positives, in order.
    pub predicted: Vec<Item>,
}

impl Mistake {
    /// From the first to the last gold token that it touches.
    pub fn gold_tokens(&self) -> Range<usize> {
        extent(&self.gold, &self.predicted)
    }
}

fn extent(gold: &[Item], predicted: &[Item]) -> Range<usize> {
    let ranges = gold.iter().chain(predicted).map(|item| &item.gold_tokens);
    let start = ranges.clone().map(|range| range.start).min().unwrap_or(0);
    start..ranges.map(|range| range.end).max().unwrap_or(0)
}

/// A prediction beside its gold document, as [`Scorer::compare`](super::Scorer::compare) saw them.
pub struct Comparison<'a> {
    pub(super) example: Example<'a>,
    pub(super) metrics: &'a [Metric],
    /// Those of each metric.
    pub(super) differences: Vec<Differences>,
}

impl<'a> Comparison<'a> {
    /// The predicted document.
    pub fn predicted(&self) -> &'a Doc {
        self.example.predicted
    }

    /// The gold document.
    pub fn gold(&self) -> &'a Doc {
        self.example.gold
    }

    /// From predicted tokens to gold ones.
    pub fn alignment(&self) -> &TokenAlignment {
        &self.example.alignment
    }

    /// The scorer's metrics.
    pub fn metrics(&self) -> &'a [Metric] {
        self.metrics
    }

    /// The mistakes that count for a metric, in the order of the text. [`Metric::Tokens`] lists none.
    pub fn mistakes(&self, metric: &Metric) -> Vec<Mistake> {
        let Some(index) = self.metrics.iter().position(|scored| scored == metric) else {
            return Vec::new();
        };
        let differences = self.differences[index].clone().sorted();
        match metric {
            Metric::Sentences | Metric::Entities | Metric::Spans { .. } => {
                span_mistakes(differences, self.gold().len())
            }
            Metric::ExclusiveCats { .. } | Metric::MultilabelCats { .. } => {
                Vec::from_iter(differences.into_label_mistake())
            }
            _ => {
                let mut mistakes = Vec::new();
                for group in differences.split_where_apart() {
                    let tokens = extent(&group.gold, &group.predicted);
                    mistakes.push(group.into_mistake(self.token_mistake_kind(tokens, metric)));
                }
                mistakes
            }
        }
    }

    fn token_mistake_kind(&self, gold_tokens: Range<usize>, metric: &Metric) -> MistakeKind {
        let truth = self.gold().token(gold_tokens.start);
        if truth.is_space() {
            return MistakeKind::Whitespace;
        }
        let words = self.alignment().sources_of(gold_tokens);
        if words.len() != 1 || self.alignment().of(words.clone()).len() != 1 {
            return MistakeKind::OtherTokens;
        }
        if *metric != Metric::Arcs {
            return MistakeKind::WrongLabel;
        }
        match self.example.gold_token(self.predicted().token(words.start).head()) {
            None => MistakeKind::OtherTokens,
            Some(head) if head.i() == truth.head().i() => MistakeKind::WrongLabel,
            Some(_) => MistakeKind::WrongHead,
        }
    }
}

impl Differences {
    fn sorted(mut self) -> Self {
        let key = |item: &Item| {
            (item.gold_tokens.start, item.gold_tokens.end, item.tokens.start, item.label)
        };
        self.gold.sort_by_key(key);
        self.predicted.sort_by_key(key);
        self
    }

    fn into_mistake(self, kind: MistakeKind) -> Mistake {
        Mistake { kind, gold: self.gold, predicted: self.predicted }
    }

    /// For items that are all in one place, so that only their labels can differ.
    fn into_label_mistake(self) -> Option<Mistake> {
        let kind = match (self.gold.is_empty(), self.predicted.is_empty()) {
            (true, true) => return None,
            (false, true) => MistakeKind::Missed,
            (true, false) => MistakeKind::Spurious,
            (false, false) => MistakeKind::WrongLabel,
        };
        Some(self.into_mistake(kind))
    }

    /// Groups of items that are linked by shared gold tokens.
    fn split_where_apart(self) -> Vec<Self> {
        let gold = self.gold.into_iter().map(|item| (item, true));
        let predicted = self.predicted.into_iter().map(|item| (item, false));
        let mut items = Vec::from_iter(gold.chain(predicted));
        items.sort_by_key(|(item, _)| item.gold_tokens.start);

        let mut groups: Vec<Self> = Vec::new();
        let mut end = 0;
        for (item, is_gold) in items {
            if item.gold_tokens.start >= end {
                groups.push(Self::default());
            }
            end = end.max(item.gold_tokens.end);
            let group = groups.last_mut().expect("the first item starts a group");
            if is_gold { group.gold.push(item) } else { group.predicted.push(item) }
        }
        groups
    }
}

fn span_mistakes(differences: Differences, token_count: usize) -> Vec<Mistake> {
    let mut by_place: BTreeMap<(usize, usize), Differences> = BTreeMap::new();
    let place = |item: &Item| (item.gold_tokens.start, item.gold_tokens.end);
    for item in differences.gold {
        by_place.entry(place(&item)).or_default().gold.push(item);
    }
    for item in differences.predicted {
        by_place.entry(place(&item)).or_default().predicted.push(item);
    }
    let by_place = by_place.into_values().filter_map(Differences::into_label_mistake);
    let (mut mistakes, unpaired): (Vec<_>, Vec<_>) =
        by_place.partition(|mistake| mistake.kind == MistakeKind::WrongLabel);

    // A missed span and a spurious one that overlap are one mistake of borders.
    let is_missed = covered_tokens(&unpaired, MistakeKind::Missed, token_count);
    let is_spurious = covered_tokens(&unpaired, MistakeKind::Spurious, token_count);
    let mut overlapping = Differences::default();
    for mistake in unpaired {
        if mistake.gold_tokens().any(|index| is_missed[index] && is_spurious[index]) {
            overlapping.gold.extend(mistake.gold);
            overlapping.predicted.extend(mistake.predicted);
        } else {
            mistakes.push(mistake);
        }
    }
    for group in overlapping.split_where_apart() {
        mistakes.push(group.into_mistake(MistakeKind::WrongBorders));
    }
    mistakes.sort_by_cached_key(|mistake| mistake.gold_tokens().start);
    mistakes
}

/// For each gold token, whether a mistake of this kind touches it.
fn covered_tokens(mistakes: &[Mistake], kind: MistakeKind, token_count: usize) -> Vec<bool> {
    let mut is_covered = vec![false; token_count];
    for mistake in mistakes.iter().filter(|mistake| mistake.kind == kind) {
        is_covered[mistake.gold_tokens()].fill(true);
    }
    is_covered
}
