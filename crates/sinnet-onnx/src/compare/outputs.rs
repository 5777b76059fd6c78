//! Judging the outputs of one trial.

use sinnet_ops::difference::Closeness;

use super::options::CompareOptions;
use super::report::OutputReport;
use super::tolerance::{Tolerance, closeness, holds_floats};
use crate::evaluate::Value;

/// What one trial showed.
pub(super) struct Judgement {
    /// The reports of the earlier trials, with this one's counts added, and with this one's `error`.
    pub(super) totals: Vec<OutputReport>,
    /// The first way in which the models disagree, as a reason for the verdict.
    pub(super) mismatch: Option<String>,
}

impl Judgement {
    /// Compares each output of the first model with its partner. `earlier` has a report for each.
    pub(super) fn of(
        [first, second]: &[Vec<Value>; 2],
        partners: &[usize],
        earlier: &[OutputReport],
        options: &CompareOptions,
    ) -> Self {
        let mut totals = earlier.to_vec();
        let mut first_mismatch = None;
        for (index, total) in totals.iter_mut().enumerate() {
            let mismatch = judge_output(&first[index], &second[partners[index]], total, options);
            first_mismatch = first_mismatch.or(mismatch);
        }
        Self { totals, mismatch: first_mismatch }
    }
}

/// Adds one pair of outputs to `total`, and says how they disagree.
fn judge_output(
    first: &Value,
    second: &Value,
    total: &mut OutputReport,
    options: &CompareOptions,
) -> Option<String> {
    let elements_before = total.elements;
    let differing_before = total.differing;
    let tolerance = Tolerance { rtol: options.rtol, atol: options.atol };
    let types = tolerance.compare(first, second, total);
    total.error = closeness(first, second);
    let name = &total.name;
    let differing = total.differing - differing_before;

    // A cosine means nothing for labels or indices, which must be equal.
    if let Some(min_cosine) = options.min_cosine
        && let Some(error) = total.error
        && holds_floats(first)
    {
        if error.max_error.is_infinite() {
            return Some(format!("output {name:?} has NaNs or infinities in other places"));
        }
        // Rounding alone can turn a vector that is nearly zero in any direction.
        if error.cosine >= min_cosine || differing == 0 {
            return None;
        }
        let cosine = error.cosine;
        return Some(format!("output {name:?} has a cosine of {cosine:.6}, below {min_cosine}"));
    }

    if let Err(types) = types {
        return Some(format!("output {name:?} is {types}"));
    }
    if differing > 0 {
        let count = total.elements - elements_before;
        return Some(format!("{differing} of {count} values of output {name:?} differ"));
    }
    None
}

/// Whether `a` is further from equality than `b`. The cosine counts first, since a verdict may rest on it.
pub(super) fn is_worse(a: Option<Closeness>, b: Option<Closeness>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => (a.cosine, a.snr_db) < (b.cosine, b.snr_db),
        (a, _) => a.is_some(),
    }
}

/// The error of the output that is furthest from equality.
pub(super) fn worst_error(outputs: &[OutputReport]) -> Option<Closeness> {
    let mut worst = None;
    for output in outputs {
        if is_worse(output.error, worst) {
            worst = output.error;
        }
    }
    worst
}
