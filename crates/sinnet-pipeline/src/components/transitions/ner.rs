//! The entity recognizer.

use std::sync::Arc;

use sinnet::Result;
use sinnet_text::{Doc, Iob, Label};

use super::TransitionModel;
use super::biluo::{Action, State};
use crate::components::{Component, Setup};
use crate::network::Network;

struct EntityRecognizer {
    model: TransitionModel<Action>,
}

pub(crate) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    Ok(Arc::new(EntityRecognizer { model: TransitionModel::load(setup)? }))
}

impl Component for EntityRecognizer {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        let states = self.model.read_each(docs, State::new)?;
        let found: Vec<_> = states.into_iter().map(|state| state.entities).collect();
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
        self.model.moves.labels()
    }

    fn network(&self) -> Option<&Network> {
        Some(&self.model.network)
    }
}
