//! The dependency parser, which also finds the sentences.

use std::sync::Arc;

use sinnet::{Error, Result};
use sinnet_text::{Doc, Label};

use super::arc_eager::{ACTIONS, Action, EXTRA_SLOTS, SLOTS, State};
use super::moves::{Move, Moves};
use super::nonprojective::LiftedLabels;
use super::{Stepper, TransitionModel};
use crate::components::{Component, Setup, sorted_labels};
use crate::network::Network;

struct Parser {
    model: TransitionModel,
    moves: Moves<Action>,
    lifted: LiftedLabels,
    root: Label,
    /// The relation between the parts of one word, which must be next to each other.
    subtoken: Label,
}

pub(crate) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    if setup.settings["learn_tokens"] == true {
        return Err(Error::invalid("Sinnet lacks learn_tokens, by which a parser merges tokens"));
    }
    let moves = Moves::from_disk(&setup.folder.join("moves"), |number, _| {
        let action = ACTIONS.get(usize::from(number)).copied();
        action.map(Some).ok_or_else(|| Error::mismatch("an action from 0 to 4", number))
    })?;
    Ok(Arc::new(Parser {
        model: TransitionModel::load(setup, &moves, [SLOTS, EXTRA_SLOTS])?,
        lifted: LiftedLabels::among(&moves.labels()),
        moves,
        root: Label::new("ROOT"),
        subtoken: Label::new("subtok"),
    }))
}

impl Component for Parser {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        let states = self.model.read_each(docs, |doc, stepper| self.parse(doc, stepper))?;
        for (doc, state) in docs.iter_mut().zip(states) {
            self.write_tree(doc, state)?;
        }
        Ok(())
    }

    fn labels(&self) -> Vec<Label> {
        sorted_labels(self.moves.labels().into_iter().map(|label| self.lifted.own_label(label)))
    }

    fn network(&self) -> Option<&Network> {
        Some(&self.model.network)
    }
}

impl Parser {
    fn parse(&self, doc: &Doc, stepper: &mut Stepper<'_>) -> Result<State> {
        let mut state = State::new(doc);
        while !state.is_final() {
            let allowed = state.allowed_actions();
            let is_allowed = |Move { action, label }: Move<Action>| {
                let joins_parts =
                    label == self.subtoken && matches!(action, Action::Left | Action::Right);
                allowed[action as usize] && (!joins_parts || state.are_top_and_front_adjacent())
            };
            let scores = stepper.scores(&state.slots(self.model.slot_count))?;
            let Some(best) = self.moves.best(scores, is_allowed) else {
                return Err(Error::invalid("its network gives no allowed move a score"));
            };
            state.apply(best);
        }
        Ok(state)
    }

    fn write_tree(&self, doc: &mut Doc, state: State) -> Result<()> {
        let mut heads = Vec::with_capacity(doc.len());
        for (index, word) in state.words.into_iter().enumerate() {
            match word.head {
                Some(head) => {
                    heads.push(head as usize);
                    doc.annotation_mut(index).dep = word.label;
                }
                // As in spaCy, a token keeps any head that an earlier parser gave it.
                None => heads.push(doc.token(index).head().i()),
            }
            if heads[index] == index {
                doc.annotation_mut(index).dep = self.root;
            }
        }
        doc.set_heads(&heads)?;
        self.lifted.lower_arcs(doc, heads)
    }
}
