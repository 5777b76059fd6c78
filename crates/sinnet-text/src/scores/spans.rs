//! Scores of sentences, entities and groups of spans, which must all match exactly.

use std::ops::Range;

use foldhash::HashMap;

use super::counts::{CountsByType, Summary};
use super::mistakes::{Differences, Item};
use super::{Example, Scores, Tally, covering_range};
use crate::characters::{Kind, lower};
use crate::{Attribute, Doc, Iob, Span};

/// Spans, by their labels and their ranges of gold tokens.
type SpanSet = HashMap<(&'static str, Range<usize>), Item>;

#[derive(Default)]
pub(super) struct Sentences {
    /// All have the empty label.
    counts: CountsByType,
}

impl Tally for Sentences {
    fn add(&mut self, example: &Example<'_>) -> Differences {
        let Ok(gold) = example.gold.sents() else { return Differences::default() };
        let predicted = example.predicted.sents().unwrap_or_default();
        self.counts.add_items(in_gold_tokens(example, &predicted, false), span_set(&gold))
    }

    fn summary(&self) -> Summary {
        self.counts.total().into()
    }

    fn report(&self, scores: &mut Scores) {
        self.counts.total().report("sents", scores);
    }
}

#[derive(Default)]
pub(super) struct Entities {
    by_label: CountsByType,
}

impl Tally for Entities {
    fn add(&mut self, example: &Example<'_>) -> Differences {
        let mut differences = Differences::default();
        if !example.gold.has_annotation(Attribute::EntIob) {
            return differences;
        }
        let mut unmatched = span_set(&example.gold.ents());
        for entity in example.predicted.ents() {
            let label = entity.label().as_str();
            let counts = self.by_label.of(label);
            let Some(tokens) = example.gold_range(entity) else { continue };
            // Where the truth is unknown, a prediction is neither right nor wrong.
            if tokens.clone().any(|index| example.gold.token(index).ent_iob() == Iob::Unset) {
                continue;
            }
            if unmatched.remove(&(label, tokens.clone())).is_some() {
                counts.true_positives += 1;
            } else {
                counts.false_positives += 1;
                differences.predicted.push(Item::predicted(label, entity, tokens));
            }
        }
        for item in unmatched.into_values() {
            self.by_label.of(item.label).false_negatives += 1;
            differences.gold.push(item);
        }
        differences
    }

    fn summary(&self) -> Summary {
        self.by_label.summary()
    }

    fn report(&self, scores: &mut Scores) {
        self.by_label.total().report("ents", scores);
        scores.insert("ents_per_type".into(), self.by_label.to_json());
    }
}

/// The spans under one key.
pub(super) struct Group {
    key: String,
    allow_overlap: bool,
    by_label: CountsByType,
}

impl Group {
    pub(super) fn new(key: String, allow_overlap: bool) -> Self {
        Self { key, allow_overlap, by_label: CountsByType::default() }
    }

    fn spans_in<'a>(&self, doc: &'a Doc) -> Option<Vec<Span<'a>>> {
        let group = doc.span_groups().iter().find(|group| group.name == self.key)?;
        Some(group.spans.iter().map(|span| doc.span_of(span)).collect())
    }
}

impl Tally for Group {
    fn add(&mut self, example: &Example<'_>) -> Differences {
        let Some(gold) = self.spans_in(example.gold) else { return Differences::default() };
        let predicted = self.spans_in(example.predicted).unwrap_or_default();
        // A label is listed even if none of its spans can be aligned.
        for span in &predicted {
            self.by_label.of(span.label().as_str());
        }
        let aligned = in_gold_tokens(example, &predicted, self.allow_overlap);
        self.by_label.add_items(aligned, span_set(&gold))
    }

    fn summary(&self) -> Summary {
        self.by_label.summary()
    }

    fn report(&self, scores: &mut Scores) {
        let prefix = format!("spans_{}", self.key);
        self.by_label.total().report(&prefix, scores);
        scores.insert(format!("{prefix}_per_type"), self.by_label.to_json());
    }
}

fn span_set(spans: &[Span<'_>]) -> SpanSet {
    let items = spans.iter().map(|&span| Item::gold(span.label().as_str(), span));
    items.map(|item| ((item.label, item.tokens.clone()), item)).collect()
}

/// Predicted spans as ranges of gold tokens. One that no such range spells is left out.
fn in_gold_tokens(example: &Example<'_>, spans: &[Span<'_>], allow_overlap: bool) -> SpanSet {
    let mut aligned = SpanSet::default();
    let mut is_taken = vec![false; example.gold.len()];
    for &span in spans {
        let mut indices = example.alignment.of(span.start()..span.end()).to_vec();
        if !allow_overlap {
            indices.retain(|&index| !is_taken[index]);
        }
        let Some(tokens) = covering_range(&indices) else { continue };
        if spelling(example.gold.span(tokens.clone())) != spelling(span) {
            continue;
        }
        let label = span.label().as_str();
        aligned.insert((label, tokens.clone()), Item::predicted(label, span, tokens));
        for index in indices {
            is_taken[index] = true;
        }
    }
    aligned
}

/// A span's text in lower case, without spaces and without whitespace at its ends.
fn spelling(span: Span<'_>) -> String {
    let trimmed = span.text().trim_matches(|character| Kind::Space.contains(character));
    lower(trimmed).replace(' ', "")
}
