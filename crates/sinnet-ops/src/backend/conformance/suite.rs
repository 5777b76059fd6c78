//! Runs a case on both backends, and compares their outputs.

use std::fmt::Debug;

use super::inputs::Inputs;
use crate::{DType, Gradients, Ops, Result, Tensor};

/// What [`check`](super::check) found.
#[derive(Debug, Default)]
pub struct Report {
    /// The number of cases that ran.
    pub cases: usize,
    /// A line for each case that failed.
    pub failures: Vec<String>,
}

pub(super) struct Suite<'a> {
    ops: &'a Ops,
    dtype: DType,
    report: Report,
}

impl<'a> Suite<'a> {
    pub(super) fn new(ops: &'a Ops, dtype: DType) -> Self {
        Self { ops, dtype, report: Report::default() }
    }

    pub(super) fn into_report(self) -> Report {
        self.report
    }

    /// Runs one case. `name` and `details` say which it was if it fails.
    pub(super) fn case(
        &mut self,
        name: &str,
        details: impl Debug,
        run: impl Fn(&Ops, &mut Inputs) -> Result<Vec<Tensor>>,
    ) {
        self.report.cases += 1;
        let seed = self.report.cases as u64;
        let failure = match self.first_difference(seed, &run) {
            Ok(None) => return,
            Ok(Some(difference)) => difference,
            Err(error) => error.to_string(),
        };
        self.report.failures.push(format!("{name} {details:?}: {failure}"));
    }

    fn first_difference(
        &self,
        seed: u64,
        run: &dyn Fn(&Ops, &mut Inputs) -> Result<Vec<Tensor>>,
    ) -> Result<Option<String>> {
        let reference = Ops::reference();
        let expected = run(&reference, &mut Inputs::new(&reference, DType::F64, seed))?;
        let actual = run(self.ops, &mut Inputs::new(self.ops, self.dtype, seed))?;
        if expected.len() != actual.len() {
            return Ok(Some(format!("expected {} outputs, got {}", expected.len(), actual.len())));
        }

        let tolerance = if self.dtype == DType::F32 { 2e-5 } else { 1e-12 };
        for (index, (expected, actual)) in expected.iter().zip(&actual).enumerate() {
            if let Some(difference) = difference(expected, actual, tolerance)? {
                return Ok(Some(format!("output {index}: {difference}")));
            }
        }
        Ok(None)
    }
}

/// Floats may differ by `tolerance` times the largest expected value, and NaNs must coincide. All
/// other values must be equal.
fn difference(expected: &Tensor, actual: &Tensor, tolerance: f64) -> Result<Option<String>> {
    if expected.shape() != actual.shape() || !expected.dtype().is_float() {
        if expected == actual {
            return Ok(None);
        }
        return Ok(Some(format!("expected {expected:?}, got {actual:?}")));
    }

    let expected = expected.to_f64_vec()?;
    let actual = actual.to_f64_vec()?;
    let largest = expected.iter().map(|value| value.abs()).fold(0.0, f64::max);
    for (position, (expected, actual)) in expected.iter().zip(&actual).enumerate() {
        let is_close = (expected - actual).abs() <= tolerance * largest;
        let are_both_nan = expected.is_nan() && actual.is_nan();
        if !is_close && !are_both_nan {
            return Ok(Some(format!("expected {expected} at {position}, got {actual}")));
        }
    }
    Ok(None)
}

/// The outputs of a case that runs a layer with params forwards and backwards.
pub(super) fn with_gradients(y: Tensor, gradients: Gradients) -> Vec<Tensor> {
    vec![y, gradients.input, gradients.weights, gradients.bias]
}
