//! Which of two models runs faster.
//!
//! A machine's speed drifts, so the models take turns in short *rounds*, and only times from the same
//! round are compared with each other.

use std::time::Instant;

use sinnet_base::Result;

use super::options::CompareOptions;
use super::report::Timing;
use super::side::Side;
use crate::evaluate::{Evaluator, Inputs, Session, Value};
use crate::graph::Model;

/// The first runs of a session plan and allocate its memory.
const WARM_UP_RUNS: usize = 2;
/// In a round, each model runs as often as the slower one does in this time.
const SECONDS_PER_TURN: f64 = 0.04;
/// The rounds take about this long together, as far as their bounds allow.
const TOTAL_SECONDS: f64 = 4.0;
const MIN_ROUNDS: usize = 5;
const MAX_ROUNDS: usize = 41;
/// More runs in a turn would only make a tiny model take long.
const MAX_RUNS_PER_TURN: usize = 200;

/// Times each of `models` on its `inputs`.
pub(super) fn time_both(
    models: [&Model; 2],
    inputs: &[Inputs; 2],
    evaluator: &Evaluator,
    options: &CompareOptions,
) -> Result<Timing> {
    let load = |side: Side| {
        let loaded = TimedModel::load(models[side], &inputs[side], evaluator);
        loaded.map_err(|error| error.at(format!("timing the {side} model")))
    };
    let mut timed = [load(Side::First)?, load(Side::Second)?];

    let mut slower_seconds = 0.0f64;
    for model in &mut timed {
        slower_seconds = slower_seconds.max(model.seconds_per_run(1)?);
    }
    let runs = ((SECONDS_PER_TURN / slower_seconds).ceil() as usize).clamp(1, MAX_RUNS_PER_TURN);
    let seconds_per_round = 2.0 * runs as f64 * slower_seconds;
    let rounds = ((TOTAL_SECONDS / seconds_per_round) as usize).clamp(MIN_ROUNDS, MAX_ROUNDS);

    let mut seconds = [Vec::new(), Vec::new()];
    for round in 0..rounds {
        options.show_progress("timed rounds", round, rounds)?;
        // Going first may be a help or a hindrance, so they swap.
        let starter = if round % 2 == 0 { Side::First } else { Side::Second };
        for side in [starter, starter.other()] {
            seconds[side].push(timed[side].seconds_per_run(runs)?);
        }
    }

    let [first, second] = seconds;
    let speedups: Vec<f64> = first.iter().zip(&second).map(|(a, b)| a / b).collect();
    Ok(Timing {
        evaluator: evaluator.name().into(),
        shapes: shapes_of(&inputs[Side::First]),
        rounds,
        first_seconds: quantile(&first, 0.5),
        second_seconds: quantile(&second, 0.5),
        speedup: quantile(&speedups, 0.5),
        speedup_low: quantile(&speedups, 0.25),
        speedup_high: quantile(&speedups, 0.75),
    })
}

struct TimedModel<'a> {
    session: Session,
    inputs: &'a Inputs,
}

impl<'a> TimedModel<'a> {
    fn load(model: &Model, inputs: &'a Inputs, evaluator: &Evaluator) -> Result<Self> {
        let mut timed = Self { session: evaluator.load(model)?, inputs };
        timed.seconds_per_run(WARM_UP_RUNS)?;
        Ok(timed)
    }

    fn seconds_per_run(&mut self, runs: usize) -> Result<f64> {
        let start = Instant::now();
        for _ in 0..runs {
            (self.session)(self.inputs)?;
        }
        Ok(start.elapsed().as_secs_f64() / runs as f64)
    }
}

/// The one of `values` that this share of them lies below.
fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    sorted[(share * last as f64).round() as usize]
}

fn shapes_of(inputs: &Inputs) -> Vec<(String, Vec<usize>)> {
    let mut shapes = Vec::new();
    for (name, value) in inputs {
        if let Value::Tensor(tensor) = value {
            shapes.push((name.clone(), tensor.shape().to_vec()));
        }
    }
    shapes
}
