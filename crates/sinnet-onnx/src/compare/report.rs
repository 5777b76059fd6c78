//! What a comparison found.

use std::fmt;

use serde_json::{Value as Json, json};

use crate::evaluate::{Evaluator, Inputs};

/// Whether two models compute the same thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every output had finite values, and all agreed.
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
    /// How each pair of outputs compared, in the first model's order.
    pub outputs: Vec<OutputReport>,
    /// If the models differ, the first value that both compute under one name and disagree on.
    pub first_departure: Option<String>,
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
    /// The number of elements that were finite in both.
    pub compared: u64,
    /// The number of elements that did not agree.
    pub differing: u64,
    /// The largest error among the elements that did not agree, or among all if every one agreed.
    pub largest_error: Option<Discrepancy>,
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
            outputs: Vec::new(),
            first_departure: None,
            inputs: Vec::new(),
            second_fails: false,
        }
    }

    /// The report as one JSON object, without the inputs. An infinite error is `null`.
    pub fn to_json(&self) -> String {
        format!("{:#}", self.json())
    }

    pub(crate) fn json(&self) -> Json {
        json!({
            "verdict": self.verdict.to_string(),
            "reason": self.reason,
            "evaluator": self.evaluator,
            "trials": self.trials,
            "failed_trials": self.failed_trials,
            "noisy_trials": self.noisy_trials,
            "outputs": self.outputs.iter().map(OutputReport::json).collect::<Json>(),
            "first_departure": self.first_departure,
        })
    }
}

impl OutputReport {
    fn json(&self) -> Json {
        json!({
            "name": self.name,
            "second_name": self.second_name,
            "compared": self.compared,
            "differing": self.differing,
            "largest_error": self.largest_error.as_ref().map(Discrepancy::json),
        })
    }
}

impl Discrepancy {
    fn json(&self) -> Json {
        json!({
            "error": self.error,
            "index": self.index,
            "first": self.first,
            "second": self.second,
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Equal => "equal",
            Self::Different => "different",
            Self::Inconclusive => "inconclusive",
        })
    }
}

impl fmt::Display for Discrepancy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { error, index, first, second } = self;
        write!(f, "{error:.3e} at {index:?}, {first} against {second}")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.verdict)?;
        // The reason may quote names from a model, whose control characters must not reach a terminal.
        for character in self.reason.chars() {
            if character.is_control() {
                write!(f, "{}", character.escape_default())?;
            } else {
                write!(f, "{character}")?;
            }
        }
        for output in &self.outputs {
            if let Some(largest) = &output.largest_error {
                write!(f, "\noutput {:?}: largest error {largest}", output.name)?;
            } else if output.compared > 0 {
                write!(f, "\noutput {:?}: largest error 0", output.name)?;
            }
        }
        if let Some(name) = &self.first_departure {
            write!(f, "\nfirst value that departs: {name:?}")?;
        }
        write!(f, "\ntrials: {} compared", self.trials)?;
        if self.failed_trials > 0 {
            write!(f, ", {} did not run", self.failed_trials)?;
        }
        if self.noisy_trials > 0 {
            write!(f, ", {} set aside as rounding", self.noisy_trials)?;
        }
        write!(f, "\nevaluator: {}", self.evaluator)
    }
}
