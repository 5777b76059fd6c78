//! What `sinnet train` shows while it runs.

use std::io::{self, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
pub(crate) use sinnet_train::printable;
use sinnet_train::{Ending, Epoch, Event, Metric, Outcome};

/// The most labels to list before training.
const MAX_LISTED_LABELS: usize = 50;
/// The width of the score's column, unless its heading is longer.
const MIN_SCORE_WIDTH: usize = 12;
const MIN_OTHER_SCORE_WIDTH: usize = 8;

/// A printed row for each epoch, and a bar on standard error if that is a terminal.
pub struct Progress {
    print_line: Box<dyn Fn(&str)>,
    /// The end of the sentence "To go on, ...", for a run that was interrupted.
    how_to_resume: &'static str,
    bar: ProgressBar,
    /// The run's first event sets it.
    main_score: Metric,
    /// The scores that have a column beside the main one.
    other_scores: Vec<Metric>,
    /// What the run counts: `epoch` or `step`.
    unit: &'static str,
    is_refitting: bool,
    /// In a run that counts steps, how many it has taken.
    steps_taken: u64,
}

impl Progress {
    /// The command's, which prints to standard output.
    pub(crate) fn new() -> Self {
        // A closed standard output is no reason to lose a training run, so errors are ignored.
        let print_line = |text: &str| {
            let _ = writeln!(io::stdout(), "{text}");
        };
        Self::printing_with(
            print_line,
            "repeat the command with --resume, and without any --overwrite",
        )
    }

    /// One that gives each line to `print_line`. `how_to_resume` ends the sentence "To go on, ...".
    pub fn printing_with(print_line: impl Fn(&str) + 'static, how_to_resume: &'static str) -> Self {
        let style = bar_style("{prefix} {wide_bar} {pos}/{len} batches, {eta} left");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self {
            print_line: Box::new(print_line),
            how_to_resume,
            bar,
            main_score: Metric::new("score"),
            other_scores: Vec::new(),
            unit: "epoch",
            is_refitting: false,
            steps_taken: 0,
        }
    }

    /// Shows one event of the run.
    pub fn show(&mut self, event: Event<'_>) {
        match event {
            Event::Start {
                train,
                dev,
                labels,
                notes,
                main_score,
                shown_scores,
                counts_steps,
                best_by,
                steps_taken,
                keeps_previous,
                lost_epoch,
                workers,
                ..
            } => {
                self.main_score = main_score.clone();
                self.other_scores = shown_scores.to_vec();
                self.other_scores
                    .extend(best_by.filter(|&name| name != main_score.name()).map(Metric::new));
                if counts_steps {
                    self.unit = "step";
                    self.steps_taken = steps_taken;
                    self.bar.set_style(bar_style("{prefix} {wide_bar} {eta} to the next scores"));
                }
                self.show_sizes(train, dev, workers);
                self.show_labels(labels);
                for note in notes {
                    self.print(&printable(note));
                }
                self.show_folder_notes(steps_taken, keeps_previous, lost_epoch);
                self.show_headings();
            }
            Event::Batch { epoch, done, total, .. } => self.show_batch(epoch, done, total),
            Event::Epoch(epoch) => self.show_epoch(epoch),
            Event::Refit { train, epochs, .. } => {
                self.is_refitting = true;
                let unit = if self.unit == "step" { "Step" } else { "Epoch" };
                self.print(&format!(
                    "\n{unit} {epochs} was the best. Training as long again, on all {train} examples."
                ));
            }
            _ => {}
        }
    }

    fn show_sizes(&self, train: usize, dev: usize, workers: usize) {
        let team = if workers > 1 { format!(" with {workers} workers") } else { String::new() };
        let dev = if dev > 0 { dev.to_string() } else { "none".into() };
        self.print(&format!("Training on {train} examples{team}, evaluating on {dev}."));
    }

    /// A misspelt label would become a class of its own, and here it can be seen.
    fn show_labels(&self, labels: &[String]) {
        if labels.is_empty() {
            return;
        }
        let listed = &labels[..labels.len().min(MAX_LISTED_LABELS)];
        let more = if listed.len() < labels.len() { ", ..." } else { "" };
        self.print(&format!("{} labels: {}{more}", labels.len(), printable(&listed.join(", "))));
    }

    /// Says what becomes of the run that the output folder holds.
    fn show_folder_notes(&self, steps_taken: u64, keeps_previous: bool, lost_epoch: Option<usize>) {
        if steps_taken > 0 {
            let unit = if self.unit == "step" { "steps" } else { "batches" };
            self.print(&format!("Resuming after {steps_taken} {unit}."));
        }
        if keeps_previous {
            self.print("The folder's last run will be kept in its subfolder `previous`.");
        }
        if let Some(epoch) = lost_epoch {
            let unit = self.unit;
            self.print(&format!(
                "The model of {unit} {epoch} is missing or damaged. Only a later {unit} can take its place."
            ));
        }
    }

    fn score_heading(&self) -> String {
        format!("dev {}", printable(self.main_score.title()))
    }

    fn score_width(&self) -> usize {
        self.score_heading().chars().count().max(MIN_SCORE_WIDTH)
    }

    /// A cell for each of the other scores.
    fn other_cells(&self, text_for: impl Fn(&Metric) -> String) -> String {
        let mut cells = String::new();
        for metric in &self.other_scores {
            let width = metric.title().chars().count().max(MIN_OTHER_SCORE_WIDTH);
            cells += &format!("  {:>width$}", text_for(metric));
        }
        cells
    }

    fn show_headings(&self) {
        let score = self.score_heading();
        let width = self.score_width();
        let others = self.other_cells(|metric| printable(metric.title()));
        self.print(&format!(
            "\n{:>5}        loss  {score:>width$}{others}   words/s  seconds",
            self.unit
        ));
    }

    fn show_batch(&mut self, epoch: usize, done: usize, total: usize) {
        // A resumed run may begin in the middle of an epoch.
        let is_new_epoch = done == 1 || !self.has_bar_started();
        if is_new_epoch {
            self.bar.set_length(total as u64);
            self.bar.reset();
        }
        if self.unit == "step" {
            // A refit counts from 1 again.
            self.steps_taken = if epoch == 1 { done as u64 } else { self.steps_taken + 1 };
            self.bar.set_prefix(format!("step {}", self.steps_taken));
        } else if is_new_epoch {
            self.bar.set_prefix(format!("epoch {epoch}"));
        }
        self.bar.set_position(done as u64);
    }

    fn show_epoch(&self, result: &Epoch) {
        let Epoch { loss, words_per_second, seconds, .. } = result;
        let epoch = result.position();
        let score = self.format_score(result).unwrap_or_default();
        let width = self.score_width();
        let others = self.other_cells(|metric| {
            result
                .other_scores
                .get(metric.name())
                .map_or(String::new(), |&value| metric.format(value))
        });
        let mark = if result.saved {
            "  saved"
        } else if result.chosen {
            "  best"
        } else if result.diverged {
            "  diverged"
        } else {
            ""
        };
        self.print(&format!(
            "{epoch:5}  {loss:10.6}  {score:>width$}{others}  {words_per_second:8.0}  {seconds:7.2}{mark}"
        ));
    }

    /// Says how the run ended, and what `folder` holds.
    pub fn finish(&self, outcome: &Outcome, folder: &Path) {
        self.bar.finish_and_clear();
        self.print(&match outcome.ending {
            Ending::StoppedEarly if !self.is_refitting => {
                format!("\nStopped early, since the last {}s were no better.", self.unit)
            }
            Ending::Interrupted => {
                format!("\nInterrupted, with a checkpoint saved. To go on, {}.", self.how_to_resume)
            }
            _ => String::new(),
        });
        let Some(best) = &outcome.best else { return };
        let folder = printable(&folder.display().to_string());
        let epoch = best.name();
        let heading = self.score_heading();
        self.print(&match self.format_score(best) {
            Some(score) if best.chosen => format!(
                "Saved the model of all examples to {folder}. Before that, {epoch} had {score} {heading}."
            ),
            Some(score) => format!("Saved {epoch}, with {score} {heading}, to {folder}"),
            None => format!("Saved {epoch} to {folder}"),
        });
    }

    fn format_score(&self, epoch: &Epoch) -> Option<String> {
        epoch.score.as_ref().map(|score| self.main_score.format(score.value()))
    }

    fn has_bar_started(&self) -> bool {
        self.bar.length().is_some()
    }

    fn print(&self, text: &str) {
        let write = || (self.print_line)(text);
        // Suspending draws the bar, which has nothing to show before the first batch.
        if self.has_bar_started() { self.bar.suspend(write) } else { write() }
    }
}

pub(crate) fn bar_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}
