//! A report as a few lines for a terminal.

use std::fmt;

use sinnet_ops::difference::Closeness;

use super::{Discrepancy, OutputReport, Report, Timing, ValueReport, Verdict};

/// How many nodes of the ranking are printed.
const MAX_RANKED_LINES: usize = 5;
/// How many outputs get a line. A decoder has two for each layer's cache.
const MAX_OUTPUT_LINES: usize = 20;
/// How many inputs' shapes are printed with a timing.
const MAX_SHAPES: usize = 4;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![format!("{}: {}", self.verdict, self.reason)];
        lines.extend(self.output_lines());
        if let Some(name) = &self.first_departure {
            lines.push(format!("first value that departs: {name:?}"));
        }
        lines.extend(self.ranking_lines());
        lines.push(format!("trials: {}", self.trial_counts()));
        lines.push(format!("evaluator: {}", self.evaluator));
        if let Some(timing) = &self.timing {
            lines.push(format!("speed: {}", timing.summary()));
            lines.push(format!("  {}", timing.method()));
        }

        for (index, line) in lines.iter().enumerate() {
            if index > 0 {
                writeln!(f)?;
            }
            // Names come from a model, and their control characters must not reach a terminal.
            for character in line.chars() {
                if character.is_control() {
                    write!(f, "{}", character.escape_default())?;
                } else {
                    write!(f, "{character}")?;
                }
            }
        }
        Ok(())
    }
}

impl Report {
    fn output_lines(&self) -> Vec<String> {
        let is_compared = |output: &&OutputReport| output.compared > 0 || output.differing > 0;
        let mut outputs: Vec<&OutputReport> = self.outputs.iter().filter(is_compared).collect();
        let hidden_count = outputs.len().saturating_sub(MAX_OUTPUT_LINES);
        if hidden_count > 0 {
            let snr_db =
                |output: &OutputReport| output.error.map_or(f64::MIN, |error| error.snr_db);
            outputs.sort_by(|a, b| snr_db(a).total_cmp(&snr_db(b)));
            outputs.truncate(MAX_OUTPUT_LINES);
        }

        let mut lines = Vec::new();
        for OutputReport { name, largest_error, error, .. } in outputs {
            let Some(largest) = largest_error else {
                lines.push(format!("output {name:?}: largest error 0"));
                continue;
            };
            lines.push(format!("output {name:?}: largest error {largest}"));
            if let Some(error) = error
                && error.max_error > 0.0
            {
                let [mean, _, cosine, snr] = cells(*error);
                lines.push(format!(
                    "  mean error {mean}, cosine {cosine}, signal to noise {snr} dB"
                ));
            }
        }
        if hidden_count > 0 {
            lines.push(format!("{hidden_count} more outputs are at least as close"));
        }
        lines
    }

    fn ranking_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let ranking = self.ranking();
        if !ranking.is_empty() {
            lines.push("nodes that add the most error of their own:".to_owned());
            lines.push(format!("  {:>7}  {:>9}  {:>9}  node", "SNR, dB", "cosine", "largest"));
        }
        for value in ranking.into_iter().take(MAX_RANKED_LINES) {
            let Some(own_error) = value.own_error else { continue };
            let [_, largest, cosine, snr] = cells(own_error);
            lines.push(format!("  {snr:>7}  {cosine:>9}  {largest:>9}  {}", value.label()));
        }
        if self.untraced_values > 0 {
            lines.push(format!(
                "the evaluator could not give {} inner values",
                self.untraced_values
            ));
        }
        lines
    }

    pub(super) fn trial_counts(&self) -> String {
        let mut text = format!("{} compared", self.trials);
        let others = [
            (self.failed_trials, "did not run"),
            (self.noisy_trials, "set aside as rounding"),
            (self.skipped_trials, "left out by the budget of time or memory"),
        ];
        for (count, fate) in others {
            if count > 0 {
                text += &format!(", {count} {fate}");
            }
        }
        text
    }
}

impl ValueReport {
    /// Such as `MatMul "query"`, or for a node with no name `MatMul that makes "y"`.
    pub(super) fn label(&self) -> String {
        match self.node.as_str() {
            "" => format!("{} that makes {:?}", self.op_type, self.name),
            node => format!("{} {node:?}", self.op_type),
        }
    }
}

impl Timing {
    pub(super) fn summary(&self) -> String {
        let Self { speedup, speedup_low, speedup_high, rounds, .. } = self;
        format!(
            "the second model runs {speedup:.2} times as fast, {speedup_low:.2} to {speedup_high:.2} \
             in the middle half of {rounds} rounds"
        )
    }

    pub(super) fn method(&self) -> String {
        let shown = self.shapes.iter().take(MAX_SHAPES);
        let mut shapes: Vec<String> =
            shown.map(|(name, shape)| format!("{name} {shape:?}")).collect();
        if self.shapes.len() > MAX_SHAPES {
            shapes.push("...".into());
        }
        format!(
            "first {:.3} ms, second {:.3} ms; {}; {}",
            1e3 * self.first_seconds,
            1e3 * self.second_seconds,
            shapes.join(", "),
            self.evaluator
        )
    }
}

/// The mean error, the largest, the cosine and the signal-to-noise ratio, written out.
pub(super) fn cells(closeness: Closeness) -> [String; 4] {
    [
        format!("{:.3e}", closeness.mean_error),
        format!("{:.3e}", closeness.max_error),
        format!("{:.6}", closeness.cosine),
        format!("{:.1}", closeness.snr_db),
    ]
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Equal => "equal",
            Self::Different => "different",
            Self::Inconclusive => "inconclusive",
        })
    }
}

impl fmt::Display for Discrepancy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { error, index, first, second } = self;
        write!(f, "{error:.3e} at {index:?}, {first} against {second}")
    }
}
