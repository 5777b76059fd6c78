//! Updates of weights from their gradients.

use super::{Ops, float_type};
use crate::backend::{Adam, Kernel, Step};
use crate::error::expect;
use crate::{Result, Tensor};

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
    /// `gradient`, scaled down to the norm `threshold` if its norm is larger.
    pub fn clip_gradient(&self, gradient: &Tensor, threshold: f64) -> Result<Tensor> {
        let norm = self.sum_squares(gradient)?.sqrt();
        if norm > threshold { self.scale(gradient, threshold / norm) } else { Ok(gradient.clone()) }
    }

    /// The `t`th update of a moving average: `average = decay * average + (1 - decay) * weights`,
    /// where `decay` is `min((1 + t) / (10 + t), max_decay)`.
    pub fn update_averages(
        &self,
        average: &mut Tensor,
        weights: &Tensor,
        t: u64,
        max_decay: f64,
    ) -> Result<()> {
        expect("weights of shape", average.shape(), weights.shape())?;
        let difference = self.subtract(weights, average)?;
        let change = self.scale(&difference, Step::average_rate(t, max_decay))?;
        self.accumulate(average, &change)
    }

    /// One step of Adam without bias correction, in place. It zeroes the gradient.
    pub fn adam(
        &self,
        weights: &mut Tensor,
        gradient: &mut Tensor,
        [first_moment, second_moment]: [&mut Tensor; 2],
        [beta1, beta2]: [f64; 2],
        eps: f64,
        learn_rate: f64,
    ) -> Result<()> {
        expect("shape", weights.shape(), gradient.shape())?;
        expect("shape", weights.shape(), first_moment.shape())?;
        expect("shape", weights.shape(), second_moment.shape())?;
        let dtype = float_type(&[weights, gradient, first_moment, second_moment])?;
        let mut no_average = self.allocate([0], dtype)?;
        let adam = Some(Adam { beta1, beta2, eps, is_momentum_only: false });
        let step = Step { l2: 0.0, clip: 0.0, adam, learn_rate, decay: 0.0, average_rate: None };
        let outputs = &mut [weights, gradient, first_moment, second_moment, &mut no_average];
        self.run(Kernel::Step(step), &[], outputs)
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
        let dtype = float_type(&[weights, gradient])?;

        // The kernel takes an empty tensor in place of any state that this step does not use.
        let empty = self.allocate([0], dtype)?;
        let mut first_moment = &mut empty.clone();
        let mut second_moment = &mut empty.clone();
        let mut average = &mut empty.clone();
        if step.adam.is_some() {
            first_moment = self.prepare_state(&mut state.first_moment, weights)?;
            second_moment = self.prepare_state(&mut state.second_moment, weights)?;
        }
        if step.average_rate.is_some() {
            average = self.prepare_state(&mut state.average, weights)?;
        }
        let outputs = &mut [weights, gradient, first_moment, second_moment, average];
        self.run(Kernel::Step(*step), &[], outputs)
    }

    /// The tensor in `slot`, ready to be updated along with `weights`. It starts as zeros.
    fn prepare_state<'a>(
        &self,
        slot: &'a mut Option<Tensor>,
        weights: &Tensor,
    ) -> Result<&'a mut Tensor> {
        let state = match slot {
            // State follows its weights when a model moves to another device.
            Some(state) => self.upload(state)?,
            None => self.zeros_like(weights)?,
        };
        expect("optimizer state of shape", weights.shape(), state.shape())?;
        float_type(&[weights, &state])?;
        Ok(slot.insert(state))
    }
}
