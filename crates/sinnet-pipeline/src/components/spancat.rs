//! Labels for spans that may overlap. Every run of tokens of certain sizes is a candidate.

use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;
use sinnet::ops::argmax;
use sinnet::{Error, Ragged, Result, Tensor};
use sinnet_text::{Doc, Label, SpanGroup, TokenRange};

use super::{Component, Setup};
use crate::network::{Batch, Network, Part, Unit};

/// The most tokens in a candidate.
const MAX_SPAN_TOKENS: usize = 1000;
/// The most rows in all the candidates of a page, unless one token's candidates have more.
const PAGE_ROWS: usize = 8192;

struct SpanCategorizer {
    network: Network,
    settings: Settings,
    /// The sizes of the candidates, in the order in which spaCy lists them.
    sizes: Vec<usize>,
}

#[derive(Deserialize)]
struct Settings {
    labels: Vec<Label>,
    spans_key: String,
    threshold: Option<f32>,
    /// The most labels of one span.
    max_positive: Option<usize>,
    allow_overlap: Option<bool>,
}

/// A span that has been given a label.
struct Found {
    /// The position of its size in `sizes`.
    size_rank: usize,
    span: TokenRange,
    score: f32,
}

struct Candidate {
    doc: usize,
    size_rank: usize,
    tokens: Range<usize>,
}

pub(super) fn load_multilabel(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    load(setup, 0)
}

/// This kind has one more class, which means that a span has no label.
pub(super) fn load_singlelabel(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    load(setup, 1)
}

fn load(setup: &Setup<'_>, extra_classes: usize) -> Result<Arc<dyn Component>> {
    let sizes = suggested_sizes(&setup.settings["suggester"])?;
    let settings: Settings = setup.settings()?;
    let network =
        setup.network(setup.model()?, Unit::Span, settings.labels.len() + extra_classes)?;
    Ok(Arc::new(SpanCategorizer { network, settings, sizes }))
}

pub(crate) fn suggested_sizes(suggester: &Json) -> Result<Vec<usize>> {
    #[derive(Deserialize)]
    #[serde(tag = "@misc")]
    enum Suggester {
        #[serde(rename = "spacy.ngram_suggester.v1")]
        Sizes { sizes: Vec<usize> },
        #[serde(rename = "spacy.ngram_range_suggester.v1")]
        Range { min_size: usize, max_size: usize },
    }
    let sizes = match Suggester::deserialize(suggester) {
        Ok(Suggester::Sizes { sizes }) => sizes,
        // One size too many is enough to be refused below.
        Ok(Suggester::Range { min_size, max_size }) => {
            (min_size..=max_size).take(MAX_SPAN_TOKENS + 1).collect()
        }
        Err(_) => return Err(Error::invalid(format!("Sinnet lacks the suggester {suggester}"))),
    };
    if sizes.is_empty() || sizes.iter().any(|size| !(1..=MAX_SPAN_TOKENS).contains(size)) {
        return Err(Error::invalid(format!(
            "its spans must have from 1 to {MAX_SPAN_TOKENS} tokens"
        )));
    }
    Ok(sizes)
}

impl Component for SpanCategorizer {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        let mut found: Vec<Vec<Found>> = docs.iter().map(|_| Vec::new()).collect();
        let batch = Batch::new(docs);
        let longest = self.sizes.iter().copied().max().unwrap_or(1);
        let page_tokens = PAGE_ROWS.div_ceil(self.sizes.iter().sum());
        for page in batch.pages(page_tokens) {
            let parts = batch.parts(page, self.network.window_radius(), longest - 1);
            self.label_page(&parts, &mut found)?;
        }
        for (doc, found) in docs.iter_mut().zip(found) {
            let group = self.group_of(found, doc.len());
            doc.set_span_group(group)?;
        }
        Ok(())
    }

    fn labels(&self) -> Vec<Label> {
        self.settings.labels.clone()
    }

    fn network(&self) -> Option<&Network> {
        Some(&self.network)
    }
}

impl SpanCategorizer {
    /// Scores the candidates that start on a page, and adds those with a label to their documents' lists.
    fn label_page(&self, parts: &[Part<'_>], found: &mut [Vec<Found>]) -> Result<()> {
        let mut candidates = Vec::new();
        let mut rows: Vec<i64> = Vec::new();
        let mut first_row = 0;
        for part in parts {
            let row_of = |token: usize| (first_row + token - part.text.start()) as i64;
            for (size_rank, size) in self.sizes.iter().enumerate() {
                for start in part.tokens.clone().filter(|start| start + size <= part.text.end()) {
                    rows.extend((start..start + size).map(row_of));
                    candidates.push(Candidate {
                        doc: part.doc,
                        size_rank,
                        tokens: start..start + size,
                    });
                }
            }
            first_row += part.text.len();
        }
        if candidates.is_empty() {
            return Ok(());
        }

        let lengths: Vec<usize> =
            candidates.iter().map(|candidate| candidate.tokens.len()).collect();
        let rows = Ragged::new(Tensor::new([rows.len()], rows)?, lengths)?;
        let scores = self.network.predict_spans(&Part::texts(parts), rows)?;
        for (candidate, scores) in candidates.iter().zip(scores.as_slice()?.chunks(scores.width()))
        {
            for class in self.classes_of(scores) {
                let span = TokenRange::new(candidate.tokens.clone(), self.settings.labels[class]);
                found[candidate.doc].push(Found {
                    size_rank: candidate.size_rank,
                    span,
                    score: scores[class],
                });
            }
        }
        Ok(())
    }

    /// The labels that a span with these scores gets, in the order of the columns.
    fn classes_of(&self, scores: &[f32]) -> Vec<usize> {
        let label_count = self.settings.labels.len();
        let passes = |&class: &usize| {
            class < label_count
                && self.settings.threshold.is_none_or(|least| scores[class] >= least)
        };
        if self.settings.max_positive == Some(1) {
            return [argmax(scores)].into_iter().filter(passes).collect();
        }
        let mut classes: Vec<usize> = (0..label_count).filter(passes).collect();
        if let Some(most) = self.settings.max_positive {
            classes.sort_by(|&left, &right| scores[right].total_cmp(&scores[left]));
            classes.truncate(most);
            classes.sort_unstable();
        }
        classes
    }

    fn group_of(&self, mut found: Vec<Found>, token_count: usize) -> SpanGroup {
        found.sort_by_key(|found| (found.size_rank, found.span.tokens.start));
        if self.settings.max_positive == Some(1) && self.settings.allow_overlap == Some(false) {
            found.sort_by(|left, right| right.score.total_cmp(&left.score));
            let mut is_taken = vec![false; token_count];
            found.retain(|found| {
                let taken = &mut is_taken[found.span.tokens.clone()];
                let is_free = !taken.contains(&true);
                if is_free {
                    taken.fill(true);
                }
                is_free
            });
        }
        let (spans, scores) = found.into_iter().map(|found| (found.span, found.score)).unzip();
        SpanGroup { name: self.settings.spans_key.clone(), spans, scores }
    }
}
