//! The list of a component's moves, in the order of its network's classes.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::Deserialize;
use sinnet::{Error, Result};
use sinnet_text::Label;
use sinnet_text::files::File;

use super::Action;
use crate::components::sorted_labels;

/// An action, such as starting an entity, together with a label.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Move<A> {
    pub(crate) action: A,
    pub(crate) label: Label,
}

pub(crate) struct Moves<A>(Vec<Move<A>>);

/// How often training saw each label of each action. A label that was added later counts below zero.
pub(crate) type Frequencies = BTreeMap<u8, BTreeMap<String, i64>>;

/// Reads the file `moves`.
pub(crate) fn read(file: &File<'_>) -> Result<Frequencies> {
    #[derive(Deserialize)]
    struct Saved {
        /// JSON.
        moves: String,
    }
    let saved: Saved = file.msgpack()?;
    serde_json::from_str(&saved.moves).map_err(|error| file.locate(Error::invalid(error)))
}

impl<A: Action> Moves<A> {
    pub(crate) fn new(frequencies: &Frequencies) -> Result<Self> {
        let mut moves = Vec::new();
        for (number, label) in in_class_order(frequencies) {
            if let Some(action) = A::from_number(number, label)? {
                moves.push(Move { action, label: Label::new(label) });
            }
        }
        Ok(Self(moves))
    }

    /// The allowed move with the highest score, and the first of several such.
    #[inline]
    pub(crate) fn best(
        &self,
        scores: &[f32],
        is_allowed: impl Fn(Move<A>) -> bool,
    ) -> Result<Move<A>> {
        let mut best = None;
        let mut best_score = f32::NEG_INFINITY;
        for (&candidate, &score) in self.0.iter().zip(scores) {
            // Few scores beat the best so far, so that is asked first.
            if score > best_score && is_allowed(candidate) {
                best = Some(candidate);
                best_score = score;
            }
        }
        best.ok_or_else(|| Error::invalid("its network gives no allowed move a finite score, as after training that has diverged"))
    }

    pub(crate) fn as_slice(&self) -> &[Move<A>] {
        &self.0
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The distinct labels, in alphabetical order.
    pub(crate) fn labels(&self) -> Vec<Label> {
        sorted_labels(self.0.iter().map(|each| each.label))
    }
}

/// The classes go by action, and then from the most frequent label down. The labels that were added
/// later follow all those, each with all its actions.
fn in_class_order(frequencies: &Frequencies) -> Vec<(u8, &str)> {
    let mut classes = Vec::new();
    let mut added: Vec<(i64, &str)> = Vec::new();
    for (&action, labels) in frequencies {
        let mut ranked: Vec<(i64, &str)> =
            labels.iter().map(|(label, &frequency)| (frequency, label.as_str())).collect();
        ranked.sort_unstable();
        for (frequency, label) in ranked.into_iter().rev() {
            if frequency < 0 {
                added.push((frequency, label));
            } else {
                classes.push((action, label));
            }
        }
    }

    added.sort_unstable();
    let mut seen = HashSet::default();
    for (_, label) in added.into_iter().rev().filter(|&(_, label)| seen.insert(label)) {
        for (&action, labels) in frequencies {
            if labels.get(label).is_some_and(|&frequency| frequency < 0) {
                classes.push((action, label));
            }
        }
    }
    classes
}

#[test]
fn labels_that_were_added_later_come_last() {
    let text =
        r#"{"1": {"A": 5, "B": 9, "X": -1, "Y": -2}, "2": {"A": 5, "B": 5, "X": -1, "Y": -2}}"#;
    let frequencies = serde_json::from_str(text).unwrap();
    let expected = [(1, "B"), (1, "A"), (2, "B"), (2, "A"), (1, "X"), (2, "X"), (1, "Y"), (2, "Y")];
    assert_eq!(in_class_order(&frequencies), expected);
}
