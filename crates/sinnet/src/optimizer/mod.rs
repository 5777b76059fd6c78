mod state;

use std::collections::HashMap;

use sinnet_ops::backend::{Adam, Step, StepState};

use crate::schedules::Schedule;
use crate::{Error, ParamKey, Result, Tensor};

/// A rule for changing weights. Implement it for an optimizer of your own.
pub trait Optimize {
    /// Takes one step on one tensor, and zeroes its gradient.
    /// [`finish_update`](crate::Node::finish_update) calls this for each param of a model.
    fn update(&mut self, key: &ParamKey, weights: &mut Tensor, gradient: &mut Tensor)
    -> Result<()>;

    /// [`update`](Self::update), with the learning rate and the strength of L2 multiplied by a scale each.
    /// Wrapped MXNet weights with an `lr_mult` or a `wd_mult` need it. By default it refuses any scale but 1.
    fn update_with_scales(
        &mut self,
        key: &ParamKey,
        weights: &mut Tensor,
        gradient: &mut Tensor,
        rate_scale: f64,
        l2_scale: f64,
    ) -> Result<()> {
        if rate_scale != 1.0 || l2_scale != 1.0 {
            return Err(Error::invalid(
                "these weights have their own learning rate or L2, and the optimizer has no `update_with_scales`",
            ));
        }
        self.update(key, weights, gradient)
    }

    /// Whether `update` is known not to touch any model, and so may run under a layer's lock.
    #[doc(hidden)]
    fn is_built_in(&self) -> bool {
        false
    }
}

/// Adam, RAdam or plain gradient descent, with Thinc's defaults and order of operations.
///
/// A step on one tensor adds the L2 penalty unless that is weight decay, clips the gradient's
/// norm, moves the weights, zeroes the gradient, decays the weights, and updates their average.
/// Each number may be a [`Schedule`], which [`step_schedules`](Self::step_schedules) advances.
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
    /// Where the schedules stand.
    step: u64,
    scores: Vec<f64>,
    /// For each tensor, the number of steps taken and what they left behind.
    memory: HashMap<ParamKey, (u64, StepState)>,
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
        self.memory
            .iter()
            .filter_map(|(key, (_, state))| Some((key.clone(), state.average.clone()?)))
            .collect()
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

    /// For each tensor, the number of steps taken and what they left behind.
    #[doc(hidden)]
    pub fn memory_mut(&mut self) -> &mut HashMap<ParamKey, (u64, StepState)> {
        &mut self.memory
    }

    /// A tensor's `t`th step, counting from 1. Fails if a schedule has left its range.
    pub(crate) fn rule(&self, t: u64, scale: f64) -> Result<Step> {
        let value =
            |name, schedule: &Schedule, range: std::ops::Range<f64>, expected| match schedule
                .at(self.step, &self.scores)
            {
                value if range.contains(&value) => Ok(value),
                value => Err(Error::mismatch(format!("{name} to be {expected}"), value)),
            };
        let size = |name, schedule| value(name, schedule, 0.0..f64::INFINITY, "0 or more");
        let share = |name, schedule| value(name, schedule, 0.0..1.0, "from 0 to below 1");
        let eps = value("eps", &self.eps, f64::MIN_POSITIVE..f64::INFINITY, "above 0")?;
        let (beta1, beta2) = (share("beta1", &self.beta1)?, share("beta2", &self.beta2)?);
        let (learn_rate, l2) =
            (scale * size("learn_rate", &self.learn_rate)?, size("L2", &self.l2)?);

        // Thinc's RAdam counts from 2.
        let age = (t + u64::from(self.is_rectified)) as f64;
        let trust = if self.is_rectified { rectification(beta2, age) } else { Some(1.0) };
        let adam = (beta2 > 0.0 || self.is_rectified).then_some(Adam {
            beta1,
            beta2,
            eps,
            is_momentum_only: trust.is_none(),
        });
        let second = trust.map_or(1.0, |trust| trust * (1.0 - beta2.powf(age)).sqrt());
        let correction = adam.map_or(1.0, |_| second / (1.0 - beta1.powf(age)));
        let (decay, l2) = if self.l2_is_weight_decay { (l2, 0.0) } else { (0.0, l2) };
        Ok(Step {
            l2,
            clip: size("grad_clip", &self.grad_clip)?,
            adam,
            learn_rate: learn_rate * correction,
            decay: learn_rate * decay,
            average_rate: self.use_averages.then(|| Step::average_rate(t, 0.9999)),
        })
    }
}

/// RAdam's factor at step `t`, or `None` while the second moment averages fewer than five values.
fn rectification(beta2: f64, t: f64) -> Option<f64> {
    let limit = 2.0 / (1.0 - beta2) - 1.0;
    let length = limit - 2.0 * t * beta2.powf(t) / (1.0 - beta2.powf(t));
    let spread = |length: f64| (length - 4.0) * (length - 2.0) / length;
    (length >= 5.0).then(|| (spread(length) / spread(limit)).sqrt())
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
        let number = self.memory.get(key).map_or(1, |(taken, _)| taken + 1);
        let mut step = self.rule(number, rate_scale)?;
        step.l2 *= l2_scale;
        step.decay *= l2_scale;
        let (taken, state) = self.memory.entry(key.clone()).or_default();
        weights.ops().step(&step, weights, gradient, state)?;
        *taken += 1;
        Ok(())
    }

    fn is_built_in(&self) -> bool {
        true
    }
}
