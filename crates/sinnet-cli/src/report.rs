//! What the command shows to a person.

use std::io::{self, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sinnet_train::{ClassScores, DevScore, Ending, Epoch, Event, Outcome, Scores};

/// The most labels to list before training.
const MOST_LABELS: usize = 50;

/// Text from a user's file, with control characters escaped so that a terminal only shows them.
pub(crate) fn printable(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// A row for each epoch on standard output, and a bar on standard error if that is a terminal.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn new() -> Self {
        let style =
            ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len} batches, {eta} left");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
    }

    pub(crate) fn show(&self, event: Event<'_>) {
        match event {
            Event::Start {
                train,
                dev,
                labels,
                steps_taken,
                keeps_previous,
                lost_epoch,
                workers,
                ..
            } => {
                let team =
                    if workers > 1 { format!(" with {workers} workers") } else { String::new() };
                self.print(&format!("Training on {train} examples{team}, evaluating on {dev}."));
                if !labels.is_empty() {
                    // A misspelt label would become a class of its own, and here it can be seen.
                    let shown = printable(&labels[..labels.len().min(MOST_LABELS)].join(", "));
                    let more = if labels.len() > MOST_LABELS { ", ..." } else { "" };
                    self.print(&format!("{} labels: {shown}{more}", labels.len()));
                }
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
                let score = if labels.is_empty() { "dev R²" } else { "dev accuracy" };
                self.print(&format!("\nepoch        loss  {score:>12}  words/s  seconds"));
            }
            Event::Batch { epoch, done, total, .. } => {
                if done == 1 || self.0.length().is_none() {
                    self.0.set_prefix(format!("epoch {epoch}"));
                    self.0.set_length(total as u64);
                    self.0.reset();
                }
                self.0.set_position(done as u64);
            }
            Event::Epoch(Epoch {
                epoch,
                loss,
                score,
                words_per_second,
                seconds,
                saved,
                diverged,
                ..
            }) => {
                let (score, _name) = score_text(*score);
                let mark = match (saved, diverged) {
                    (true, _) => "  saved",
                    (_, true) => "  diverged",
                    _ => "",
                };
                self.print(&format!("{epoch:5}  {loss:10.6}  {score:>12}  {words_per_second:7.0}  {seconds:7.2}{mark}"));
            }
            _ => {}
        }
    }

    pub(crate) fn finish(&self, outcome: &Outcome, folder: &Path) {
        self.0.finish_and_clear();
        self.print(match outcome.ending {
            Ending::StoppedEarly => "\nStopped early, since the last epochs were no better.",
            Ending::Interrupted => {
                "\nInterrupted, with a checkpoint saved. To go on, repeat the command with --resume, \
                 and without any --overwrite."
            }
            _ => "",
        });
        if let Some(best) = &outcome.best {
            let ((score, name), folder) =
                (score_text(best.score), printable(&folder.display().to_string()));
            self.print(&format!(
                "Saved epoch {}, with {score} dev {name}, to {folder}",
                best.epoch
            ));
        }
    }

    /// A closed standard output is no reason to lose a training run, so errors are ignored.
    fn print(&self, text: &str) {
        let write = || writeln!(io::stdout(), "{text}");
        // Suspending draws the bar, which has nothing to show before the first batch.
        let _ = if self.0.length().is_some() { self.0.suspend(write) } else { write() };
    }
}

/// A score and its name.
fn score_text(score: DevScore) -> (String, &'static str) {
    match score {
        DevScore::Accuracy(accuracy) => (format!("{:.2}%", 100.0 * accuracy), "accuracy"),
        other => (format!("{:.4}", other.value()), "R²"),
    }
}

pub(crate) fn scores(scores: &Scores) -> String {
    match scores {
        Scores::Classes(scores) => label_table(scores),
        Scores::Numbers(scores) => format!(
            "R²    {} on {} rows\nRMSE  {}\nMAE   {}",
            if scores.r2.is_nan() {
                "undefined, since all targets are equal,".into()
            } else {
                format!("{:.4}", scores.r2)
            },
            scores.total,
            scores.rmse as f32,
            scores.mae as f32
        ),
        other => other.main().to_string(),
    }
}

fn label_table(scores: &ClassScores) -> String {
    let width = scores
        .labels
        .keys()
        .map(|label| printable(label).chars().count())
        .max()
        .unwrap_or(0)
        .clamp(5, 60);
    let mut lines = vec![
        format!("accuracy {:.2}% of {}\n", 100.0 * scores.accuracy, scores.total),
        format!("{:width$}  precision   recall       F1  support", "label"),
    ];
    for (label, row) in &scores.labels {
        let [precision, recall, f1] =
            [row.precision, row.recall, row.f1].map(|score| 100.0 * score);
        let is_unseen = scores.unseen_labels.binary_search(label).is_ok();
        let note = if is_unseen { "  not seen in training" } else { "" };
        let (label, support) = (printable(label), row.support);
        lines.push(format!(
            "{label:width$}  {precision:8.2}%  {recall:6.2}%  {f1:6.2}%  {support:7}{note}"
        ));
    }
    if scores.unlabelled > 0 {
        lines.push(format!("\n{} words have no label and were not scored.", scores.unlabelled));
    }
    lines.join("\n")
}
