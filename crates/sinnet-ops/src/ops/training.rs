use super::{Ops, float_type};
use crate::backend::{Adam, Kernel, Mask, Step};
use crate::error::expect;
use crate::{Activation, DType, Error, RandomStream, Result, Tensor};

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

    /// For a tensor of `len` values in rows of `width`.
    pub(crate) fn for_shape(self, len: usize, width: usize) -> Mask {
        Mask {
            key: self.key,
            threshold: (self.rate * 2f64.powi(32)) as u32,
            scale: if self.rate < 1.0 { 1.0 / (1.0 - self.rate) } else { 0.0 },
            period: if self.whole_columns { width } else { len },
        }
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
        self.map(Kernel::Dropout(mask.for_shape(x.len(), x.width())), &[x])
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

    /// The binary cross-entropy of each probability: `-(t log(p + ε) + (1 - t) log(1 - p + ε))`,
    /// for `ε` of 1e-8.
    pub fn logloss(&self, truths: &Tensor, guesses: &Tensor) -> Result<Tensor> {
        expect("truths of shape", guesses.shape(), truths.shape())?;
        let term = |truths: &Tensor, guesses: &Tensor| {
            let shifted = self.activate(Activation::linear(1.0, 1e-8), guesses)?;
            self.multiply(truths, &self.activate(Activation::Log, &shifted)?)
        };
        let rest = |x| self.activate(Activation::linear(-1.0, 1.0), x);
        self.scale(
            &self.add(&term(truths, guesses)?, &term(&rest(truths)?, &rest(guesses)?)?)?,
            -1.0,
        )
    }

    /// `gradient`, scaled down to the norm `threshold` if it is longer.
    pub fn clip_gradient(&self, gradient: &Tensor, threshold: f64) -> Result<Tensor> {
        match self.sum_squares(gradient)?.sqrt() {
            norm if norm > threshold => self.scale(gradient, threshold / norm),
            _ => Ok(gradient.clone()),
        }
    }

    /// Moves `average` towards `weights` for the `t`th time. It keeps the share `(1 + t) / (10 + t)`
    /// of itself, or `max_decay` if that is less.
    pub fn update_averages(
        &self,
        average: &mut Tensor,
        weights: &Tensor,
        t: u64,
        max_decay: f64,
    ) -> Result<()> {
        expect("weights of shape", average.shape(), weights.shape())?;
        let change =
            self.scale(&self.subtract(weights, average)?, Step::average_rate(t, max_decay))?;
        self.accumulate(average, &change)
    }

    /// One step of Adam without bias correction, in place. It zeroes the gradient.
    pub fn adam(
        &self,
        weights: &mut Tensor,
        gradient: &mut Tensor,
        [first, second]: [&mut Tensor; 2],
        [beta1, beta2]: [f64; 2],
        eps: f64,
        learn_rate: f64,
    ) -> Result<()> {
        for other in [&*gradient, first, second] {
            expect("shape", weights.shape(), other.shape())?;
        }
        let mut average = self.allocate([0], float_type(&[weights, gradient, first, second])?)?;
        let adam = Some(Adam { beta1, beta2, eps, is_momentum_only: false });
        let step = Step { l2: 0.0, clip: 0.0, adam, learn_rate, decay: 0.0, average_rate: None };
        self.run(Kernel::Step(step), &[], &mut [weights, gradient, first, second, &mut average])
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
