//! What a comparison shows while it runs.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use sinnet_onnx::Progress;

use crate::report::bar_style;

/// Most comparisons are over sooner, and a bar would only flicker.
const DELAY: Duration = Duration::from_millis(500);

/// A bar on standard error, if that is a terminal. It is cleared when it is dropped.
pub struct ComparisonBar(ProgressBar);

impl Default for ComparisonBar {
    fn default() -> Self {
        let style = bar_style("comparing {wide_bar} {pos}/{len} {msg}, {elapsed}");
        Self(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
    }
}

impl ComparisonBar {
    /// Moves the bar on.
    pub fn show(&self, progress: Progress) {
        if self.0.elapsed() < DELAY {
            return;
        }
        self.0.update(|state| {
            state.set_len(progress.total as u64);
            state.set_pos(progress.done as u64);
        });
        self.0.set_message(progress.stage);
    }
}
