use std::collections::BTreeMap;

use serde::Serialize;

/// How well a model's predictions match a file. As JSON it is one flat object.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Scores {
    /// For a model that predicts labels.
    Classes(ClassScores),
    /// For a model that predicts a number.
    Numbers(NumberScores),
}

impl Scores {
    /// The score by which epochs are compared: accuracy, or R². Higher is better.
    pub fn main(&self) -> f64 {
        match self {
            Self::Classes(scores) => scores.accuracy,
            Self::Numbers(scores) => scores.r2,
        }
    }
}

/// How near predicted numbers are to a file's.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct NumberScores {
    /// One minus the squared error over that of guessing the file's mean. If the file's numbers are
    /// all the same it is NaN, which JSON writes as `null`.
    pub r2: f64,
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// The number of rows.
    pub total: usize,
}

impl NumberScores {
    /// Scores one or more pairs of a true and a predicted number.
    pub(crate) fn new(pairs: &[(f64, f64)]) -> Self {
        let mean = |term: &dyn Fn(f64, f64) -> f64| {
            pairs.iter().map(|&(actual, predicted)| term(actual, predicted)).sum::<f64>()
                / pairs.len() as f64
        };
        let (centre, squared_error) =
            (mean(&|actual, _| actual), mean(&|actual, predicted| (actual - predicted).powi(2)));
        let is_constant = pairs.iter().all(|pair| pair.0 == pairs[0].0);
        let variance =
            if is_constant { f64::NAN } else { mean(&|actual, _| (actual - centre).powi(2)) };
        Self {
            r2: 1.0 - squared_error / variance,
            rmse: squared_error.sqrt(),
            mae: mean(&|actual, predicted| (actual - predicted).abs()),
            total: pairs.len(),
        }
    }
}

/// How well predictions match a file's labels. Scores run from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClassScores {
    /// The share of labelled words or rows that were predicted right.
    pub accuracy: f64,
    /// The number of labelled words or rows.
    pub total: usize,
    /// The number of words that have no label in the file, and so are not scored.
    pub unlabelled: usize,
    /// Labels in the file that training never saw. They count as wrong.
    pub unseen_labels: Vec<String>,
    /// The scores of each label of the model or the file.
    pub labels: BTreeMap<String, LabelScores>,
}

/// The scores of one label. A score with nothing to divide by is 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LabelScores {
    /// The share of its predictions that were right.
    pub precision: f64,
    /// The share of its occurrences that were found.
    pub recall: f64,
    /// The harmonic mean of the two.
    pub f1: f64,
    /// How often the file has it.
    pub support: usize,
}

impl ClassScores {
    /// Scores pairs of a true and a predicted label, for a model that knows the labels `known`.
    pub(crate) fn new<'a>(
        known: &'a [String],
        pairs: impl IntoIterator<Item = (Option<&'a str>, &'a str)>,
    ) -> Self {
        #[derive(Default)]
        struct Counts {
            is_known: bool,
            actual: usize,
            predicted: usize,
            right: usize,
        }
        let mut counts: BTreeMap<&str, Counts> = BTreeMap::new();
        known.iter().for_each(|label| counts.entry(label).or_default().is_known = true);
        let mut scores = Self::default();
        for (actual, predicted) in pairs {
            let Some(actual) = actual else {
                scores.unlabelled += 1;
                continue;
            };
            scores.total += 1;
            counts.entry(predicted).or_default().predicted += 1;
            let label = counts.entry(actual).or_default();
            label.actual += 1;
            label.right += usize::from(actual == predicted);
        }
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        scores.accuracy = share(counts.values().map(|label| label.right).sum(), scores.total);
        for (label, Counts { is_known, actual, predicted, right }) in counts {
            let (precision, recall) = (share(right, predicted), share(right, actual));
            let f1 = share(2 * right, predicted + actual);
            scores
                .labels
                .insert(label.into(), LabelScores { precision, recall, f1, support: actual });
            scores.unseen_labels.extend((!is_known).then(|| label.to_owned()));
        }
        scores
    }
}

#[test]
fn scores_count_unseen_labels_as_wrong_and_skip_missing_ones() {
    let known = ["a".to_owned(), "b".to_owned()];
    let scores = ClassScores::new(
        &known,
        [(Some("a"), "a"), (Some("a"), "b"), (Some("b"), "b"), (Some("c"), "b"), (None, "a")],
    );
    assert_eq!((scores.accuracy, scores.total, scores.unlabelled), (0.5, 4, 1));
    assert_eq!(scores.unseen_labels, ["c"]);
    assert_eq!(
        scores.labels["a"],
        LabelScores { precision: 1.0, recall: 0.5, f1: 2.0 / 3.0, support: 2 }
    );
    assert_eq!(
        scores.labels["b"],
        LabelScores { precision: 1.0 / 3.0, recall: 1.0, f1: 0.5, support: 1 }
    );
    assert_eq!(
        scores.labels["c"],
        LabelScores { precision: 0.0, recall: 0.0, f1: 0.0, support: 1 }
    );
}

#[test]
fn number_scores_compare_with_guessing_the_mean() {
    let scores = NumberScores::new(&[(1.0, 2.0), (5.0, 6.0)]);
    assert_eq!(scores, NumberScores { r2: 0.75, rmse: 1.0, mae: 1.0, total: 2 });
    assert!(NumberScores::new(&[(0.1, 0.3); 3]).r2.is_nan());
}
