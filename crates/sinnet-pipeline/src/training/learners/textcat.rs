//! The text categorizers. Their loss is the squared error of each label's score.

use serde_json::Value as Json;
use sinnet::{Error, Result, Tensor};
use sinnet_text::{Doc, Label};

use super::labels::{Counts, Labels, describe_absent, to_strings};
use super::targets::row_of;
use super::{Learner, Lesson, Start, cfg_with_labels};
use crate::training::Example;

struct TextCategorizer {
    labels: Labels,
    /// Whether a text has exactly one label. If not, a label that a text does not list is unknown.
    is_exclusive: bool,
    fills_in: bool,
    cfg: Json,
}

pub(super) fn new(start: &Start<'_>) -> Result<Box<dyn Learner>> {
    let is_exclusive = start.member.factory() == "textcat";
    let mut cfg = start.cfg(&["threshold", "positive_label"]);
    if let Some(label) = start.initialize.get("positive_label") {
        cfg["positive_label"] = label.clone();
    }
    let labels = start.first_labels()?.into_iter().collect();
    Ok(Box::new(TextCategorizer { labels, is_exclusive, fills_in: start.fills_in, cfg }))
}

impl TextCategorizer {
    fn check_answers(&self, gold: &Doc) -> Result<()> {
        if let Some((label, value)) =
            gold.cats().iter().find(|(_, value)| ![0.0, 1.0].contains(value))
        {
            return Err(Error::mismatch(format!("0 or 1 for the label {label:?}"), value));
        }
        let count = gold.cats().iter().filter(|(_, value)| *value == 1.0).count();
        if self.is_exclusive && count > 1 {
            return Err(Error::invalid(format!(
                "the text has {count} labels, which needs a textcat_multilabel"
            )));
        }
        Ok(())
    }

    fn check_labels(&self) -> Result<()> {
        if self.is_exclusive && self.labels.len() < 2 {
            return Err(Error::invalid(
                "it needs two or more labels. For one, use textcat_multilabel",
            ));
        }
        if let Some(positive) = self.cfg["positive_label"].as_str()
            && (self.labels.len() != 2 || !self.labels.contains(&Label::new(positive)))
        {
            return Err(Error::invalid(format!(
                "its positive_label {positive:?} is not one of two labels"
            )));
        }
        Ok(())
    }

    /// The right score of each class, where the gold document says.
    fn truths(&self, gold: &Doc) -> Vec<Option<f32>> {
        let is_answered = self.is_exclusive && !gold.cats().is_empty();
        let mut truths = vec![if is_answered { Some(0.0) } else { None }; self.labels.len()];
        for (label, value) in gold.cats() {
            if let Some(class) = self.labels.get_index_of(label) {
                truths[class] = Some(*value);
            }
        }
        truths
    }
}

impl Learner for TextCategorizer {
    fn add_labels(&mut self, examples: &[&Example]) -> Result<Vec<String>> {
        let mut counts = Counts::default();
        for example in examples {
            self.check_answers(&example.gold).map_err(|error| example.locate(error))?;
            for &(label, value) in example.gold.cats() {
                counts.add(label, value as usize);
            }
        }
        let old: Vec<Label> = self.labels.iter().copied().collect();
        if old.is_empty() {
            counts.expect_some("categories")?;
        }
        self.labels.extend(counts.labels());
        self.check_labels()?;

        let mut notes = counts.notes(&old);
        let fills_in = self.fills_in && !self.is_exclusive;
        notes.extend(describe_absent(&counts.absent(&old), fills_in));
        Ok(notes)
    }

    fn class_count(&self) -> usize {
        self.labels.len()
    }

    fn gradient(&self, lesson: &Lesson<'_>) -> Result<(f64, Tensor)> {
        let truths: Vec<_> =
            lesson.examples.iter().map(|example| self.truths(&example.gold)).collect();
        let has_gaps = truths.iter().flatten().any(Option::is_none);
        let old = if has_gaps { lesson.teacher_output()? } else { None };

        let mut gradient = lesson.output.clone();
        let rows = gradient.as_mut_slice::<f32>()?.chunks_mut(self.labels.len());
        let mut loss = 0.0;
        for (text, row) in rows.enumerate() {
            let old_row =
                old.as_ref().map(|old| row_of(old, text)).transpose()?.unwrap_or_default();
            for (class, score) in row.iter_mut().enumerate() {
                let truth = truths[text][class].or(old_row.get(class).copied());
                *score -= truth.unwrap_or(*score);
                loss += f64::from(*score).powi(2);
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
