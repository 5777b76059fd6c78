//! The moves that a component has, as they grow with new labels, and its files.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use sinnet::{Error, Result};
use sinnet_text::Label;

use crate::components::transitions::Action;
use crate::components::transitions::moves::{self, Frequencies, Moves};
use crate::training::learners::labels::to_strings;
use crate::training::learners::{Start, json_file};

pub(super) struct Inventory<A> {
    pub(super) moves: Moves<A>,
    frequencies: Frequencies,
    /// About how many moves the network may make before it is put back on the gold path. 0 is for any number.
    pub(super) cut_size: usize,
    cfg: Json,
}

impl<A: Action> Inventory<A> {
    pub(super) fn new(start: &Start<'_>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Settings {
            update_with_oracle_cut_size: u32,
        }
        let Settings { update_with_oracle_cut_size } = start.settings()?;
        if !start.settings["moves"].is_null() {
            return Err(Error::invalid("Sinnet lacks other systems of `moves`"));
        }
        let frequencies = match start.saved_file("moves") {
            Some(file) => moves::read(&file)?,
            None => start.given_labels()?.unwrap_or_default(),
        };
        Ok(Self {
            moves: Moves::new(&frequencies)?,
            frequencies,
            cut_size: update_with_oracle_cut_size as usize,
            cfg: start.cfg(&[
                "update_with_oracle_cut_size",
                "min_action_freq",
                "learn_tokens",
                "incorrect_spans_key",
            ]),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.moves.len() == 0
    }

    /// Adds the moves in `found` that it lacks. If it had any, the new ones come after those.
    pub(super) fn add(&mut self, found: Frequencies) -> Result<()> {
        if self.is_empty() {
            self.frequencies = found;
        } else {
            self.append(found);
        }
        let moves = Moves::new(&self.frequencies)?;
        if !moves.as_slice().starts_with(self.moves.as_slice()) {
            return Err(Error::invalid(
                "its saved moves have an order that leaves no place for the new ones",
            ));
        }
        self.moves = moves;
        Ok(())
    }

    /// Frequencies below zero mark the labels that were added, and give their order.
    fn append(&mut self, found: Frequencies) {
        let saved = self.frequencies.values().flat_map(|labels| labels.values());
        let lowest = saved.copied().min().unwrap_or(0).min(0);
        let mut new_labels: Vec<String> = Vec::new();
        for (action, labels) in found {
            let known = self.frequencies.entry(action).or_default();
            for label in labels.into_keys() {
                if known.contains_key(&label) {
                    continue;
                }
                let rank =
                    new_labels.iter().position(|new| *new == label).unwrap_or(new_labels.len());
                if rank == new_labels.len() {
                    new_labels.push(label.clone());
                }
                known.insert(label, lowest - 1 - rank as i64);
            }
        }
    }

    pub(super) fn labels(&self) -> Vec<Label> {
        self.moves.labels()
    }

    pub(super) fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        let listed = serde_json::to_string(&self.frequencies).map_err(Error::invalid)?;
        let moves = json!({"moves": listed, "cfg": {"neg_key": self.cfg["incorrect_spans_key"]}});
        let moves = rmp_serde::to_vec_named(&moves).map_err(Error::invalid)?;
        Ok(vec![("cfg", json_file(&self.cfg)), ("moves", moves)])
    }

    /// The labels, and the halves of those of lifted arcs.
    pub(super) fn strings(&self) -> Vec<String> {
        let mut strings = to_strings(&self.labels());
        for label in self.labels() {
            strings.extend(label.as_str().split("||").map(String::from));
        }
        strings
    }
}
