//! One suite that checks any backend against the plain reference, run in `f64`.

mod block;
mod dense;
mod sequences;

use std::fmt::Debug;

use crate::{DType, Ops, Ragged, RandomStream, Result, Tensor};

/// What [`check`] found.
#[derive(Debug, Default)]
pub struct Report {
    /// The number of cases that ran.
    pub cases: usize,
    /// A line for each case that failed.
    pub failures: Vec<String>,
}

/// Runs every operation on `ops` in the float type `dtype`, at sizes on both sides of each tile,
/// block and chunk boundary, and with empty inputs.
pub fn check(ops: &Ops, dtype: DType) -> Report {
    let mut suite = Suite { ops, dtype, report: Report::default() };
    dense::run(&mut suite);
    sequences::run(&mut suite);
    block::run(&mut suite);
    suite.report
}

struct Suite<'a> {
    ops: &'a Ops,
    dtype: DType,
    report: Report,
}

impl Suite<'_> {
    fn case(
        &mut self,
        name: &str,
        size: impl Debug,
        run: impl Fn(&Ops, &mut Inputs) -> Result<Vec<Tensor>>,
    ) {
        self.report.cases += 1;
        let random = RandomStream::new(self.report.cases as u64);
        let outputs = |ops: &Ops, dtype| {
            run(ops, &mut Inputs { ops: ops.clone(), dtype, random: random.clone() })
        };
        let tolerance = if self.dtype == DType::F32 { 2e-5 } else { 1e-12 };
        let outcome = outputs(&Ops::reference(), DType::F64).and_then(|expected| {
            let actual = outputs(self.ops, self.dtype)?;
            let mut pairs = expected.iter().zip(&actual).enumerate();
            pairs.try_fold(None, |first, (index, (expected, actual))| {
                let found = difference(expected, actual, tolerance)?;
                Ok(first.or(found.map(|found| format!("output {index}: {found}"))))
            })
        });
        if let Some(failure) = outcome.unwrap_or_else(|error| Some(error.to_string())) {
            self.report.failures.push(format!("{name} {size:?}: {failure}"));
        }
    }
}

/// Floats may differ by `tolerance` times the largest expected value, and NaNs must coincide.
fn difference(expected: &Tensor, actual: &Tensor, tolerance: f64) -> Result<Option<String>> {
    if expected.shape() != actual.shape() || !expected.dtype().is_float() {
        return Ok((expected != actual).then(|| format!("expected {expected:?}, got {actual:?}")));
    }
    let (expected, actual) = (expected.to_f64_vec()?, actual.to_f64_vec()?);
    let bound = tolerance * expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let agree = |a: f64, b: f64| (a - b).abs() <= bound || (a.is_nan() && b.is_nan());
    let position = expected.iter().zip(&actual).position(|(&a, &b)| !agree(a, b));
    Ok(position.map(|at| format!("expected {} at {at}, got {}", expected[at], actual[at])))
}

/// Makes the same inputs for both sides.
struct Inputs {
    ops: Ops,
    dtype: DType,
    random: RandomStream,
}

impl Inputs {
    fn draw(
        &mut self,
        shape: &[usize],
        value: impl Fn(&mut RandomStream) -> f64,
    ) -> Result<Tensor> {
        let values = Tensor::from_fn(shape, |_| value(&mut self.random) as f32)?;
        self.ops.upload(&values.to_float(self.dtype)?)
    }

    fn floats(&mut self, shape: &[usize]) -> Result<Tensor> {
        self.draw(shape, |random| random.uniform(-2.0, 2.0))
    }

    /// Quarters, whose sums of products are exact: both sides pick the same winners, and ties occur.
    fn quarters(&mut self, shape: &[usize]) -> Result<Tensor> {
        self.draw(shape, |random| random.below(9) as f64 / 4.0 - 1.0)
    }

    fn with_nans(&mut self, shape: &[usize]) -> Result<Tensor> {
        self.draw(shape, |random| [f64::NAN, -1.0, 0.0, 0.5, 1.0, 2.0][random.below(6)])
    }

    /// Ids of one integer type, with repeats, and negative where the type allows.
    fn ids(&mut self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let mut bytes = Vec::new();
        for _ in 0..shape.iter().product() {
            let id = RandomStream::new(self.random.below(40) as u64).next_u64();
            bytes.extend_from_slice(&id.to_le_bytes()[..dtype.size()]);
        }
        self.ops.upload(&Tensor::from_le_bytes(shape, dtype, &bytes)?)
    }

    fn ragged(&mut self, lengths: &[usize], width: usize) -> Result<Ragged> {
        Ragged::new(self.floats(&[lengths.iter().sum(), width])?, lengths)
    }
}
