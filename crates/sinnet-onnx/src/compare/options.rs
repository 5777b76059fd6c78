//! The settings of a comparison.

use sinnet_base::{Error, Result};

use crate::evaluate::{Evaluator, Inputs, Value};

/// How to [`compare`](crate::compare). Start from `default()`, and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompareOptions {
    /// Two floats agree if they differ by at most `atol + rtol * min(|a|, |b|)`. 1e-3 by default.
    pub rtol: f64,
    /// 1e-5 by default.
    pub atol: f64,
    /// Fixes every generated input.
    pub seed: u64,
    /// The number of ordinary sets of inputs to generate. By default it is 16 to 256, more for a cheaper
    /// model. Those with edge cases, such as NaN or a size of 0, come on top.
    pub trials: Option<usize>,
    /// Inputs to use as they are. The others are generated.
    pub inputs: Args,
    /// The shapes of inputs, by name.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// The sizes of symbolic dimensions, by name.
    pub dims: Vec<(String, usize)>,
    /// The least and the greatest value of inputs, by name.
    pub ranges: Vec<(String, (f64, f64))>,
    /// By default, [`Evaluator::find`] with optimizations off.
    pub evaluator: Option<Evaluator>,
}

/// Inputs that the caller gives.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Args {
    /// None.
    #[default]
    Generated,
    /// In the order of the first model's inputs, those that have a default last.
    Positional(Vec<Value>),
    /// By the names of either model's inputs.
    Named(Inputs),
}

impl Default for CompareOptions {
    fn default() -> Self {
        let (inputs, shapes, dims, ranges) = Default::default();
        Self {
            rtol: 1e-3,
            atol: 1e-5,
            seed: 0,
            trials: None,
            inputs,
            shapes,
            dims,
            ranges,
            evaluator: None,
        }
    }
}

impl CompareOptions {
    pub(super) fn check(&self) -> Result<()> {
        for (name, value) in [("rtol", self.rtol), ("atol", self.atol)] {
            if !(value.is_finite() && value >= 0.0) {
                return Err(Error::mismatch("a finite number that is not negative", value).at(name));
            }
        }
        if let Some(trials) = self.trials.filter(|trials| !(1..=1_000_000).contains(trials)) {
            return Err(Error::mismatch("1 to 1000000", trials).at("trials"));
        }
        match self.ranges.iter().find(|(_, (low, high))| !((high - low).is_finite() && low <= high))
        {
            Some((name, (low, high))) => Err(Error::mismatch(
                "two finite numbers, the lower first",
                format!("{low} and {high}"),
            )
            .at(format!("the range of {name:?}"))),
            None => Ok(()),
        }
    }

    /// Whether the caller asked for less than the defaults allow, and so for rounding to count.
    pub(super) fn is_strict(&self) -> bool {
        self.rtol < Self::default().rtol || self.atol < Self::default().atol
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
