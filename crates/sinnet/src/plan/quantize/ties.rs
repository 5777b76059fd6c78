//! Foreseeing a classifier's error on the inputs about which it is unsure.
//!
//! A row of probabilities turns most when its two best classes tie, and hardly at all when one class
//! has nearly everything. A sample has few ties, especially if the model was trained on it, so its
//! worst row can be a thousand times nearer than the worst of other inputs. But every row shows
//! the error in the log-odds of its two best classes, which is about as large as at a tie. The same
//! holds for separate probabilities, such as a sigmoid's, with the log-odds of the least certain.

use sinnet_ops::difference::cosine;

/// The worst tie is taken to have this many times the usual error. Among 25,000 words, a tagger's
/// worst had 3.6 to 6.2 times, depending on which layers were rounded.
const WORST_OVER_USUAL_ERROR: f64 = 4.5;
/// Rounding leaves the sum of a softmax's row this near to 1.
const MAX_SUM_ERROR: f64 = 1e-3;
/// Smaller probabilities are close to vanishing in `f32`, where they show no error.
const MIN_PROBABILITY: f64 = 1e-30;
/// Nearer to 1 than this, `f32` has too few digits to show an error in the rest.
const MIN_REST: f64 = 1e-5;

/// The errors in the log-odds of some rows of probabilities.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OddsErrors {
    squares: f64,
    rows: usize,
}

impl OddsErrors {
    /// Adds the error of one finite row, unless it is [saturated](Probabilities::is_saturated).
    pub(super) fn add(&mut self, kind: Probabilities, expected: &[f64], actual: &[f64]) {
        if kind.is_saturated(expected) {
            return;
        }
        let log = |probability: f64| probability.max(f64::MIN_POSITIVE).ln();
        let log_odds = |row: &[f64]| {
            let [one, other] = kind.closest_call(expected, row);
            log(one) - log(other)
        };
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

/// The kinds of output that are probabilities.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Probabilities {
    /// Each row adds up to 1, as a softmax's does.
    OfOneChoice,
    /// Any other values from 0 to 1, such as those of sigmoids, or of several softmaxes side by side.
    Separate,
}

impl Probabilities {
    /// The kind that all finite rows of a matrix are, if there is one.
    pub(super) fn of(values: &[f64], width: usize) -> Option<Self> {
        let mut kind = if width >= 2 { Self::OfOneChoice } else { Self::Separate };
        for row in values.chunks(width) {
            let sum: f64 = row.iter().sum();
            if !sum.is_finite() {
                continue;
            }
            if !row.iter().all(|value| (0.0..=1.0).contains(value)) {
                return None;
            }
            if (sum - 1.0).abs() > MAX_SUM_ERROR {
                kind = Self::Separate;
            }
        }
        Some(kind)
    }

    /// Whether a row is so certain that it shows no error.
    pub(super) fn is_saturated(self, row: &[f64]) -> bool {
        let [one, other] = self.closest_call(row, row);
        match self {
            Self::OfOneChoice => other < MIN_PROBABILITY,
            Self::Separate => one < MIN_PROBABILITY || other < MIN_REST,
        }
    }

    /// What `row` gives to the two sides of the decision that is closest in `expected`.
    fn closest_call(self, expected: &[f64], row: &[f64]) -> [f64; 2] {
        if self == Self::OfOneChoice {
            let (best, second) = two_best(expected);
            return [row[best], row[second]];
        }
        let doubt = |index: usize| {
            let rest = 1.0 - expected[index];
            if rest < MIN_REST { 0.0 } else { expected[index].min(rest) }
        };
        let positions = 0..expected.len();
        let closest = positions.max_by(|&a, &b| doubt(a).total_cmp(&doubt(b))).unwrap_or(0);
        [row[closest], 1.0 - row[closest]]
    }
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
        errors.add(
            Probabilities::OfOneChoice,
            &softmax([-5.0, 20.0, 0.0]),
            &softmax([-7.0, 20.0, 0.1]),
        );
        errors.add(
            Probabilities::OfOneChoice,
            &softmax([0.0, 200.0, 0.0]),
            &softmax([0.0, 150.0, 0.0]),
        );

        let tie = softmax([-99.0, 0.0, 0.0]);
        let turned = softmax([-99.0, 0.0, 0.1 * WORST_OVER_USUAL_ERROR]);
        assert!((errors.worst_tie_cosine() - cosine(&tie, &turned)).abs() < 1e-12);
    }

    #[test]
    fn probabilities_are_told_from_other_rows() {
        use Probabilities::*;
        assert_eq!(Probabilities::of(&[0.25, 0.75, f64::NAN, 0.0, 1.0, 0.0], 2), Some(OfOneChoice));
        assert_eq!(Probabilities::of(&[0.25, 0.75, 0.5, 0.6], 2), Some(Separate));
        assert_eq!(Probabilities::of(&[1.0, 1.0], 1), Some(Separate));
        assert_eq!(Probabilities::of(&[-0.5, 1.5], 2), None);
    }
}
