//! Whether training data can be learnt, and development data can score it.

use std::path::Path;

use sinnet::{Error, Result};

use super::item::Item;
use super::labels::{Labels, check_any_known, check_same_spelling};
use crate::TrainingData;

/// The file that the development examples came from.
fn dev_source<'a>(data: &TrainingData<'a>) -> &'a Path {
    data.dev_path.unwrap_or(data.train_path)
}

/// A development file always has labels, but the held-out sentences of a partly tagged file may not.
pub(super) fn check_held_out_has_labels(dev: &[&Item], data: &TrainingData<'_>) -> Result<()> {
    if dev.is_empty() || dev.iter().any(|item| item.has_answer()) {
        return Ok(());
    }
    let error = Error::invalid(format!(
        "holding out {} examples leaves one side without labels: change it, or set paths.dev",
        dev.len()
    ));
    Err(data.config.locate("training.dev_fraction", error))
}

/// Fails if the labels cannot be learnt, or cannot be scored on `dev`.
pub(super) fn check_labels(
    labels: &Labels,
    is_multi_label: bool,
    train: &[&Item],
    dev: &[&Item],
    data: &TrainingData<'_>,
) -> Result<()> {
    let names = labels.names();
    // One label that some rows have and others lack is enough to learn.
    let min_count = if is_multi_label { 1 } else { 2 };
    if names.len() < min_count {
        let error = Error::mismatch("two or more different labels to learn", format!("{names:?}"));
        return Err(error.at(data.train_path.display()));
    }
    let in_dev_file = |error: Error| error.at(dev_source(data).display());
    let dev_labels = Labels::default().extended_by(dev)?;
    check_any_known(labels, &dev_labels).map_err(in_dev_file)?;
    // Within one file, a random split may well separate two rare labels that look alike.
    if data.dev_path.is_some() {
        check_same_spelling(labels, &dev_labels, "development").map_err(in_dev_file)?;
    } else if !dev.is_empty() && labels.counts(train)?.iter().all(|&count| count == 1) {
        return Err(in_dev_file(Error::invalid(
            "no label occurs twice, so no held-out example could be right: check the label's column, or set training.dev_fraction to 0",
        )));
    }
    Ok(())
}

/// Fails if an example has several labels or none, for a model that gives one.
pub(super) fn check_one_label_each(items: &[Item]) -> Result<()> {
    for (number, item) in (1..).zip(items) {
        if let Some(labels) = &item.label_set {
            let error = Error::mismatch("one label, as the model gives", format!("{labels:?}"));
            return Err(error.at(format!("example {number}")));
        }
    }
    Ok(())
}

/// Fails if a regression has nothing to learn, or R² nothing to divide by.
pub(super) fn check_targets(train: &[&Item], dev: &[&Item], data: &TrainingData<'_>) -> Result<()> {
    check_targets_vary(train, "training", data.train_path)?;
    check_targets_vary(dev, "development", dev_source(data))
}

/// `kind` says which rows these are, and `path` is their file.
fn check_targets_vary(items: &[&Item], kind: &str, path: &Path) -> Result<()> {
    let mut targets = items.iter().filter_map(|item| item.target);
    let Some(first) = targets.next() else { return Ok(()) };
    if targets.all(|target| target == first) {
        let message = format!("all {kind} rows have the same target, so R² cannot score them");
        return Err(Error::invalid(message).at(path.display()));
    }
    Ok(())
}
