//! Losses.

use super::{Ops, float_type};
use crate::backend::Kernel;
use crate::error::expect;
use crate::{Activation, DType, Error, Result, Tensor};

/// Added to a probability before its logarithm is taken, so that zero gives a finite loss.
const LOG_EPSILON: f64 = 1e-8;

impl Ops {
    /// `(guesses - targets) * mask * factor` and the sum of its squares, for three equal shapes.
    /// This is the gradient of cross-entropy at the logits, so guesses must be probabilities.
    pub fn cross_entropy(
        &self,
        guesses: &Tensor,
        targets: &Tensor,
        mask: &Tensor,
        factor: f64,
    ) -> Result<(Tensor, f64)> {
        expect("target shape", guesses.shape(), targets.shape())?;
        expect("mask shape", guesses.shape(), mask.shape())?;
        let inputs = [guesses, targets, mask];
        let mut gradient = self.allocate(guesses.shape(), float_type(&inputs)?)?;
        if guesses.is_empty() {
            return Ok((gradient, 0.0));
        }
        let mut summary = self.allocate([2], DType::F64)?;
        self.run(Kernel::MaskedDifference(factor), &inputs, &mut [&mut gradient, &mut summary])?;

        let summary = summary.to_vec::<f64>()?;
        let sum_of_squares = summary[0];
        let invalid_count = summary[1];
        if invalid_count > 0.0 {
            return Err(Error::Invalid(format!(
                "cross-entropy needs probabilities, but {invalid_count} of {} guesses are outside \
                 0 to 1: end the model with a softmax",
                guesses.len()
            )));
        }
        Ok((gradient, sum_of_squares))
    }

    /// The binary cross-entropy of each probability: `-(t log(p + ε) + (1 - t) log(1 - p + ε))`,
    /// where `t` is the truth, `p` is the guess and `ε` is 1e-8.
    pub fn logloss(&self, truths: &Tensor, guesses: &Tensor) -> Result<Tensor> {
        expect("truths of shape", guesses.shape(), truths.shape())?;
        let positive = self.weighted_log(truths, guesses)?;
        let negative = self.weighted_log(&self.one_minus(truths)?, &self.one_minus(guesses)?)?;
        self.scale(&self.add(&positive, &negative)?, -1.0)
    }

    /// `weights * log(probabilities + ε)`.
    fn weighted_log(&self, weights: &Tensor, probabilities: &Tensor) -> Result<Tensor> {
        let shifted = self.activate(Activation::linear(1.0, LOG_EPSILON), probabilities)?;
        let logs = self.activate(Activation::Log, &shifted)?;
        self.multiply(weights, &logs)
    }
}
