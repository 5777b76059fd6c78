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
const MIN_BEST_BY_WIDTH: usize = 8;

/// A printed row for each epoch, and a bar on standard error if that is a terminal.
pub struct Progress {
    print_line: Box<dyn Fn(&str)>,
    /// The end of the sentence "To go on, ...", for a run that was interrupted.
    how_to_resume: &'static str,
    bar: ProgressBar,
    /// The run's first event sets it.
    main_score: Metric,
    /// The score that compares epochs, if it is not the main one.
    best_by: Option<String>,
    is_refitting: bool,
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
        let template = "{prefix} {wide_bar} {pos}/{len} batches, {eta} left";
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self {
            print_line: Box::new(print_line),
            how_to_resume,
            bar,
            main_score: Metric::new("score"),
            best_by: None,
            is_refitting: false,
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
                best_by,
                steps_taken,
                keeps_previous,
                lost_epoch,
                workers,
                ..
            } => {
                self.main_score = main_score.clone();
                self.best_by = best_by.filter(|&name| name != main_score.name()).map(String::from);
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
                self.print(&format!(
                    "\nEpoch {epochs} was the best. Training as long again, on all {train} examples."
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
            self.print(&format!("Resuming after {steps_taken} batches."));
        }
        if keeps_previous {
            self.print("The folder's last run will be kept in its subfolder `previous`.");
        }
        if let Some(epoch) = lost_epoch {
            self.print(&format!(
                "The model of epoch {epoch} is missing or damaged. Only a later epoch can take its place."
            ));
        }
    }

    fn score_heading(&self) -> String {
        format!("dev {}", printable(self.main_score.title()))
    }

    fn score_width(&self) -> usize {
        self.score_heading().chars().count().max(MIN_SCORE_WIDTH)
    }

    /// The cell for the score that compares epochs, if that has a column of its own.
    fn best_by_cell(&self, text: &str) -> String {
        let Some(name) = &self.best_by else { return String::new() };
        let width = name.chars().count().max(MIN_BEST_BY_WIDTH);
        format!("  {text:>width$}")
    }

    fn show_headings(&self) {
        let score = self.score_heading();
        let width = self.score_width();
        let best_by = self.best_by_cell(&printable(self.best_by.as_deref().unwrap_or_default()));
        self.print(&format!("\nepoch        loss  {score:>width$}{best_by}   words/s  seconds"));
    }

    fn show_batch(&self, epoch: usize, done: usize, total: usize) {
        // A resumed run may begin in the middle of an epoch.
        let is_new_epoch = done == 1 || !self.has_bar_started();
        if is_new_epoch {
            self.bar.set_prefix(format!("epoch {epoch}"));
            self.bar.set_length(total as u64);
            self.bar.reset();
        }
        self.bar.set_position(done as u64);
    }

    fn show_epoch(&self, result: &Epoch) {
        let Epoch { epoch, loss, words_per_second, seconds, .. } = result;
        let score = self.format_score(result).unwrap_or_default();
        let width = self.score_width();
        let best_by = self.best_by.as_ref().and_then(|name| result.other_scores.get(name));
        let best_by =
            self.best_by_cell(&best_by.map_or(String::new(), |value| format!("{value:.4}")));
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
            "{epoch:5}  {loss:10.6}  {score:>width$}{best_by}  {words_per_second:8.0}  {seconds:7.2}{mark}"
        ));
    }

    /// Says how the run ended, and what `folder` holds.
    pub fn finish(&self, outcome: &Outcome, folder: &Path) {
        self.bar.finish_and_clear();
        self.print(&match outcome.ending {
            Ending::StoppedEarly if !self.is_refitting => {
                "\nStopped early, since the last epochs were no better.".into()
            }
            Ending::Interrupted => {
                format!("\nInterrupted, with a checkpoint saved. To go on, {}.", self.how_to_resume)
            }
            _ => String::new(),
        });
        let Some(best) = &outcome.best else { return };
        let folder = printable(&folder.display().to_string());
        let epoch = best.epoch;
        let heading = self.score_heading();
        self.print(&match self.format_score(best) {
            Some(score) if best.chosen => format!(
                "Saved the model of all examples to {folder}. Before that, epoch {epoch} had {score} {heading}."
            ),
            Some(score) => format!("Saved epoch {epoch}, with {score} {heading}, to {folder}"),
            None => format!("Saved epoch {epoch} to {folder}"),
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
