//! The settings of a comparison.

use sinnet_base::{Error, Result};

use crate::evaluate::{Evaluator, Inputs, Value};

const DEFAULT_RTOL: f64 = 1e-3;
const DEFAULT_ATOL: f64 = 1e-5;
const MAX_TRIALS: usize = 1_000_000;

/// How to [`compare`](crate::compare). Start from `default()`, and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompareOptions {
    /// Two floats agree if they differ by at most `atol + rtol * min(|a|, |b|)`. 1e-3 by default.
    pub rtol: f64,
    /// The absolute part of that tolerance. 1e-5 by default.
    pub atol: f64,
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
            seed: 0,
            trials: None,
            inputs: Args::Generated,
            shapes: Vec::new(),
            dims: Vec::new(),
            ranges: Vec::new(),
            evaluator: None,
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
