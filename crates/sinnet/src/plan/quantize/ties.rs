//! Foreseeing a classifier's error on the inputs about which it is unsure.
//!
//! A row of probabilities turns most when its two best classes tie, and hardly at all when one class
//! has nearly everything. A sample has few ties, especially if the model was trained on it, so its
//! worst row can be a thousand times nearer than the worst of other inputs. But every row shows
//! the error in the log-odds of its two best classes, which is about as large as at a tie.

use sinnet_ops::difference::cosine;

/// The worst tie is taken to have this many times the usual error. Among 25,000 words, a tagger's
/// worst had 3.6 to 6.2 times, depending on which layers were rounded.
const WORST_OVER_USUAL_ERROR: f64 = 4.5;
/// Rounding leaves the sum of a softmax's row this near to 1.
const MAX_SUM_ERROR: f64 = 1e-3;
/// Smaller probabilities are close to vanishing in `f32`, where they show no error.
const MIN_PROBABILITY: f64 = 1e-30;

/// The errors in the log-odds of some rows of probabilities.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OddsErrors {
    squares: f64,
    rows: usize,
}

impl OddsErrors {
    /// Adds the error of one finite row, unless it is [saturated](is_saturated).
    pub(super) fn add(&mut self, expected: &[f64], actual: &[f64]) {
        if is_saturated(expected) {
            return;
        }
        let (best, second) = two_best(expected);
        let log = |probability: f64| probability.max(f64::MIN_POSITIVE).ln();
        let log_odds = |row: &[f64]| log(row[best]) - log(row[second]);
        self.squares += (log_odds(actual) - log_odds(expected)).powi(2);
        self.rows += 1;
    }

    /// The cosine to expect of the worst tie among many inputs. Without any rows it is 1.
    pub(super) fn worst_tie_cosine(&self) -> f64 {
        let usual_error = (self.squares / self.rows.max(1) as f64).sqrt();
        let odds = (-WORST_OVER_USUAL_ERROR * usual_error).exp();
        cosine(&[1.0, 1.0], &[1.0, odds])
    }
}

/// Whether each finite row of a matrix has the probabilities of two or more classes.
pub(super) fn are_probabilities(values: &[f64], width: usize) -> bool {
    let is_distribution = |row: &[f64]| {
        let sum: f64 = row.iter().sum();
        let has_negative = row.iter().any(|&value| value < 0.0);
        !sum.is_finite() || (!has_negative && (sum - 1.0).abs() <= MAX_SUM_ERROR)
    };
    width >= 2 && values.chunks(width).all(is_distribution)
}

/// Whether one class has so much of a row of probabilities that the row shows no error.
pub(super) fn is_saturated(row: &[f64]) -> bool {
    let (_, second) = two_best(row);
    row[second] < MIN_PROBABILITY
}

/// The positions of the largest value and of the next, in a row of two or more.
fn two_best(row: &[f64]) -> (usize, usize) {
    let mut best = 0;
    let mut second = 1;
    for (index, &value) in row.iter().enumerate().skip(1) {
        if value > row[best] {
            second = best;
            best = index;
        } else if value > row[second] {
            second = index;
        }
    }
    (best, second)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn softmax(logits: [f64; 3]) -> [f64; 3] {
        let sum: f64 = logits.iter().map(|logit| logit.exp()).sum();
        logits.map(|logit| logit.exp() / sum)
    }

    #[test]
    fn a_sure_row_foretells_the_error_of_a_tie() {
        let mut errors = OddsErrors::default();
        assert_eq!(errors.worst_tie_cosine(), 1.0);
        errors.add(&softmax([-5.0, 20.0, 0.0]), &softmax([-7.0, 20.0, 0.1]));
        errors.add(&softmax([0.0, 200.0, 0.0]), &softmax([0.0, 150.0, 0.0]));

        let tie = softmax([-99.0, 0.0, 0.0]);
        let turned = softmax([-99.0, 0.0, 0.1 * WORST_OVER_USUAL_ERROR]);
        assert!((errors.worst_tie_cosine() - cosine(&tie, &turned)).abs() < 1e-12);
    }

    #[test]
    fn probabilities_are_told_from_other_rows() {
        assert!(are_probabilities(&[0.25, 0.75, f64::NAN, 0.0, 1.0, 0.0], 2));
        assert!(!are_probabilities(&[0.25, 0.75, 0.5, 0.6], 2));
        assert!(!are_probabilities(&[-0.5, 1.5], 2));
        assert!(!are_probabilities(&[1.0, 1.0], 1));
    }
}
