//! The losses of the built-in tasks, with their gradients.
//!
//! Class weights and the margin do not scale an example's gradient. They shift its logits before the
//! softmax, which leads to the same optimum as weighting does. Unlike weighting, that still has an
//! effect when the model fits its training data exactly, and it makes no step larger.

use sinnet::{Error, Result, Tensor, Value};

use super::head::Head;
use crate::Losses;
use crate::builtin::item::{Item, truths};
use crate::builtin::labels::Labels;
use crate::builtin::table::ScaledColumn;

/// A floor under probabilities, so that their logarithms and reciprocals are finite in `f32`.
const MIN_PROBABILITY: f64 = 1e-30;
/// How far rounding may take a probability outside the range from 0 to 1.
const MAX_ROUNDING: f64 = 1e-4;

/// What a batch gives.
pub(in crate::builtin) struct BatchLoss {
    /// In the form of the model's output.
    pub(in crate::builtin) gradient: Value,
    pub(in crate::builtin) losses: Losses,
}

impl BatchLoss {
    /// `total` is a sum over `count` words, rows or labels.
    fn new(guesses: &Value, gradient: Vec<f64>, total: f64, count: usize) -> Result<Self> {
        let rows = guesses.rows()?;
        let gradient = Tensor::new(rows.shape(), gradient)?.to_float(rows.dtype())?;
        Ok(Self {
            gradient: guesses.with_rows(rows.ops().upload(&gradient)?)?,
            losses: Losses::from(total / count.max(1) as f64).over(count),
        })
    }
}

/// The mean squared error on the standardized targets.
pub(in crate::builtin) fn regression(
    guesses: &Value,
    items: &[&Item],
    target: &ScaledColumn,
) -> Result<BatchLoss> {
    let mut gradient = guesses.rows()?.to_f64_vec()?;
    let mut total = 0.0;
    for (value, item) in gradient.iter_mut().zip(items) {
        let error = item.target.map_or(0.0, |truth| *value - f64::from(target.encode(truth)));
        total += error * error;
        *value = error / items.len() as f64;
    }
    BatchLoss::new(guesses, gradient, total, items.len())
}

/// Cross-entropy, and what training changes about it. The loss that it reports has none of that.
#[derive(Default)]
pub(super) struct CrossEntropy {
    pub(super) smoothing: f64,
    /// The right label's logit is lowered by this.
    pub(super) margin: f64,
    /// For each class.
    pub(super) weights: Vec<f64>,
}

impl CrossEntropy {
    pub(super) fn of_batch(
        &self,
        guesses: &Value,
        items: &[&Item],
        labels: &Labels,
        head: &Head,
    ) -> Result<BatchLoss> {
        let probabilities = guesses.rows()?.to_f64_vec()?;
        check_range(&probabilities)?;
        let width = labels.names().len();
        let is_multi_label = head.is_multi_label();

        let mut gradient = vec![0.0; probabilities.len()];
        let mut total = 0.0;
        let mut count = 0;
        let rows = probabilities.chunks(width).zip(gradient.chunks_mut(width));
        for ((row, d_row), truth) in rows.zip(truths(items)) {
            let Some(truth) = truth else { continue };
            if is_multi_label {
                total += self.of_independent_labels(row, &labels.mask(truth), d_row);
                count += width;
            } else {
                total += self.of_exclusive_labels(row, labels.class_of(&truth[0])?, d_row);
                count += 1;
            }
        }

        let takes_logit_gradient = !matches!(head, Head::SoftmaxActivation);
        for (value, &probability) in gradient.iter_mut().zip(&probabilities) {
            *value /= items.len() as f64;
            if !takes_logit_gradient {
                // The layer's backward pass multiplies by the probability again.
                *value /= probability.max(MIN_PROBABILITY);
            }
        }
        // A NaN anywhere must stop the run, and `max` would hide it.
        if probabilities.iter().any(|probability| probability.is_nan()) {
            total = f64::NAN;
        }
        BatchLoss::new(guesses, gradient, total, count)
    }

    /// Writes one row's gradient at the logits to `d_row`, and returns its loss.
    fn of_exclusive_labels(&self, row: &[f64], class: usize, d_row: &mut [f64]) -> f64 {
        d_row.copy_from_slice(row);
        if self.margin != 0.0 || self.has_weights() {
            for (shifted, weight) in d_row.iter_mut().zip(&self.weights) {
                *shifted /= weight;
            }
            d_row[class] *= (-self.margin).exp();
            let sum = d_row.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            for shifted in d_row.iter_mut() {
                *shifted /= sum;
            }
        }
        let wrong_target = self.smoothing / (row.len() - 1) as f64;
        for (other, value) in d_row.iter_mut().enumerate() {
            *value -= if other == class { 1.0 - self.smoothing } else { wrong_target };
        }
        -row[class].max(MIN_PROBABILITY).ln()
    }

    /// The same where each label has a probability of its own. `applies` has the right answers.
    fn of_independent_labels(&self, row: &[f64], applies: &[bool], d_row: &mut [f64]) -> f64 {
        let margin_factor = (-self.margin).exp();
        let mut loss = 0.0;
        for (class, &probability) in row.iter().enumerate() {
            let mut odds_factor = 1.0 / self.weights[class];
            let mut target = self.smoothing;
            let mut of_truth = 1.0 - probability;
            if applies[class] {
                odds_factor *= margin_factor;
                target = 1.0 - self.smoothing;
                of_truth = probability;
            }
            let scaled = probability * odds_factor;
            d_row[class] = scaled / (scaled + 1.0 - probability) - target;
            loss -= of_truth.max(MIN_PROBABILITY).ln();
        }
        loss
    }

    fn has_weights(&self) -> bool {
        self.weights.iter().any(|&weight| weight != 1.0)
    }
}

fn check_range(probabilities: &[f64]) -> Result<()> {
    let is_outside = |value: &&f64| **value < -MAX_ROUNDING || **value > 1.0 + MAX_ROUNDING;
    match probabilities.iter().find(is_outside) {
        Some(&value) => Err(Error::invalid(format!(
            "cross-entropy needs probabilities, but a guess is {}: end the model with a softmax",
            value as f32
        ))),
        None => Ok(()),
    }
}

#[test]
fn the_gradient_vanishes_at_the_weighted_shares_of_the_labels() {
    // One row in four has label 1, which counts three times. So both deserve a half.
    let loss = CrossEntropy { weights: vec![1.0, 3.0], ..CrossEntropy::default() };
    let mut exclusive_sum = 0.0;
    let mut independent_sum = 0.0;
    for class in [0, 0, 0, 1] {
        let mut d_row = [0.0; 2];
        assert_eq!(loss.of_exclusive_labels(&[0.5, 0.5], class, &mut d_row), 2f64.ln());
        exclusive_sum += d_row[1];
        loss.of_independent_labels(&[0.5, 0.5], &[false, class == 1], &mut d_row);
        independent_sum += d_row[1];
    }
    assert!(exclusive_sum.abs() < 1e-12 && independent_sum.abs() < 1e-12);
}
