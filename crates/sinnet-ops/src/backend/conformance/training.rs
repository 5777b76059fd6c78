//! Cases for dropout, the loss and the optimizer's step.

use super::rows::SHAPES;
use super::suite::Suite;
use crate::Tensor;
use crate::backend::{Adam, Step, StepState};

pub(super) fn run(suite: &mut Suite<'_>) {
    for shape in SHAPES {
        dropout(suite, shape);
        cross_entropy(suite, shape);
    }
    optimizer_steps(suite);
}

fn dropout(suite: &mut Suite<'_>, shape: [usize; 2]) {
    for rate in [0.0, 0.3, 1.0] {
        suite.case("dropout", (shape, rate), |ops, inputs| {
            let x = inputs.floats(&shape)?;
            let mask = inputs.dropout_mask(rate)?;
            Ok(vec![ops.dropout(&x, &mask)?, ops.dropout(&x, &mask.whole_columns())?])
        });
    }
}

fn cross_entropy(suite: &mut Suite<'_>, shape: [usize; 2]) {
    suite.case("cross_entropy", shape, |ops, inputs| {
        let guesses = inputs.between(&shape, 0.0, 1.0)?;
        let targets = inputs.floats(&shape)?;
        let mask = inputs.quarters(&shape)?;
        let (gradient, loss) = ops.cross_entropy(&guesses, &targets, &mask, 0.25)?;
        // The targets go outside 0 to 1, so they are no valid guesses.
        let refuses_logits = ops.cross_entropy(&targets, &targets, &mask, 1.0).is_err();
        Ok(vec![gradient, Tensor::new([1], vec![loss])?, Tensor::new([1], vec![refuses_logits])?])
    });
}

fn optimizer_steps(suite: &mut Suite<'_>) {
    let sgd =
        Step { l2: 0.0, clip: 0.0, adam: None, learn_rate: 0.1, decay: 0.0, average_rate: None };
    // Both betas are exact in `f32`.
    let adam = Adam { beta1: 0.875, beta2: 0.984375, eps: 1e-3, is_momentum_only: false };
    let momentum = Adam { is_momentum_only: true, ..adam };
    let steps = [
        sgd,
        Step { l2: 0.1, clip: 1.0, average_rate: Some(0.3), ..sgd },
        Step { adam: Some(adam), clip: 1e6, decay: 0.01, ..sgd },
        Step { adam: Some(momentum), ..sgd },
        Step { adam: Some(adam), l2: 0.1, clip: 1.0, average_rate: Some(0.3), ..sgd },
    ];
    for len in [0, 1, 37, 40_001] {
        for step in steps {
            suite.case("step", (len, step), |ops, inputs| {
                let mut weights = inputs.floats(&[len])?;
                let mut state = StepState::default();
                let mut outputs = Vec::new();
                for _ in 0..3 {
                    let mut gradient = inputs.floats(&[len])?;
                    ops.step(&step, &mut weights, &mut gradient, &mut state)?;
                    outputs.extend([weights.clone(), gradient]);
                }
                outputs.extend(state.first_moment);
                outputs.extend(state.second_moment);
                outputs.extend(state.average);
                Ok(outputs)
            });
        }
    }
}
