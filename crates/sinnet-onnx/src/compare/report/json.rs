//! A report as JSON.

use serde_json::{Map, Value as Json, json};
use sinnet_ops::difference::Closeness;

use super::{Discrepancy, OutputReport, Report, Timing, ValueReport};

impl Report {
    /// The report as one JSON object, without the inputs. Its `ranking` has the values' names, and an
    /// infinite number is `null`.
    pub fn to_json(&self) -> String {
        format!("{:#}", self.json())
    }

    pub(crate) fn json(&self) -> Json {
        json!({
            "verdict": self.verdict.to_string(),
            "reason": self.reason,
            "evaluator": self.evaluator,
            "trials": self.trials,
            "failed_trials": self.failed_trials,
            "noisy_trials": self.noisy_trials,
            "skipped_trials": self.skipped_trials,
            "outputs": self.outputs.iter().map(output_json).collect::<Json>(),
            "first_departure": self.first_departure,
            "timing": self.timing.as_ref().map(timing_json),
            "ranking": self.ranking().iter().map(|value| value.name.as_str()).collect::<Json>(),
            "values": self.values.iter().map(value_json).collect::<Json>(),
            "untraced_values": self.untraced_values,
        })
    }
}

fn output_json(output: &OutputReport) -> Json {
    json!({
        "name": output.name,
        "second_name": output.second_name,
        "elements": output.elements,
        "compared": output.compared,
        "differing": output.differing,
        "largest_error": output.largest_error.as_ref().map(discrepancy_json),
        "error": output.error.map(closeness_json),
    })
}

fn value_json(value: &ValueReport) -> Json {
    json!({
        "name": value.name,
        "op_type": value.op_type,
        "node": value.node,
        "second_node": value.second_node,
        "error": value.error.map(closeness_json),
        "own_error": value.own_error.map(closeness_json),
    })
}

fn discrepancy_json(discrepancy: &Discrepancy) -> Json {
    json!({
        "error": discrepancy.error,
        "index": discrepancy.index,
        "first": discrepancy.first,
        "second": discrepancy.second,
    })
}

fn closeness_json(closeness: Closeness) -> Json {
    json!({
        "mean_error": closeness.mean_error,
        "max_error": closeness.max_error,
        "cosine": closeness.cosine,
        "snr_db": closeness.snr_db,
    })
}

fn timing_json(timing: &Timing) -> Json {
    let shapes: Map<String, Json> =
        timing.shapes.iter().map(|(name, shape)| (name.clone(), json!(shape))).collect();
    json!({
        "evaluator": timing.evaluator,
        "shapes": shapes,
        "rounds": timing.rounds,
        "first_seconds": timing.first_seconds,
        "second_seconds": timing.second_seconds,
        "speedup": timing.speedup,
        "speedup_low": timing.speedup_low,
        "speedup_high": timing.speedup_high,
    })
}
