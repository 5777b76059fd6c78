//! What a comparison found.

mod json;
mod page;
mod text;

use sinnet_ops::difference::Closeness;

use crate::evaluate::{Evaluator, Inputs};

/// Whether two models compute the same thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// All outputs agreed, and enough of them was compared.
    Equal,
    /// Some inputs tell them apart, or their inputs and outputs do not correspond.
    Different,
    /// Nothing showed a difference, but too little was compared to call them equal.
    Inconclusive,
}

/// The result of [`compare`](crate::compare). It prints as a few lines for people.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the verdict may be that the models differ"]
pub struct Report {
    /// Whether the models are equal.
    pub verdict: Verdict,
    /// The reason for the verdict, in a sentence.
    pub reason: String,
    /// The name of the evaluator that ran the models.
    pub evaluator: String,
    /// The number of sets of inputs on which outputs were compared.
    pub trials: usize,
    /// The number of further sets on which a model did not run.
    pub failed_trials: usize,
    /// The number of further sets that were set aside, because the outputs differed by no more than
    /// the first model's own rounding error.
    pub noisy_trials: usize,
    /// The number of further sets that the budget of time or of memory left out.
    pub skipped_trials: usize,
    /// How each pair of outputs compared, in the first model's order.
    pub outputs: Vec<OutputReport>,
    /// If the models differ, the first value that both compute under one name and disagree on.
    pub first_departure: Option<String>,
    /// The values that both models compute, in the first model's order, if they were
    /// [traced](crate::CompareOptions::trace). They are from the trial that showed the difference, or
    /// that had the lowest cosine with a `min_cosine`, or else from the first.
    pub values: Vec<ValueReport>,
    /// The number of further such values that the evaluator could not give.
    pub untraced_values: usize,
    /// How fast the models ran, if that was [asked for](crate::CompareOptions::time) and both did run.
    pub timing: Option<Timing>,
    /// The inputs that showed the difference, that only one model ran on, or that kept a loop going.
    pub inputs: Inputs,
    /// Whether the second model failed where the first did not.
    pub(crate) second_fails: bool,
}

/// How one pair of outputs compared.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OutputReport {
    /// Its name in the first model.
    pub name: String,
    /// Its name in the second.
    pub second_name: String,
    /// The number of its elements, over all trials.
    pub elements: u64,
    /// The number of elements that were finite in both.
    pub compared: u64,
    /// The number of elements that did not agree.
    pub differing: u64,
    /// The largest error among the elements that did not agree, or among all if every one agreed.
    pub largest_error: Option<Discrepancy>,
    /// How close it was in the trial that showed a difference, or else in the ordinary trial with its
    /// lowest cosine. `None` for strings, and where the shapes differ.
    pub error: Option<Closeness>,
}

/// How a value compared that both models compute, under one name or as outputs that are partners.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ValueReport {
    /// Its name in the first model.
    pub name: String,
    /// The operator that computes it there.
    pub op_type: String,
    /// The name of that node, which may be empty.
    pub node: String,
    /// The name of the node that computes it in the second model.
    pub second_node: String,
    /// How close the second model's value is to the first's. `None` if they cannot be compared.
    pub error: Option<Closeness>,
    /// How close it is when the second model computes it from the first model's earlier values. So
    /// this is the error of only those nodes which the second model has for this step.
    pub own_error: Option<Closeness>,
}

/// How fast two models ran on the same inputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The name of the evaluator, with its level of optimization.
    pub evaluator: String,
    /// The shape of each input.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// The number of rounds, in each of which both models had a turn.
    pub rounds: usize,
    /// The seconds for a run of the first model, as the median of the rounds.
    pub first_seconds: f64,
    /// The same for the second model.
    pub second_seconds: f64,
    /// The first model's time over the second's, as the median of the rounds. Above 1, the second is faster.
    pub speedup: f64,
    /// A quarter of the rounds had a lower speedup than this.
    pub speedup_low: f64,
    /// A quarter of the rounds had a higher speedup than this.
    pub speedup_high: f64,
}

/// One element, as each model computed it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Discrepancy {
    /// The absolute difference, which is infinite if only one is NaN or they are strings.
    pub error: f64,
    /// The element's index on each axis. In a sequence, the index of the item comes first.
    pub index: Vec<usize>,
    /// The first model's value, written out.
    pub first: String,
    /// The second model's value, written out.
    pub second: String,
}

impl Report {
    /// A report of no trials.
    pub(super) fn new(verdict: Verdict, reason: String, evaluator: &Evaluator) -> Self {
        Self {
            verdict,
            reason,
            evaluator: evaluator.name().into(),
            trials: 0,
            failed_trials: 0,
            noisy_trials: 0,
            skipped_trials: 0,
            outputs: Vec::new(),
            first_departure: None,
            values: Vec::new(),
            untraced_values: 0,
            timing: None,
            inputs: Vec::new(),
            second_fails: false,
        }
    }

    /// The [`values`](Self::values) whose nodes add an error of their own, with the worst first.
    ///
    /// They are ordered by the signal-to-noise ratio of that error.
    pub fn ranking(&self) -> Vec<&ValueReport> {
        let mut ranked = Vec::new();
        for value in &self.values {
            if let Some(own_error) = value.own_error
                && own_error.max_error > 0.0
            {
                ranked.push((own_error.snr_db, value));
            }
        }
        ranked.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        ranked.into_iter().map(|(_, value)| value).collect()
    }
}
