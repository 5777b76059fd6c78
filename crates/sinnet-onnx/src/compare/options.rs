//! The settings of a comparison.

use sinnet_base::{Error, Result};

use super::budget::{OnProgress, Progress};
use crate::evaluate::{Evaluator, Inputs, OptimizationLevel, Value};

const DEFAULT_RTOL: f64 = 1e-3;
const DEFAULT_ATOL: f64 = 1e-5;
const DEFAULT_SECONDS: f64 = 15.0;
const DEFAULT_MEMORY: usize = 1_000_000_000;
const MIN_MEMORY: usize = 1_000_000;
const MAX_TRIALS: usize = 1_000_000;

/// How to [`compare`](crate::compare). Start from `default()`, and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompareOptions {
    /// Two floats agree if they differ by at most `atol + rtol * min(|a|, |b|)`. 1e-3 by default.
    pub rtol: f64,
    /// The absolute part of that tolerance. 1e-5 by default.
    pub atol: f64,
    /// Judge float outputs by their cosine instead, as a quantized model needs: in each trial, each must
    /// have at least this. Float types may then differ, and only ordinary inputs are generated.
    pub min_cosine: Option<f64>,
    /// The same seed always gives the same generated inputs.
    pub seed: u64,
    /// The number of ordinary sets of inputs to generate. By default it is 16 to 256, more for a cheaper
    /// model. Sets with edge cases, such as NaN or a size of 0, are tried in addition.
    pub trials: Option<usize>,
    /// Inputs to use as they are. The others are generated.
    pub inputs: Args,
    /// The shapes of inputs, by name.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// The sizes of symbolic dimensions, by name.
    pub dims: Vec<(String, usize)>,
    /// The least and the greatest value of inputs, by name.
    pub ranges: Vec<(String, (f64, f64))>,
    /// What runs the models. By default, [`Evaluator::find`] with optimizations off.
    pub evaluator: Option<Evaluator>,
    /// About the most seconds to spend on trials. Those that a verdict needs run all the same. By
    /// default it is 15, or there is no limit if `trials` is set.
    pub max_seconds: Option<f64>,
    /// About the most bytes that generated inputs may make a run take, beyond the models. 1 GB by default.
    pub max_memory: usize,
    /// Whether to report the errors of [inner values](crate::Report::values). By default that is done
    /// if the models differ, or `min_cosine` is set.
    pub trace: Option<bool>,
    /// Whether to [time](crate::Report::timing) both models. That needs ONNX Runtime.
    pub time: bool,
    /// What to call between runs.
    pub on_progress: Option<OnProgress>,
}

/// Inputs that the caller gives.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Args {
    /// No input is given, so all are generated.
    #[default]
    Generated,
    /// In the order of the first model's inputs, with those that have a default last.
    Positional(Vec<Value>),
    /// By the names of either model's inputs.
    Named(Inputs),
}

/// Where the second model comes from, which decides how it may behave unlike the first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// It was not made from the first, and must run on exactly the same inputs.
    Unrelated,
    /// The built-in rules made it. It may run on inputs that the first refuses, as it does after dead
    /// code is removed.
    BuiltInRules,
    /// A user's rules helped to make it. It may also have a number where an infinite input makes the
    /// first NaN. People write rules by the algebra of finite numbers, such as `Relu` for a `LeakyRelu`
    /// with a slope of 0.
    UsersRules,
}

impl Default for CompareOptions {
    fn default() -> Self {
        Self {
            rtol: DEFAULT_RTOL,
            atol: DEFAULT_ATOL,
            min_cosine: None,
            seed: 0,
            trials: None,
            inputs: Args::Generated,
            shapes: Vec::new(),
            dims: Vec::new(),
            ranges: Vec::new(),
            evaluator: None,
            max_seconds: None,
            max_memory: DEFAULT_MEMORY,
            trace: None,
            time: false,
            on_progress: None,
        }
    }
}

impl CompareOptions {
    /// Fails on a setting that is wrong whatever the models are.
    pub(super) fn check(&self) -> Result<()> {
        for (name, value) in [("rtol", self.rtol), ("atol", self.atol)] {
            if !(value.is_finite() && value >= 0.0) {
                return Err(Error::mismatch("a finite number that is not negative", value).at(name));
            }
        }
        if let Some(cosine) = self.min_cosine
            && !(cosine > 0.0 && cosine <= 1.0)
        {
            return Err(Error::mismatch("a number above 0 and up to 1", cosine).at("min_cosine"));
        }
        if let Some(seconds) = self.max_seconds
            && (seconds.is_nan() || seconds < 0.0)
        {
            return Err(Error::mismatch("a number that is not negative", seconds).at("max_seconds"));
        }
        if self.max_memory < MIN_MEMORY {
            let expected = format!("at least {MIN_MEMORY} bytes");
            return Err(Error::mismatch(expected, self.max_memory).at("max_memory"));
        }
        if let Some(trials) = self.trials
            && !(1..=MAX_TRIALS).contains(&trials)
        {
            return Err(Error::mismatch(format!("1 to {MAX_TRIALS}"), trials).at("trials"));
        }
        for (name, (low, high)) in &self.ranges {
            let is_valid = (high - low).is_finite() && low <= high;
            if !is_valid {
                let actual = format!("{low} and {high}");
                let error = Error::mismatch("two finite numbers, the lower first", actual);
                return Err(error.at(format!("the range of {name:?}")));
            }
        }
        Ok(())
    }

    pub(super) fn chosen_evaluator(&self) -> Result<Evaluator> {
        match &self.evaluator {
            Some(evaluator) => Ok(evaluator.clone()),
            None => Evaluator::find(OptimizationLevel::Off),
        }
    }

    /// The seconds that the trials may take.
    pub(super) fn seconds_for_trials(&self) -> f64 {
        let default = if self.trials.is_some() { f64::INFINITY } else { DEFAULT_SECONDS };
        self.max_seconds.unwrap_or(default)
    }

    pub(super) fn show_progress(
        &self,
        stage: &'static str,
        done: usize,
        total: usize,
    ) -> Result<()> {
        match &self.on_progress {
            Some(on_progress) => on_progress.call(Progress { stage, done, total }),
            None => Ok(()),
        }
    }

    /// Whether the caller tightened a tolerance. Then even differences from rounding count.
    pub(super) fn has_tighter_tolerance(&self) -> bool {
        self.rtol < DEFAULT_RTOL || self.atol < DEFAULT_ATOL
    }
}

impl From<()> for Args {
    fn from((): ()) -> Self {
        Self::Generated
    }
}

impl From<Vec<Value>> for Args {
    fn from(values: Vec<Value>) -> Self {
        Self::Positional(values)
    }
}

impl From<Inputs> for Args {
    fn from(values: Inputs) -> Self {
        Self::Named(values)
    }
}
