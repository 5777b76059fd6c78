//! What a comparison found.

use std::fmt;

use serde_json::{Value as Json, json};

use crate::evaluate::Inputs;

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
    /// The answer.
    pub verdict: Verdict,
    /// The grounds for it, in a sentence.
    pub reason: String,
    /// The name of what ran the models.
    pub evaluator: String,
    /// The sets of inputs on which outputs were compared.
    pub trials: usize,
    /// Further sets, on which a model did not run.
    pub failed_trials: usize,
    /// Further sets, on which the outputs differed by no more than the first model's own rounding.
    pub noisy_trials: usize,
    /// Each pair of outputs.
    pub outputs: Vec<OutputReport>,
    /// On a difference, the first value that has the same name in both models and departs.
    pub first_departure: Option<String>,
    /// The inputs that showed the difference, or that only the first model ran on.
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
    /// The largest error among those, or if there are none, among all.
    pub largest_error: Option<Discrepancy>,
}

/// One element, as each model computed it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Discrepancy {
    /// The absolute difference, which is infinite if only one is NaN or they are strings.
    pub error: f64,
    /// Where it lies. In a sequence, the item's number comes first.
    pub index: Vec<usize>,
    /// The first model's value, written out.
    pub first: String,
    /// The second model's.
    pub second: String,
}

impl Report {
    /// The report as one JSON object, without the inputs. An infinite error is `null`.
    pub fn to_json(&self) -> String {
        format!("{:#}", self.json())
    }

    pub(crate) fn json(&self) -> Json {
        let output = |output: &OutputReport| {
            let largest = output.largest_error.as_ref().map(|found| {
                json!({ "error": found.error, "index": found.index, "first": found.first, "second": found.second })
            });
            json!({
                "name": output.name,
                "second_name": output.second_name,
                "compared": output.compared,
                "differing": output.differing,
                "largest_error": largest,
            })
        };
        json!({
            "verdict": self.verdict.to_string(),
            "reason": self.reason,
            "evaluator": self.evaluator,
            "trials": self.trials,
            "failed_trials": self.failed_trials,
            "noisy_trials": self.noisy_trials,
            "outputs": self.outputs.iter().map(output).collect::<Json>(),
            "first_departure": self.first_departure,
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
        // An evaluator's message may quote a model's names as they are.
        let escape =
            |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
        write!(f, "{}: {}", self.verdict, self.reason.chars().map(escape).collect::<String>())?;
        for output in &self.outputs {
            match &output.largest_error {
                Some(largest) => write!(f, "\noutput {:?}: largest error {largest}", output.name)?,
                None if output.compared > 0 => {
                    write!(f, "\noutput {:?}: largest error 0", output.name)?
                }
                None => {}
            }
        }
        if let Some(name) = &self.first_departure {
            write!(f, "\nfirst value that departs: {name:?}")?;
        }
        write!(f, "\ntrials: {} compared", self.trials)?;
        for (count, what) in
            [(self.failed_trials, "did not run"), (self.noisy_trials, "set aside as rounding")]
        {
            if count > 0 {
                write!(f, ", {count} {what}")?;
            }
        }
        write!(f, "\nevaluator: {}", self.evaluator)
    }
}
