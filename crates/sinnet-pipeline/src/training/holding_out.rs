//! Choosing the development examples where there is no file of them, and checking any that are chosen.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use sinnet_text::{Doc, Label};

use super::Example;
use super::learners::listed;

/// The labels of a document's entities, spans and categories. Each is listed once.
fn labels_of(gold: &Doc) -> Vec<Label> {
    let mut labels: Vec<Label> = gold.ents().into_iter().map(|entity| entity.label()).collect();
    labels.extend(gold.span_groups().iter().flat_map(|group| &group.spans).map(|span| span.label));
    labels.extend(gold.cats().iter().filter(|(_, value)| *value > 0.0).map(|(label, _)| *label));
    labels.sort_unstable_by_key(|label| label.as_str());
    labels.dedup();
    labels
}

/// For each of some shuffled examples, whether it is among the about `count` to hold out.
///
/// Examples with the same text stay together, every label keeps an example to be learnt from, and
/// if that allows it, some label is held out too.
pub fn choose_held_out(examples: &[&Example], count: usize) -> Vec<bool> {
    let mut groups: IndexMap<&str, Vec<usize>> = IndexMap::new();
    let mut left_to_learn: HashMap<Label, usize> = HashMap::default();
    let labels: Vec<Vec<Label>> = examples.iter().map(|example| labels_of(&example.gold)).collect();
    for (position, example) in examples.iter().enumerate() {
        groups.entry(example.gold.text()).or_default().push(position);
        for &label in &labels[position] {
            *left_to_learn.entry(label).or_default() += 1;
        }
    }

    let mut is_held_out = vec![false; examples.len()];
    let mut held_out_count = 0;
    // The first round looks for one group that has a label, and the second takes any.
    for needs_label in [true, false] {
        for group in groups.values() {
            let own_labels: Vec<Label> =
                group.iter().flat_map(|&member| &labels[member]).copied().collect();
            let takes_last = |label: &Label| {
                own_labels.iter().filter(|&own| own == label).count() == left_to_learn[label]
            };
            let is_wanted = held_out_count < count && !(needs_label && own_labels.is_empty());
            let leaves_some = held_out_count + group.len() < examples.len();
            if !is_wanted || !leaves_some || is_held_out[group[0]] {
                continue;
            }
            if own_labels.iter().collect::<HashSet<_>>().into_iter().any(takes_last) {
                continue;
            }
            for &member in group {
                is_held_out[member] = true;
            }
            for label in own_labels {
                left_to_learn.entry(label).and_modify(|left| *left -= 1);
            }
            held_out_count += group.len();
            if needs_label {
                break;
            }
        }
    }
    is_held_out
}

/// The note on the labels that only development examples have, if there are any.
pub(super) fn describe_unseen_labels(train: &[&Example], dev: &[&Example]) -> Option<String> {
    let learnt: HashSet<Label> =
        train.iter().flat_map(|example| labels_of(&example.gold)).collect();
    let mut unseen: Vec<Label> = dev.iter().flat_map(|example| labels_of(&example.gold)).collect();
    unseen.retain(|label| !learnt.contains(label));
    unseen.sort_unstable_by_key(|label| label.as_str());
    unseen.dedup();
    if unseen.is_empty() {
        return None;
    }
    let labels = listed(unseen.iter().map(Label::to_string));
    Some(format!("Only the development examples have these labels: {labels}."))
}
