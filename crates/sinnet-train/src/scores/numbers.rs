//! The scores of a model that predicts numbers.

use super::{Metric, Scores};

/// How near predicted numbers are to the true ones. It converts into [`Scores`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NumberScores {
    /// One minus the ratio of the squared error to that of always guessing the mean. If the true
    /// numbers are all the same it is NaN, which JSON writes as `null`.
    pub r2: f64,
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// The number of rows.
    pub total: usize,
    /// The number of further rows that have no true number, and so are not scored.
    pub unlabelled: usize,
}

impl NumberScores {
    /// R², the score by which to compare epochs.
    pub fn metric() -> Metric {
        Metric::new("r2").with_title("R²")
    }

    /// Scores pairs of a true and a predicted number.
    pub fn new(pairs: &[(f64, f64)]) -> Self {
        let truths = || pairs.iter().map(|(truth, _)| *truth);
        let errors = || pairs.iter().map(|(truth, predicted)| truth - predicted);

        let mean_truth = mean(truths());
        // Rounding can give equal numbers a tiny variance, which would make R² huge.
        let is_constant = truths().all(|truth| truth == pairs[0].0);
        let variance = if is_constant {
            f64::NAN
        } else {
            mean(truths().map(|truth| (truth - mean_truth).powi(2)))
        };
        let squared_error = mean(errors().map(|error| error.powi(2)));
        Self {
            r2: 1.0 - squared_error / variance,
            rmse: squared_error.sqrt(),
            mae: mean(errors().map(f64::abs)),
            total: pairs.len(),
            unlabelled: 0,
        }
    }

    fn report(&self) -> String {
        let r2 = if self.r2.is_nan() {
            "undefined, since all targets are equal,".into()
        } else {
            Self::metric().format(self.r2)
        };
        // The model computes in f32, so further digits would be noise.
        let rmse = self.rmse as f32;
        let mae = self.mae as f32;
        let mut report = format!("R²    {r2} on {} rows\nRMSE  {rmse}\nMAE   {mae}", self.total);
        if self.unlabelled > 0 {
            report += &format!("\n\n{} rows have no target and were not scored.", self.unlabelled);
        }
        report
    }
}

impl From<NumberScores> for Scores {
    fn from(scores: NumberScores) -> Self {
        Self::new()
            .with("r2", scores.r2)
            .with_detail("rmse", scores.rmse)
            .with_detail("mae", scores.mae)
            .with_detail("total", scores.total)
            .with_detail("unlabelled", scores.unlabelled)
            .with_report(scores.report())
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[test]
fn number_scores_compare_with_guessing_the_mean() {
    let scores = NumberScores::new(&[(1.0, 2.0), (5.0, 6.0)]);
    assert_eq!(scores, NumberScores { r2: 0.75, rmse: 1.0, mae: 1.0, total: 2, unlabelled: 0 });
    assert!(NumberScores::new(&[(0.1, 0.3); 3]).r2.is_nan());
}

#[test]
fn every_printed_number_has_a_name() {
    let scores =
        Scores::from(NumberScores { r2: 0.5, rmse: 3.0, mae: 2.0, total: 7, unlabelled: 0 });
    let numbers = ["r2", "rmse", "mae", "total"].map(|name| scores.get(name));
    assert_eq!(numbers, [0.5, 3.0, 2.0, 7.0].map(Some));
}
