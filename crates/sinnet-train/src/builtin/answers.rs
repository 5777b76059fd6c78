//! From a row of the model's output to what `predict` writes for it.

use std::borrow::Cow;

use sinnet::Result;

use super::item::Item;

/// Where labels are not exclusive, one applies from this probability on.
const THRESHOLD: f32 = 0.5;

/// What is written for each row of the model's output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AnswerKind {
    /// The likeliest label, or a regression's number.
    One,
    /// All labels that apply.
    Several,
    /// So many of the likeliest labels, with their probabilities.
    Top(usize),
}

/// The answer for one row of the model's output.
#[derive(Clone)]
pub(super) enum RowAnswer<'a> {
    /// A label, or a number as the text of a cell.
    One(Cow<'a, str>),
    Several(Vec<&'a str>),
    Top(Vec<RankedLabel<'a>>),
}

#[derive(Clone)]
pub(super) struct RankedLabel<'a> {
    pub(super) label: &'a str,
    /// Its probability, as the text of a cell.
    pub(super) score: String,
}

impl RowAnswer<'_> {
    /// The number or the likeliest label. It is empty if no label applies.
    pub(super) fn first(&self) -> &str {
        match self {
            Self::One(label) => label,
            Self::Several(labels) => labels.first().unwrap_or(&""),
            Self::Top(ranked) => ranked.first().map_or("", |ranked| ranked.label),
        }
    }
}

/// Gives the answer for each output row of a batch.
pub(super) type AnswerBatch<'a> = dyn Fn(&[&Item]) -> Result<Vec<RowAnswer<'a>>> + 'a;

/// The model, as a format that writes its answers sees it.
pub(super) struct Answerer<'a> {
    /// All that the model has.
    pub(super) labels: &'a [String],
    pub(super) kind: AnswerKind,
    pub(super) answer: Box<AnswerBatch<'a>>,
}

/// The labels that apply, the likeliest first.
pub(super) fn applying<'a>(labels: &'a [String], probabilities: &[f32]) -> Vec<&'a str> {
    let mut classes: Vec<usize> =
        (0..labels.len()).filter(|&class| probabilities[class] >= THRESHOLD).collect();
    classes.sort_by(|&a, &b| probabilities[b].total_cmp(&probabilities[a]));
    classes.into_iter().map(|class| labels[class].as_str()).collect()
}

/// The `count` likeliest labels, of which there must be so many. Of two equal ones, the earlier
/// comes first.
pub(super) fn likeliest<'a>(
    labels: &'a [String],
    probabilities: &[f32],
    count: usize,
) -> Vec<RankedLabel<'a>> {
    let by_rank =
        |a: &usize, b: &usize| probabilities[*b].total_cmp(&probabilities[*a]).then(a.cmp(b));
    let mut classes: Vec<usize> = (0..labels.len()).collect();
    classes.select_nth_unstable_by(count - 1, by_rank);
    classes.truncate(count);
    classes.sort_unstable_by(by_rank);

    let mut ranked = Vec::with_capacity(count);
    for class in classes {
        let score = format!("{:.4}", probabilities[class]);
        ranked.push(RankedLabel { label: &labels[class], score });
    }
    ranked
}
