//! The built-in optimizer. `rule` works out the numbers of one step, `memory` takes it on one param,
//! and `state` saves that memory.

mod memory;
mod rule;
mod state;

use std::collections::HashMap;

pub use memory::{Memory, Statistic};
use sinnet_ops::table::Layout;

use crate::model::{Gradient, Optimize, Weights, expect_memory};
use crate::schedules::Schedule;
use crate::{ParamKey, Result, Tensor};

/// Adam, RAdam or plain gradient descent, with Thinc's defaults and order of operations.
///
/// A step on one tensor adds the L2 penalty unless that is weight decay, clips the gradient's
/// norm, moves the weights, zeroes the gradient, decays the weights, and updates their average.
/// Each number may be a [`Schedule`], which [`step_schedules`](Self::step_schedules) advances.
///
/// On the CPU, a step on a large table costs only what its batch touches. Its other rows catch up when
/// they are next read, to the values that they would have had up to rounding.
///
/// ```
/// let optimizer = sinnet::Optimizer::adam(0.001).l2(0.01).grad_clip(5.0);
/// assert!(optimizer.averages().is_empty());
/// ```
#[derive(Clone, Debug)]
pub struct Optimizer {
    learn_rate: Schedule,
    beta1: Schedule,
    beta2: Schedule,
    eps: Schedule,
    l2: Schedule,
    grad_clip: Schedule,
    l2_is_weight_decay: bool,
    use_averages: bool,
    is_rectified: bool,
    /// The step that the schedules are at.
    step: u64,
    /// The scores of all evaluations so far.
    scores: Vec<f64>,
    /// For each tensor, how often it has been updated, and its moments and average.
    memory: HashMap<ParamKey, Memory>,
}

impl Optimizer {
    /// Adam with betas 0.9 and 0.999, `eps` 1e-8, clipping at norm 1, no L2, and averages.
    pub fn adam(learn_rate: impl Into<Schedule>) -> Self {
        Self {
            learn_rate: learn_rate.into(),
            beta1: 0.9.into(),
            beta2: 0.999.into(),
            eps: 1e-8.into(),
            l2: 0.0.into(),
            grad_clip: 1.0.into(),
            l2_is_weight_decay: true,
            use_averages: true,
            is_rectified: false,
            step: 0,
            scores: Vec::new(),
            memory: HashMap::new(),
        }
    }

    /// Rectified Adam, with the defaults of [`adam`](Self::adam). It needs no warm-up: it uses
    /// momentum alone until the second moment can be trusted.
    pub fn radam(learn_rate: impl Into<Schedule>) -> Self {
        Self { is_rectified: true, ..Self::adam(learn_rate) }
    }

    /// Gradient descent without momentum, with clipping at norm 1, no L2, and averages.
    pub fn sgd(learn_rate: impl Into<Schedule>) -> Self {
        Self::adam(learn_rate).betas(0.0, 0.0)
    }

    /// Sets the decay of Adam's two moments. As in Thinc, a `beta2` of zero means plain descent.
    pub fn betas(self, beta1: impl Into<Schedule>, beta2: impl Into<Schedule>) -> Self {
        Self { beta1: beta1.into(), beta2: beta2.into(), ..self }
    }

    /// Sets what Adam adds to the root of its second moment, before bias correction.
    pub fn eps(self, eps: impl Into<Schedule>) -> Self {
        Self { eps: eps.into(), ..self }
    }

    /// Sets the strength of L2 regularization.
    pub fn l2(self, l2: impl Into<Schedule>) -> Self {
        Self { l2: l2.into(), ..self }
    }

    /// Chooses between decaying the weights (the default) and adding the penalty to the gradient.
    pub fn l2_is_weight_decay(self, l2_is_weight_decay: bool) -> Self {
        Self { l2_is_weight_decay, ..self }
    }

    /// Sets the largest norm of each tensor's gradient. Zero turns clipping off.
    pub fn grad_clip(self, grad_clip: impl Into<Schedule>) -> Self {
        Self { grad_clip: grad_clip.into(), ..self }
    }

    /// Chooses whether to keep [`averages`](Self::averages).
    pub fn use_averages(self, use_averages: bool) -> Self {
        Self { use_averages, ..self }
    }

    /// The present learning rate.
    pub fn learn_rate(&self) -> f64 {
        self.learn_rate.at(self.step, &self.scores)
    }

    /// Changes the learning rate for the steps to come.
    pub fn set_learn_rate(&mut self, learn_rate: impl Into<Schedule>) {
        self.learn_rate = learn_rate.into();
    }

    /// Multiplies the learning rate of all steps to come by `factor`.
    pub fn scale_learn_rate(&mut self, factor: f64) {
        let rates = self.learn_rate.clone();
        self.learn_rate = Schedule::new(move |step, scores| factor * rates.at(step, scores));
    }

    /// Moves every schedule on by one step. Call it once for each batch.
    pub fn step_schedules(&mut self) {
        self.step += 1;
    }

    /// Tells schedules such as [`plateau`](crate::schedules::plateau) the score of an evaluation.
    pub fn record_score(&mut self, score: f64) {
        self.scores.push(score);
    }

    /// How often the schedules were stepped, and the scores that were recorded.
    pub fn progress(&self) -> (u64, &[f64]) {
        (self.step, &self.scores)
    }

    /// The moving average of each tensor's weights, for [`use_params`](crate::Node::use_params).
    pub fn averages(&self) -> HashMap<ParamKey, Tensor> {
        let mut averages = HashMap::new();
        for (key, memory) in &self.memory {
            if let Some(average) = memory.get(Statistic::Average).transpose() {
                averages.insert(key.clone(), expect_memory(average));
            }
        }
        averages
    }

    /// [`averages`](Self::averages) without their bias. As in Thinc, an average starts at zero, so it
    /// is 18% too small after one step and 1% after three. That harms weights that were trained before.
    pub fn unbiased_averages(&self) -> Result<HashMap<ParamKey, Tensor>> {
        let mut averages = self.averages();
        for (key, average) in &mut averages {
            let share_of_zero = rule::share_of_zero(self.memory[key].steps);
            if share_of_zero > 0.0 && share_of_zero < 1.0 {
                *average = average.ops().scale(average, (1.0 - share_of_zero).recip())?;
            }
        }
        Ok(averages)
    }

    /// [`update`](Optimize::update), with the learning rate multiplied by `scale`.
    pub fn update_scaled(
        &mut self,
        key: &ParamKey,
        weights: &mut Tensor,
        gradient: &mut Tensor,
        scale: f64,
    ) -> Result<()> {
        self.update_with_scales(key, weights, gradient, scale, 1.0)
    }

    /// For each tensor, how often it has been updated, and its moments and average.
    #[doc(hidden)]
    pub fn memory_mut(&mut self) -> &mut HashMap<ParamKey, Memory> {
        &mut self.memory
    }
}

impl Optimize for Optimizer {
    fn update(
        &mut self,
        key: &ParamKey,
        weights: &mut Tensor,
        gradient: &mut Tensor,
    ) -> Result<()> {
        self.update_with_scales(key, weights, gradient, 1.0, 1.0)
    }

    fn update_with_scales(
        &mut self,
        key: &ParamKey,
        weights: &mut Tensor,
        gradient: &mut Tensor,
        rate_scale: f64,
        l2_scale: f64,
    ) -> Result<()> {
        let mut step = self.next_rule(key, rate_scale)?;
        step.l2 *= l2_scale;
        step.decay *= l2_scale;
        self.memory.entry(key.clone()).or_default().step_densely(&step, weights, gradient)
    }

    fn update_rows(
        &mut self,
        key: &ParamKey,
        layout: Layout,
        weights: &mut Weights,
        gradient: &mut Gradient,
        rate_scale: f64,
    ) -> Result<bool> {
        let step = self.next_rule(key, rate_scale)?;
        self.memory.entry(key.clone()).or_default().step_lazily(&step, layout, weights, gradient)
    }

    fn is_built_in(&self) -> bool {
        true
    }
}
