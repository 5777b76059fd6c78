use super::{Ops, float_type};
use crate::backend::{Kernel, Mask, Step};
use crate::error::expect;
use crate::{DType, Error, RandomStream, Result, Tensor};

/// A random choice of values to drop. It holds no values, so one mask cheaply serves the forward
/// and the backward pass.
#[derive(Clone, Copy, Debug)]
pub struct DropoutMask {
    key: u64,
    rate: f64,
    whole_columns: bool,
}

impl DropoutMask {
    /// Drops each value with probability `rate`.
    pub fn new(rate: f64, random: &mut RandomStream) -> Result<Self> {
        if !(0.0..=1.0).contains(&rate) {
            return Err(Error::Invalid(format!("a dropout rate must be from 0 to 1, got {rate}")));
        }
        Ok(Self { key: random.next_u64(), rate, whole_columns: false })
    }

    /// Drops the same columns in every row.
    pub fn whole_columns(self) -> Self {
        Self { whole_columns: true, ..self }
    }
}

/// What an optimizer remembers about one tensor. [`Ops::step`] allocates what it needs.
#[derive(Clone, Debug, Default)]
pub struct StepState {
    /// Adam's moving average of the gradient.
    pub first_moment: Option<Tensor>,
    /// Adam's moving average of the gradient's square.
    pub second_moment: Option<Tensor>,
    /// The moving average of the weights.
    pub average: Option<Tensor>,
}

impl Ops {
    /// Zeroes the values that `mask` drops and multiplies the rest by `1 / (1 - rate)`.
    /// It is its own gradient.
    pub fn dropout(&self, x: &Tensor, mask: &DropoutMask) -> Result<Tensor> {
        let mask = Mask {
            key: mask.key,
            threshold: (mask.rate * 2f64.powi(32)) as u32,
            scale: if mask.rate < 1.0 { 1.0 / (1.0 - mask.rate) } else { 0.0 },
            period: if mask.whole_columns { x.width() } else { x.len() },
        };
        self.map(Kernel::Dropout(mask), &[x])
    }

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
        if summary[1] > 0.0 {
            return Err(Error::Invalid(format!(
                "cross-entropy needs probabilities, but {} of {} guesses are outside 0 to 1: \
                 end the model with a softmax",
                summary[1],
                guesses.len()
            )));
        }
        Ok((gradient, summary[0]))
    }

    /// Takes one optimizer step in place, and zeroes the gradient.
    #[doc(hidden)]
    pub fn step(
        &self,
        step: &Step,
        weights: &mut Tensor,
        gradient: &mut Tensor,
        state: &mut StepState,
    ) -> Result<()> {
        expect("gradient shape", weights.shape(), gradient.shape())?;
        let unused = self.allocate([0], float_type(&[weights, gradient])?)?;
        let mut placeholders = [unused.clone(), unused.clone(), unused];
        let slots = [
            (step.adam.is_some(), &mut state.first_moment),
            (step.adam.is_some(), &mut state.second_moment),
            (step.average_rate.is_some(), &mut state.average),
        ];
        let mut memory = Vec::new();
        for ((is_used, slot), placeholder) in slots.into_iter().zip(&mut placeholders) {
            if !is_used {
                memory.push(placeholder);
                continue;
            }
            // State follows its weights when a model moves to another device.
            let tensor = match slot {
                Some(tensor) => self.upload(tensor)?,
                None => self.zeros_like(weights)?,
            };
            expect("optimizer state of shape", weights.shape(), tensor.shape())?;
            float_type(&[weights, &tensor])?;
            memory.push(slot.insert(tensor));
        }
        let mut outputs = vec![weights, gradient];
        outputs.append(&mut memory);
        self.run(Kernel::Step(*step), &[], &mut outputs)
    }
}
