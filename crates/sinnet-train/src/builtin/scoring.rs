//! Comparing a model's answers with those of any number of items.

use sinnet::Result;
use sinnet::ops::argmax;

use super::answers::applying;
use super::format::DataFormat;
use super::item::{Item, truths};
use super::labels::Labels;
use super::runner::{Runner, split_into_batches};
use super::table::ScaledColumn;
use crate::{ClassScores, LabelSetScores, NumberScores, ProbabilityScores, Scores};

pub(super) fn score(
    runner: &Runner<'_, impl DataFormat>,
    labels: &Labels,
    items: &[&Item],
) -> Result<Scores> {
    match runner.format.target() {
        Some(target) => score_numbers(runner, target, items),
        None if runner.is_multi_label => score_label_sets(runner, items),
        None => score_classes(runner, labels, items),
    }
}

fn score_numbers(
    runner: &Runner<'_, impl DataFormat>,
    target: &ScaledColumn,
    items: &[&Item],
) -> Result<Scores> {
    let mut pairs = Vec::new();
    for batch in split_into_batches(items) {
        for (item, output) in batch.iter().zip(runner.outputs(batch)?) {
            pairs.extend(item.target.map(|truth| (truth, target.decode(output))));
        }
    }
    let mut scores = NumberScores::new(&pairs);
    scores.unlabelled = items.len() - pairs.len();
    Ok(scores.into())
}

fn score_classes(
    runner: &Runner<'_, impl DataFormat>,
    labels: &Labels,
    items: &[&Item],
) -> Result<Scores> {
    let mut pairs = Vec::new();
    let mut probabilities = ProbabilityScores::default();
    let mut has_probabilities = true;
    for batch in split_into_batches(items) {
        let outputs = runner.outputs(batch)?;
        let truths = batch.iter().flat_map(|item| &item.labels).map(Option::as_deref);
        for (row, truth) in outputs.chunks(runner.width()).zip(truths) {
            let best = argmax(row);
            pairs.push((truth, labels.names()[best].as_str()));
            has_probabilities &= runner.are_probabilities(row);
            // The model has no probability for a label that it does not know.
            if let Some(class) = truth.and_then(|truth| labels.find(truth)) {
                probabilities.add(row[best].into(), class == best, row[class].into());
            }
        }
    }
    let scores = ClassScores::new(labels.names(), pairs).into();
    Ok(if has_probabilities { probabilities.add_to(scores) } else { scores })
}

fn score_label_sets(runner: &Runner<'_, impl DataFormat>, items: &[&Item]) -> Result<Scores> {
    let mut pairs = Vec::new();
    let mut probabilities = ProbabilityScores::default();
    for batch in split_into_batches(items) {
        let outputs = runner.outputs(batch)?;
        for (row, truth) in outputs.chunks(runner.width()).zip(truths(batch)) {
            pairs.push((truth, applying(runner.labels, row)));
            let Some(truth) = truth else { continue };
            for (label, &probability) in runner.labels.iter().zip(row) {
                let probability = f64::from(probability);
                let applies = truth.contains(label);
                let of_truth = if applies { probability } else { 1.0 - probability };
                probabilities.add(probability, applies, of_truth);
            }
        }
    }
    Ok(probabilities.add_to(LabelSetScores::new(runner.labels, pairs).into()))
}
