//! The dependency parser, which also finds the sentences.

use std::sync::Arc;

use sinnet::{Error, Result};
use sinnet_text::{Doc, Label};

use super::TransitionModel;
use super::arc_eager::{Action, State};
use super::nonprojective::LiftedLabels;
use crate::components::{Component, Setup, sorted_labels};
use crate::network::Network;

struct Parser {
    model: TransitionModel<Action>,
    lifted: LiftedLabels,
    root: Label,
}

pub(crate) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    if setup.settings["learn_tokens"] == true {
        return Err(Error::invalid("Sinnet lacks learn_tokens, by which a parser merges tokens"));
    }
    let model = TransitionModel::load(setup)?;
    let lifted = LiftedLabels::among(&model.moves.labels());
    Ok(Arc::new(Parser { model, lifted, root: Label::new("ROOT") }))
}

impl Component for Parser {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        let states = self.model.read_each(docs, State::new)?;
        for (doc, state) in docs.iter_mut().zip(states) {
            self.write_tree(doc, state)?;
        }
        Ok(())
    }

    fn labels(&self) -> Vec<Label> {
        let labels = self.model.moves.labels();
        sorted_labels(labels.into_iter().map(|label| self.lifted.own_label(label)))
    }

    fn network(&self) -> Option<&Network> {
        Some(&self.model.network)
    }
}

impl Parser {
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
