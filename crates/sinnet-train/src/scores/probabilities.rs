//! How far a classifier's probabilities can be trusted.

use super::Scores;

/// Predictions are grouped by their probability, into so many ranges of equal width.
const BINS: usize = 15;
/// A lower probability for the right label counts as this, so that the loss is finite.
const MIN_PROBABILITY: f64 = 1e-15;

/// The log loss and the expected calibration error of some predictions.
///
/// ```
/// use sinnet_train::ProbabilityScores;
///
/// // Three of four predictions are right, and each claimed a probability of 0.75.
/// let mut scores = ProbabilityScores::default();
/// for is_right in [true, true, true, false] {
///     scores.add(0.75, is_right, if is_right { 0.75 } else { 0.25 });
/// }
/// assert_eq!(scores.calibration_error(), 0.0);
/// assert!((scores.log_loss() - 0.5623).abs() < 1e-4);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProbabilityScores {
    count: usize,
    total_loss: f64,
    /// For each bin, the sum of its probabilities minus the number of its right predictions.
    overconfidence: [f64; BINS],
}

impl ProbabilityScores {
    /// Adds a prediction that had the probability `confidence`. `of_truth` is the probability that
    /// the right answer had.
    pub fn add(&mut self, confidence: f64, is_right: bool, of_truth: f64) {
        self.count += 1;
        self.total_loss -= of_truth.max(MIN_PROBABILITY).ln();
        let bin = ((confidence * BINS as f64) as usize).min(BINS - 1);
        self.overconfidence[bin] += confidence - f64::from(is_right);
    }

    /// The mean cross-entropy.
    pub fn log_loss(&self) -> f64 {
        self.total_loss / self.count.max(1) as f64
    }

    /// The mean gap between the probability of a prediction and the share of such predictions that
    /// are right.
    pub fn calibration_error(&self) -> f64 {
        self.overconfidence.iter().map(|gap| gap.abs()).sum::<f64>() / self.count.max(1) as f64
    }

    /// `scores` with both, as `log_loss` and `calibration_error`, and with a line in their report.
    /// Nothing is added if there were no predictions.
    pub fn add_to(&self, mut scores: Scores) -> Scores {
        if self.count == 0 {
            return scores;
        }
        let log_loss = self.log_loss();
        let error = self.calibration_error();
        if let Some(report) = &mut scores.report {
            // The first paragraph has the overall scores.
            let end = report.find("\n\n").unwrap_or(report.len());
            let line = format!("\nlog loss {log_loss:.4}, calibration error {error:.4}");
            report.insert_str(end, &line);
        }
        scores.with("log_loss", log_loss).with("calibration_error", error)
    }
}
