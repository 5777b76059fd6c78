//! How the dependency parser learns.

use serde::Deserialize;
use sinnet::{Error, Result, Tensor};
use sinnet_text::{Attribute, Label};

use super::arc_oracle::{ArcOracle, FALLBACK_RELATION};
use super::inventory::Inventory;
use super::projective::projective_arcs;
use super::walk::{Reading, gradient};
use crate::components::transitions::arc_eager::{Action, State};
use crate::components::transitions::moves::Frequencies;
use crate::training::Example;
use crate::training::learners::labels::{Counts, listed};
use crate::training::learners::{Learner, Lesson, Start};

struct Parser {
    inventory: Inventory<Action>,
    /// How often a relation must occur in one direction to get a move of its own.
    min_count: i64,
}

pub(in crate::training::learners) fn new(start: &Start<'_>) -> Result<Box<dyn Learner>> {
    #[derive(Deserialize)]
    struct Settings {
        min_action_freq: i64,
        learn_tokens: bool,
    }
    let Settings { min_action_freq, learn_tokens } = start.settings()?;
    if learn_tokens {
        return Err(Error::invalid("Sinnet lacks learn_tokens, by which a parser merges tokens"));
    }
    Ok(Box::new(Parser { inventory: Inventory::new(start)?, min_count: min_action_freq }))
}

/// How often the gold trees need each move.
pub(super) fn count_moves(examples: &[&Example]) -> Result<Frequencies> {
    let mut frequencies = Frequencies::new();
    let mut count = |action: Action, label: &str| {
        *frequencies.entry(action as u8).or_default().entry(label.into()).or_default() += 1;
    };
    for example in examples {
        let arcs = projective_arcs(&example.gold).map_err(|error| example.locate(error))?;
        for (child, arc) in arcs.into_iter().enumerate() {
            let is_root_label = arc.label.as_str().eq_ignore_ascii_case("ROOT");
            let label = if is_root_label { "ROOT" } else { arc.label.as_str() };
            if arc.head == child {
                count(Action::Break, label);
            } else if label.is_empty() {
                // A move without a label would never be wrong, and would take the place of all others.
                continue;
            } else if arc.head < child {
                count(Action::Right, label);
                count(Action::Reduce, "");
            } else {
                count(Action::Left, label);
                count(Action::Shift, "");
            }
        }
    }
    Ok(frequencies)
}

/// Drops the rare arcs, and adds the moves that every parser needs. Returns how many arcs that was.
pub(super) fn keep_frequent(frequencies: &mut Frequencies, min_count: i64) -> i64 {
    let mut rare_count = 0;
    for action in [Action::Left, Action::Right] {
        let labels = frequencies.entry(action as u8).or_default();
        rare_count += labels.values().filter(|&&count| count < min_count).sum::<i64>();
        labels.retain(|_, count| *count >= min_count);
        labels.entry(FALLBACK_RELATION.into()).or_default();
    }
    frequencies.entry(Action::Break as u8).or_default().retain(|_, count| *count >= min_count);
    for (action, label) in [(Action::Shift, ""), (Action::Reduce, ""), (Action::Break, "ROOT")] {
        frequencies.entry(action as u8).or_default().entry(label.into()).or_default();
    }
    rare_count
}

impl Learner for Parser {
    fn add_labels(&mut self, examples: &[&Example]) -> Result<Vec<String>> {
        let mut counts = Counts::default();
        for token in examples.iter().flat_map(|example| example.gold.tokens()) {
            if token.dep().is_set() {
                counts.add(token.dep(), 1);
            }
        }
        let old: Vec<Label> = self.inventory.labels();
        if old.is_empty() {
            counts.expect_some("heads and relations")?;
        }
        let mut frequencies = count_moves(examples)?;
        // All breaks do the same, whatever their labels, so a parser that has one needs no more.
        if !old.is_empty() {
            frequencies.remove(&(Action::Break as u8));
        }
        // A move that it has already is worth learning, however rare.
        for known in self.inventory.moves.as_slice() {
            if let Some(labels) = frequencies.get_mut(&(known.action as u8)) {
                labels.remove(known.label.as_str());
            }
        }
        let rare_count = keep_frequent(&mut frequencies, self.min_count);
        self.inventory.add(frequencies)?;

        let mut notes = vec![counts.describe()];
        let mut new = self.inventory.labels();
        new.retain(|label| !old.contains(label));
        if !old.is_empty() && !new.is_empty() {
            notes.push(format!("new to it: {}.", listed(new.iter().map(Label::to_string))));
        }
        if rare_count > 0 {
            notes.push(format!(
                "{rare_count} arcs are of a kind that is rarer than min_action_freq = {}, and are learnt as {FALLBACK_RELATION:?}.",
                self.min_count
            ));
        }
        Ok(notes)
    }

    fn class_count(&self) -> usize {
        self.inventory.moves.len()
    }

    fn gradient(&self, lesson: &Lesson<'_>) -> Result<(f64, Tensor)> {
        let mut readings = Vec::new();
        for (example, doc) in lesson.examples.iter().zip(lesson.docs) {
            let has_gold = example.gold.has_annotation(Attribute::Dep);
            let mut oracle = None;
            if has_gold {
                oracle = Some(ArcOracle::new(example, doc, &self.inventory.moves)?);
            }
            readings.push(Reading {
                start: State::new(doc),
                oracle,
                has_gold,
                has_gaps: !has_gold,
            });
        }
        gradient(lesson, &self.inventory, readings)
    }

    fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        self.inventory.files()
    }

    fn strings(&self) -> Vec<String> {
        self.inventory.strings()
    }
}
