//! The span categorizers. Every run of tokens of certain sizes is a candidate.

use std::ops::Range;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value as Json;
use sinnet::{Data, Error, Ragged, Result, Tensor, Value};
use sinnet_text::{Doc, Label, Span};

use super::labels::{Counts, Labels, describe_absent, to_strings};
use super::targets::{row_of, to_gradient};
use super::{Learner, Lesson, Start, cfg_with_labels};
use crate::components::spancat::suggested_sizes;
use crate::layers::Input;
use crate::training::Example;

struct SpanCategorizer {
    labels: Labels,
    key: String,
    sizes: Vec<usize>,
    /// For the kind whose last class means "no label": how much such a span counts.
    negative_weight: Option<f32>,
    has_weights: bool,
    fills_in: bool,
    /// For each label, whether it is an old one that the examples lack and the old network fills in.
    is_filled: Vec<bool>,
    cfg: Json,
}

pub(super) fn new(start: &Start<'_>) -> Result<Box<dyn Learner>> {
    #[derive(Deserialize)]
    struct Settings {
        spans_key: String,
        negative_weight: Option<f32>,
    }
    let Settings { spans_key, negative_weight } = start.settings()?;
    let mut cfg =
        start.cfg(&["spans_key", "threshold", "max_positive", "negative_weight", "allow_overlap"]);
    let is_single_label = start.member.factory() == "spancat_singlelabel";
    if is_single_label {
        cfg["max_positive"] = 1.into();
    }
    Ok(Box::new(SpanCategorizer {
        labels: start.first_labels()?.into_iter().collect(),
        key: spans_key,
        sizes: suggested_sizes(&start.settings["suggester"])?,
        negative_weight: if is_single_label { Some(negative_weight.unwrap_or(1.0)) } else { None },
        has_weights: start.member.origin.is_some(),
        fills_in: start.fills_in,
        is_filled: Vec::new(),
        cfg,
    }))
}

impl SpanCategorizer {
    /// The candidates in a document of this length, in the order of the network's rows.
    fn candidates(&self, length: usize) -> impl Iterator<Item = Range<usize>> {
        let of_size = move |&size: &usize| (size..=length).map(move |end| end - size..end);
        self.sizes.iter().flat_map(of_size)
    }

    fn gold_spans<'a>(&self, gold: &'a Doc) -> Vec<Span<'a>> {
        let groups = gold.span_groups().iter().filter(|group| group.name == self.key);
        groups.flat_map(|group| &group.spans).map(|span| gold.span_of(span)).collect()
    }

    /// The classes of each run of tokens that has any.
    fn gold_classes(&self, example: &Example) -> HashMap<Range<usize>, Vec<usize>> {
        let mut classes: HashMap<_, Vec<usize>> = HashMap::default();
        for span in self.gold_spans(&example.gold) {
            if let Some(tokens) = example.tokens_of(span) {
                classes.entry(tokens).or_default().extend(self.labels.get_index_of(&span.label()));
            }
        }
        classes
    }

    /// Turns a span's scores into their gradient, and returns its loss.
    fn span_gradient(&self, row: &mut [f32], classes: &[usize], old: Option<&[f32]>) -> f64 {
        let Some(negative_weight) = self.negative_weight else {
            let mut loss = 0.0;
            for (class, score) in row.iter_mut().enumerate() {
                *score -= match old {
                    Some(old) if self.is_filled[class] => old[class],
                    _ => f32::from(classes.contains(&class)),
                };
                loss += f64::from(*score).powi(2);
            }
            return loss;
        };
        if !classes.is_empty() {
            return to_gradient(row, |class| classes.contains(&class), None);
        }
        let loss =
            to_gradient(row, |class| class == self.labels.len() || self.is_filled[class], old);
        for value in row {
            *value *= negative_weight;
        }
        loss * f64::from(negative_weight)
    }
}

impl Learner for SpanCategorizer {
    fn add_labels(&mut self, examples: &[&Example]) -> Result<Vec<String>> {
        let mut counts = Counts::default();
        let mut unreachable = Vec::new();
        for example in examples {
            for span in self.gold_spans(&example.gold) {
                if !span.label().is_set() {
                    return Err(example.locate(Error::invalid(format!(
                        "the span {:?} has no label",
                        span.text()
                    ))));
                }
                counts.add(span.label(), 1);
                if example.tokens_of(span).is_some_and(|tokens| !self.sizes.contains(&tokens.len()))
                {
                    unreachable.push((&example.place, span));
                }
            }
        }
        let old: Vec<Label> = self.labels.iter().copied().collect();
        if old.is_empty() {
            counts.expect_some(&format!("spans under the key {:?}", self.key))?;
        }
        self.labels.extend(counts.labels());
        if self.has_weights && self.negative_weight.is_some() && self.labels.len() > old.len() {
            // A new class would take the place of the last one.
            return Err(Error::invalid("a trained spancat_singlelabel cannot take new labels"));
        }
        self.is_filled =
            self.labels.iter().map(|&label| self.fills_in && !counts.contains(label)).collect();

        let mut notes = counts.notes(&old);
        notes.extend(describe_absent(&counts.absent(&old), self.fills_in));
        if let Some((place, span)) = unreachable.first() {
            notes.push(format!(
                "{} spans have a number of tokens that its suggester lacks, and cannot be found, such as {:?} in {place}.",
                unreachable.len(),
                sinnet_base::text::shortened(span.text(), 60, "..."),
            ));
        }
        Ok(notes)
    }

    fn class_count(&self) -> usize {
        self.labels.len() + usize::from(self.negative_weight.is_some())
    }

    fn input(&self, features: Input, docs: &[&Doc]) -> Result<Option<Value>> {
        let mut rows: Vec<i64> = Vec::new();
        let mut lengths = Vec::new();
        let mut first_row = 0;
        for doc in docs {
            for tokens in self.candidates(doc.len()) {
                lengths.push(tokens.len());
                rows.extend(tokens.map(|token| (first_row + token) as i64));
            }
            first_row += doc.len();
        }
        if lengths.is_empty() {
            return Ok(None);
        }
        let spans = Ragged::new(Tensor::new([rows.len()], rows)?, lengths)?;
        Ok(Some((features, spans).into_value()))
    }

    fn features_of(&self, input: Value) -> Result<Input> {
        let (features, _spans): (Input, Value) = Data::from_value(input)?;
        Ok(features)
    }

    fn gradient(&self, lesson: &Lesson<'_>) -> Result<(f64, Tensor)> {
        let old = if self.is_filled.contains(&true) { lesson.teacher_output()? } else { None };
        let mut gradient = lesson.output.clone();
        let mut rows = gradient.as_mut_slice::<f32>()?.chunks_mut(self.class_count()).enumerate();
        let mut loss = 0.0;
        for example in lesson.examples {
            let gold_classes = self.gold_classes(example);
            for (tokens, (index, row)) in self.candidates(example.doc.len()).zip(&mut rows) {
                let classes = gold_classes.get(&tokens).map_or(&[][..], Vec::as_slice);
                let old_row = old.as_ref().map(|old| row_of(old, index)).transpose()?;
                if example.made_up.is_empty() {
                    loss += self.span_gradient(row, classes, old_row);
                } else {
                    // A variant for an entity recognizer says nothing of spans.
                    row.fill(0.0);
                }
            }
        }
        Ok((loss, gradient))
    }

    fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        Ok(cfg_with_labels(&self.cfg, &self.labels))
    }

    fn strings(&self) -> Vec<String> {
        to_strings(&self.labels)
    }
}
