//! The entity recognizer, which makes one move for each token.

use std::sync::Arc;

use sinnet::{Error, Result};
use sinnet_text::{Doc, Iob, Label, TokenRange};

use super::moves::{Move, Moves};
use super::{Slots, Stepper, TransitionModel};
use crate::components::{Component, Setup};
use crate::network::Network;

const SLOTS: usize = 3;
const EXTRA_SLOTS: usize = 6;

/// What a token is to an entity.
#[derive(Clone, Copy)]
enum Action {
    Begin,
    Inside,
    Last,
    /// An entity of this one token.
    Unit,
    Outside,
}

struct EntityRecognizer {
    model: TransitionModel,
    moves: Moves<Action>,
}

/// An entity that has begun and not ended.
#[derive(Clone, Copy)]
struct Open {
    start: usize,
    label: Label,
}

pub(crate) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    let moves = Moves::from_disk(&setup.folder.join("moves"), |number, label| match number {
        0 => Ok(None),
        1 => Ok(Some(Action::Begin)),
        2 => Ok(Some(Action::Inside)),
        3 => Ok(Some(Action::Last)),
        4 => Ok(Some(Action::Unit)),
        5 if label.is_empty() => Ok(Some(Action::Outside)),
        5 => Ok(None),
        _ => Err(Error::mismatch("an action from 0 to 5", number)),
    })?;
    let model = TransitionModel::load(setup, &moves, [SLOTS, EXTRA_SLOTS])?;
    Ok(Arc::new(EntityRecognizer { model, moves }))
}

impl Component for EntityRecognizer {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        let found = self.model.read_each(docs, |doc, stepper| self.find_entities(doc, stepper))?;
        for (doc, entities) in docs.iter_mut().zip(found) {
            for entity in &entities {
                doc.set_entity(entity)?;
            }
            for index in 0..doc.len() {
                let iob = &mut doc.annotation_mut(index).ent_iob;
                if *iob == Iob::Unset {
                    *iob = Iob::Outside;
                }
            }
        }
        Ok(())
    }

    fn labels(&self) -> Vec<Label> {
        self.moves.labels()
    }

    fn network(&self) -> Option<&Network> {
        Some(&self.model.network)
    }
}

impl EntityRecognizer {
    /// The entities between those that the document has already.
    fn find_entities(&self, doc: &Doc, stepper: &mut Stepper<'_>) -> Result<Vec<TokenRange>> {
        let is_preset = |index| matches!(doc.token(index).ent_iob(), Iob::Begin | Iob::Inside);
        let mut entities = Vec::new();
        let mut open: Option<Open> = None;
        for index in (0..doc.len()).filter(|&index| !is_preset(index)) {
            let next = index + 1;
            let can_go_on = next < doc.len()
                && !is_preset(next)
                && doc.token(next).is_sent_start() != Some(true);
            let can_start = open.is_none() && !doc.token(index).is_space();
            let is_allowed = |Move { action, label }: Move<Action>| {
                let is_open = open.is_some_and(|open| open.label == label);
                match action {
                    Action::Begin => can_start && can_go_on && label.is_set(),
                    Action::Inside => is_open && can_go_on,
                    Action::Last => is_open,
                    Action::Unit => can_start && label.is_set(),
                    Action::Outside => open.is_none(),
                }
            };

            let scores = stepper.scores(&self.slots(index, open))?;
            let Some(Move { action, label }) = self.moves.best(scores, is_allowed) else {
                return Err(Error::invalid("its network gives no allowed move a score"));
            };
            match action {
                Action::Begin => open = Some(Open { start: index, label }),
                Action::Last | Action::Unit => {
                    let start = open.take().map_or(index, |open| open.start);
                    entities.push(TokenRange::new(start..next, label));
                }
                Action::Inside | Action::Outside => {}
            }
        }
        Ok(entities)
    }

    /// The token itself, and some of the open entity.
    fn slots(&self, index: usize, open: Option<Open>) -> Slots {
        let mut slots = Slots::default();
        slots[0] = Some(index);
        let Some(Open { start, .. }) = open else { return slots };
        if self.model.slot_count == SLOTS {
            slots[1] = Some(start);
            slots[2] = Some(index - 1);
            return slots;
        }
        for (slot, token) in slots[1..EXTRA_SLOTS].iter_mut().zip(start..index) {
            *slot = Some(token);
        }
        slots
    }
}
