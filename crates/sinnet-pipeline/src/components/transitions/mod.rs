//! The parser and the entity recognizer. Both read a text by a series of *moves*, and at each step
//! take the best move that is allowed.
//!
//! A network scores the moves from a few *slots*: tokens that have some role in the current state.

mod arc_eager;
mod moves;
mod ner;
mod nonprojective;
mod parser;

use moves::Moves;
pub(super) use ner::load as load_ner;
pub(super) use parser::load as load_parser;
use sinnet::ops::fused::SlotScorer;
use sinnet::{Error, Result};
use sinnet_text::Doc;

use super::Setup;
use crate::network::{Network, Pages, Unit};

/// The most slots that a network has.
const MAX_SLOTS: usize = 13;

/// The token in each slot, if there is one.
type Slots = [Option<usize>; MAX_SLOTS];

/// What scores the moves.
struct TransitionModel {
    /// It gives each token's products for all slots.
    network: Network,
    scorer: SlotScorer,
    slot_count: usize,
    /// The products for slots that have no token.
    absent: Vec<f32>,
}

impl TransitionModel {
    /// The model must have a class for each of `moves`, and one of these numbers of slots.
    fn load<A>(setup: &Setup<'_>, moves: &Moves<A>, slot_counts: [usize; 2]) -> Result<Self> {
        if setup.settings["beam_width"].as_u64().is_some_and(|width| width != 1) {
            return Err(Error::invalid("Sinnet lacks beam search"));
        }
        let model = setup.model()?;
        let lower = model.get_ref("lower")?;
        let slot_count = lower.get_dim("nF")?;
        if !slot_counts.contains(&slot_count) {
            return Err(Error::invalid("its state_type is that of another kind of component"));
        }

        let bias = lower.get_param("b")?;
        let scorer = if model.get_attr("has_upper")? {
            let upper = model.get_ref("upper")?;
            SlotScorer::new(&bias, Some((&upper.get_param("W")?, &upper.get_param("b")?)))?
        } else {
            SlotScorer::new(&bias, None)?
        };
        if scorer.classes() != moves.len() {
            return Err(Error::mismatch(
                format!("a network for {} moves", moves.len()),
                scorer.classes(),
            ));
        }
        let absent = lower.get_param("pad")?.to_vec()?;
        let network = setup.network(model, Unit::Token, slot_count * scorer.slot_width())?;
        Ok(Self { network, scorer, slot_count, absent })
    }

    /// Calls `read` for each document, with what scores that document's states.
    fn read_each<R>(
        &self,
        docs: &[Doc],
        read: impl Fn(&Doc, &mut Stepper<'_>) -> Result<R>,
    ) -> Result<Vec<R>> {
        let pages = Pages::new(&self.network, docs);
        let mut stepper = Stepper { model: self, pages, workspace: Vec::new() };
        let mut results = Vec::with_capacity(docs.len());
        for (position, doc) in docs.iter().enumerate() {
            stepper.pages.start_doc(position);
            results.push(read(doc, &mut stepper)?);
        }
        Ok(results)
    }
}

/// Scores the states of one document.
struct Stepper<'a> {
    model: &'a TransitionModel,
    pages: Pages<'a>,
    workspace: Vec<f32>,
}

impl Stepper<'_> {
    /// The score of each move.
    fn scores(&mut self, slots: &Slots) -> Result<&[f32]> {
        let slots = &slots[..self.model.slot_count];
        for &token in slots.iter().flatten() {
            self.pages.load(token)?;
        }
        let width = self.model.scorer.slot_width();
        let mut products: [&[f32]; MAX_SLOTS] = Default::default();
        for (slot, token) in slots.iter().enumerate() {
            let for_all_slots = match token {
                Some(token) => self.pages.row(*token)?,
                None => &self.model.absent,
            };
            products[slot] = &for_all_slots[slot * width..][..width];
        }
        Ok(self.model.scorer.score(&products[..slots.len()], &mut self.workspace))
    }
}
