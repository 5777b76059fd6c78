use std::collections::HashMap;

use sinnet_ops::backend::{Adam, Step, StepState};

use crate::{Error, ParamKey, Result, Tensor};

/// A rule for changing weights. Implement it for an optimizer of your own.
pub trait Optimize {
    /// Takes one step on one tensor, and zeroes its gradient.
    /// [`finish_update`](crate::Node::finish_update) calls this for each param of a model.
    fn update(&mut self, key: &ParamKey, weights: &mut Tensor, gradient: &mut Tensor)
    -> Result<()>;

    /// Whether `update` is known not to touch any model, and so may run under a layer's lock.
    #[doc(hidden)]
    fn is_built_in(&self) -> bool {
        false
    }
}

/// Adam or plain gradient descent, with Thinc's defaults and order of operations.
///
/// A step on one tensor adds the L2 penalty unless that is weight decay, clips the gradient's
/// norm, moves the weights, zeroes the gradient, decays the weights, and updates their average.
///
/// ```
/// let optimizer = sinnet::Optimizer::adam(0.001).l2(0.01).grad_clip(5.0);
/// assert!(optimizer.averages().is_empty());
/// ```
#[derive(Clone, Debug)]
pub struct Optimizer {
    learn_rate: f64,
    beta1: f64,
    beta2: f64,
    eps: f64,
    l2: f64,
    l2_is_weight_decay: bool,
    grad_clip: f64,
    use_averages: bool,
    /// For each tensor, the number of steps taken and what they left behind.
    memory: HashMap<ParamKey, (u64, StepState)>,
}

impl Optimizer {
    /// Adam with betas 0.9 and 0.999, `eps` 1e-8, clipping at norm 1, no L2, and averages.
    pub fn adam(learn_rate: f64) -> Self {
        Self {
            learn_rate,
            beta1: 0.9,
            beta2: 0.999,
            eps: 1e-8,
            l2: 0.0,
            l2_is_weight_decay: true,
            grad_clip: 1.0,
            use_averages: true,
            memory: HashMap::new(),
        }
    }

    /// Gradient descent without momentum, with clipping at norm 1, no L2, and averages.
    pub fn sgd(learn_rate: f64) -> Self {
        Self::adam(learn_rate).betas(0.0, 0.0)
    }

    /// Sets the decay of Adam's two moments. As in Thinc, a `beta2` of zero means plain descent.
    pub fn betas(self, beta1: f64, beta2: f64) -> Self {
        Self { beta1, beta2, ..self }
    }

    /// Sets what Adam adds to the root of its second moment, before bias correction.
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// Sets the strength of L2 regularization.
    pub fn l2(self, l2: f64) -> Self {
        Self { l2, ..self }
    }

    /// Chooses between decaying the weights (the default) and adding the penalty to the gradient.
    pub fn l2_is_weight_decay(self, l2_is_weight_decay: bool) -> Self {
        Self { l2_is_weight_decay, ..self }
    }

    /// Sets the largest norm of each tensor's gradient. Zero turns clipping off.
    pub fn grad_clip(self, grad_clip: f64) -> Self {
        Self { grad_clip, ..self }
    }

    /// Chooses whether to keep [`averages`](Self::averages).
    pub fn use_averages(self, use_averages: bool) -> Self {
        Self { use_averages, ..self }
    }

    /// The present learning rate.
    pub fn learn_rate(&self) -> f64 {
        self.learn_rate
    }

    /// Changes the learning rate for the steps to come.
    pub fn set_learn_rate(&mut self, learn_rate: f64) {
        self.learn_rate = learn_rate;
    }

    /// The moving average of each tensor's weights, for [`use_params`](crate::Node::use_params).
    pub fn averages(&self) -> HashMap<ParamKey, Tensor> {
        self.memory
            .iter()
            .filter_map(|(key, (_, state))| Some((key.clone(), state.average.clone()?)))
            .collect()
    }

    /// A tensor's `t`th step, counting from 1.
    fn step(&self, t: f64) -> Step {
        let Self { beta1, beta2, eps, .. } = *self;
        let adam = (beta2 > 0.0).then_some(Adam { beta1, beta2, eps });
        let correction = adam.map_or(1.0, |_| (1.0 - beta2.powf(t)).sqrt() / (1.0 - beta1.powf(t)));
        let (decay, l2) = if self.l2_is_weight_decay { (self.l2, 0.0) } else { (0.0, self.l2) };
        Step {
            l2,
            clip: self.grad_clip,
            adam,
            learn_rate: self.learn_rate * correction,
            decay: self.learn_rate * decay,
            average_rate: self.use_averages.then(|| 1.0 - ((1.0 + t) / (10.0 + t)).min(0.9999)),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let unbounded =
            [("learn_rate", self.learn_rate), ("L2", self.l2), ("grad_clip", self.grad_clip)];
        if !(self.eps > 0.0 && self.eps.is_finite()) {
            return Err(Error::mismatch("eps to be above 0", self.eps));
        }
        if let Some((name, value)) =
            unbounded.into_iter().find(|(_, value)| !(0.0..f64::INFINITY).contains(value))
        {
            return Err(Error::mismatch(format!("{name} to be 0 or more"), value));
        }
        match [("beta1", self.beta1), ("beta2", self.beta2)]
            .into_iter()
            .find(|(_, beta)| !(0.0..1.0).contains(beta))
        {
            Some((name, value)) => {
                Err(Error::mismatch(format!("{name} to be from 0 to below 1"), value))
            }
            None => Ok(()),
        }
    }
}

impl Optimize for Optimizer {
    fn update(
        &mut self,
        key: &ParamKey,
        weights: &mut Tensor,
        gradient: &mut Tensor,
    ) -> Result<()> {
        self.check()?;
        let step = self.step(self.memory.get(key).map_or(1, |(taken, _)| taken + 1) as f64);
        let (taken, state) = self.memory.entry(key.clone()).or_default();
        weights.ops().step(&step, weights, gradient, state)?;
        *taken += 1;
        Ok(())
    }

    fn is_built_in(&self) -> bool {
        true
    }
}
