//! Fitting a classifier's probabilities to how often it is right on held-out rows.
//!
//! Exclusive labels get a temperature, which changes no answer. Independent labels get a shift too,
//! as in Platt's method. Both minimize the cross-entropy, which is convex in the logits' scale and
//! in the shift, by Newton's method.

use std::collections::BTreeMap;

use crate::Scores;

const MAX_STEPS: usize = 50;
const MAX_HALVINGS: usize = 20;
/// A step this small ends the search.
const MIN_STEP: f64 = 1e-3;
/// The least factor for the logits. It keeps their order, however poor the model is.
const MIN_SCALE: f64 = 0.02;
/// The pull towards no calibration, in units of one row's loss. It matters only with a few rows.
const PRIOR_STRENGTH: f64 = 0.25;

/// The logits are divided by `temperature`, and then get `shift` added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::builtin) struct Calibration {
    pub(super) temperature: f64,
    pub(super) shift: f64,
}

impl Calibration {
    pub(in crate::builtin) const NONE: Self = Self { temperature: 1.0, shift: 0.0 };

    /// Records it among an epoch's scores, which checkpoints and workers pass on.
    pub(in crate::builtin) fn add_to(self, scores: Scores) -> Scores {
        let scores = scores.with("temperature", self.temperature);
        if self.shift == 0.0 { scores } else { scores.with("shift", self.shift) }
    }

    pub(in crate::builtin) fn from_scores(scores: &BTreeMap<String, f64>) -> Self {
        Self {
            temperature: scores.get("temperature").copied().unwrap_or(1.0),
            shift: scores.get("shift").copied().unwrap_or(0.0),
        }
    }
}

/// What an uncalibrated model said of some rows, and what was true.
pub(super) struct HeldOut<'a> {
    /// For each class.
    weights: &'a [f64],
    is_multi_label: bool,
    /// `(rows, classes)`.
    logits: Vec<f32>,
    /// `(rows, classes)`.
    applies: Vec<bool>,
}

/// The loss at some scale and shift, with its first and second derivatives by both.
#[derive(Default)]
struct Derivatives {
    loss: f64,
    by_scale: f64,
    by_shift: f64,
    by_scale_twice: f64,
    by_shift_twice: f64,
    by_both: f64,
}

impl<'a> HeldOut<'a> {
    pub(super) fn new(weights: &'a [f64], is_multi_label: bool) -> Self {
        Self { weights, is_multi_label, logits: Vec::new(), applies: Vec::new() }
    }

    pub(super) fn add(&mut self, probabilities: &[f32], applies: &[bool]) {
        for &probability in probabilities {
            let mut logit = probability.max(f32::MIN_POSITIVE).ln();
            if self.is_multi_label {
                logit -= (1.0 - probability).max(f32::EPSILON / 2.0).ln();
            }
            self.logits.push(logit);
        }
        self.applies.extend(applies);
    }

    pub(super) fn fit(&self) -> Calibration {
        let mut scale = 1.0;
        let mut shift = 0.0;
        let mut here = self.derivatives(scale, shift);
        for _ in 0..MAX_STEPS {
            let determinant = here.by_scale_twice * here.by_shift_twice - here.by_both.powi(2);
            let mut scale_step =
                (here.by_both * here.by_shift - here.by_shift_twice * here.by_scale) / determinant;
            let mut shift_step =
                (here.by_both * here.by_scale - here.by_scale_twice * here.by_shift) / determinant;
            if scale_step.abs().max(shift_step.abs()) < MIN_STEP {
                break;
            }
            // Far from the minimum, a whole step can overshoot it.
            let mut has_moved = false;
            for _ in 0..MAX_HALVINGS {
                let next_scale = (scale + scale_step).max(MIN_SCALE);
                let there = self.derivatives(next_scale, shift + shift_step);
                if there.loss < here.loss {
                    scale = next_scale;
                    shift += shift_step;
                    here = there;
                    has_moved = true;
                    break;
                }
                scale_step /= 2.0;
                shift_step /= 2.0;
            }
            if !has_moved {
                break;
            }
        }
        Calibration { temperature: 1.0 / scale, shift }
    }

    fn derivatives(&self, scale: f64, shift: f64) -> Derivatives {
        let mut sums = Derivatives {
            loss: PRIOR_STRENGTH / 2.0 * ((scale - 1.0).powi(2) + shift.powi(2)),
            by_scale: PRIOR_STRENGTH * (scale - 1.0),
            by_shift: PRIOR_STRENGTH * shift,
            by_scale_twice: PRIOR_STRENGTH,
            by_shift_twice: PRIOR_STRENGTH,
            by_both: 0.0,
        };
        if self.is_multi_label {
            self.add_independent_labels(scale, shift, &mut sums);
        } else {
            self.add_exclusive_labels(scale, &mut sums);
        }
        sums
    }

    fn add_exclusive_labels(&self, scale: f64, sums: &mut Derivatives) {
        let width = self.weights.len();
        let smoothing = laplace_smoothing(self.logits.len() / width);
        for (logits, applies) in self.logits.chunks(width).zip(self.applies.chunks(width)) {
            let Some(class) = applies.iter().position(|&applies| applies) else { continue };
            let highest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            let mut total = 0.0;
            let mut first_moment = 0.0;
            let mut second_moment = 0.0;
            let mut logit_sum = 0.0;
            for &logit in logits {
                let odds = f64::from((scale as f32 * (logit - highest)).exp());
                let logit = f64::from(logit - highest);
                total += odds;
                first_moment += odds * logit;
                second_moment += odds * logit * logit;
                logit_sum += logit;
            }
            let right_logit = f64::from(logits[class] - highest);
            let target = (1.0 - smoothing) * right_logit + smoothing * logit_sum / width as f64;
            let mean = first_moment / total;
            let weight = self.weights[class];
            sums.loss += weight * (total.ln() - scale * target);
            sums.by_scale += weight * (mean - target);
            sums.by_scale_twice += weight * (second_moment / total - mean * mean).max(0.0);
        }
    }

    fn add_independent_labels(&self, scale: f64, shift: f64, sums: &mut Derivatives) {
        let positives = self.applies.iter().filter(|&&applies| applies).count();
        let positive_target = 1.0 - laplace_smoothing(positives);
        let negative_target = laplace_smoothing(self.applies.len() - positives);
        let values = self.logits.iter().zip(&self.applies);
        for ((&logit, &applies), &class_weight) in values.zip(self.weights.iter().cycle()) {
            let logit = f64::from(logit);
            let calibrated = scale * logit + shift;
            let probability = 1.0 / (1.0 + (-calibrated).exp());
            let softplus = calibrated.max(0.0) + (-calibrated.abs()).exp().ln_1p();
            let target = if applies { positive_target } else { negative_target };
            let weight = if applies { class_weight } else { 1.0 };

            let slope = weight * (probability - target);
            let curvature = weight * probability * (1.0 - probability);
            sums.loss += weight * (softplus - target * calibrated);
            sums.by_scale += slope * logit;
            sums.by_shift += slope;
            sums.by_scale_twice += curvature * logit * logit;
            sums.by_shift_twice += curvature;
            sums.by_both += curvature * logit;
        }
    }
}

/// The chance of a mistake after `count` right answers. Targets are moved by it, so that rows which
/// are all right do not lead to certainty.
fn laplace_smoothing(count: usize) -> f64 {
    1.0 / (count as f64 + 2.0)
}

#[test]
fn overconfidence_is_brought_down_to_the_share_that_is_right() {
    // The model says 0.99 for the first label, which is right four times in five.
    let sigmoid = |logit: f64| 1.0 / (1.0 + (-logit).exp());
    for is_multi_label in [false, true] {
        let mut held_out = HeldOut::new(&[1.0, 1.0], is_multi_label);
        for row in 0..5000 {
            held_out.add(&[0.99, 0.01], &[row % 5 != 0, row % 5 == 0]);
        }
        let Calibration { temperature, shift } = held_out.fit();
        let calibrated = sigmoid(99f64.ln() / temperature + shift);
        assert!((calibrated - 0.8).abs() < 1e-3, "{calibrated}");
    }
}
