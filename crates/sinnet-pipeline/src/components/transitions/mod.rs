//! The parser and the entity recognizer. Both read a text by a series of *moves*, and at each step
//! take the best move that is allowed.
//!
//! A network scores the moves from a few *slots*: tokens that have some role in the current state.

pub(crate) mod arc_eager;
pub(crate) mod biluo;
pub(crate) mod moves;
mod ner;
mod nonprojective;
mod parser;

use moves::{Move, Moves};
pub(super) use ner::load as load_ner;
pub(super) use parser::load as load_parser;
use sinnet::ops::fused::SlotScorer;
use sinnet::{Error, Node, Result};
use sinnet_text::Doc;

use super::Setup;
use crate::network::{Network, Pages, Unit};

/// The most slots that a network has.
const MAX_SLOTS: usize = 13;

/// The token in each slot, if there is one.
pub(crate) type Slots = [Option<usize>; MAX_SLOTS];

/// How far the reading of one document has come.
pub(crate) trait State: Clone {
    type Action: Action;

    fn is_final(&self) -> bool;

    /// The tokens that a network with this many slots looks at.
    fn slots(&self, count: usize) -> Slots;

    /// A test of whether a move is allowed now.
    fn allowed_moves(&self) -> impl Fn(Move<Self::Action>) -> bool;

    /// Makes a move that is allowed.
    fn apply(&mut self, chosen: Move<Self::Action>);
}

/// What a move does, apart from its label.
pub(crate) trait Action: Copy + PartialEq + Send + Sync {
    /// The numbers of slots that a network for these actions can have.
    const SLOT_COUNTS: [usize; 2];

    /// The action that has this number in the file `moves`, or `None` if spaCy passes over it
    /// with this label.
    fn from_number(number: u8, label: &str) -> Result<Option<Self>>;
}

/// What turns the products of a state's slots into the scores of its moves.
pub(crate) struct StepScorer {
    scorer: SlotScorer,
    slot_count: usize,
    /// The products for slots that have no token.
    absent: Vec<f32>,
}

impl StepScorer {
    /// Takes the weights that `model` has now.
    pub(crate) fn new<A: Action>(model: &Node) -> Result<Self> {
        let lower = model.get_ref("lower")?;
        let slot_count = lower.get_dim("nF")?;
        if !A::SLOT_COUNTS.contains(&slot_count) {
            return Err(Error::invalid("its state_type is that of another kind of component"));
        }
        let bias = lower.get_param("b")?;
        let scorer = if model.get_attr("has_upper")? {
            let upper = model.get_ref("upper")?;
            SlotScorer::new(&bias, Some((&upper.get_param("W")?, &upper.get_param("b")?)))?
        } else {
            SlotScorer::new(&bias, None)?
        };
        Ok(Self { scorer, slot_count, absent: lower.get_param("pad")?.to_vec()? })
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.slot_count
    }

    /// The score of each move. `products_of` gives a token's products for all slots.
    #[inline]
    pub(crate) fn scores<'a, 'b>(
        &self,
        slots: &Slots,
        products_of: impl Fn(usize) -> Result<&'b [f32]>,
        workspace: &'a mut Vec<f32>,
    ) -> Result<&'a [f32]> {
        let width = self.scorer.slot_width();
        let mut products: [&[f32]; MAX_SLOTS] = Default::default();
        for (slot, token) in slots[..self.slot_count].iter().enumerate() {
            let for_all_slots = match token {
                Some(token) => products_of(*token)?,
                None => &self.absent,
            };
            products[slot] = &for_all_slots[slot * width..][..width];
        }
        Ok(self.scorer.score(&products[..self.slot_count], workspace))
    }
}

/// A trained network with its moves.
struct TransitionModel<A> {
    /// It gives each token's products for all slots.
    network: Network,
    steps: StepScorer,
    moves: Moves<A>,
}

impl<A: Action> TransitionModel<A> {
    fn load(setup: &Setup<'_>) -> Result<Self> {
        let file = setup.file("moves");
        let moves = Moves::new(&moves::read(&file)?).map_err(|error| file.locate(error))?;
        if setup.settings["beam_width"].as_u64().is_some_and(|width| width != 1) {
            return Err(Error::invalid("Sinnet lacks beam search"));
        }
        let model = setup.model()?;
        let steps = StepScorer::new::<A>(&model)?;
        if steps.scorer.classes() != moves.len() {
            let expected = format!("a network for {} moves", moves.len());
            return Err(Error::mismatch(expected, steps.scorer.classes()));
        }
        let network = setup.network(model, Unit::Token, steps.absent.len())?;
        Ok(Self { network, steps, moves })
    }

    /// The final state of each document, from the first state that `start` gives.
    fn read_each<'a, S: State<Action = A>>(
        &self,
        docs: &'a [Doc],
        start: impl Fn(&'a Doc) -> S,
    ) -> Result<Vec<S>> {
        let mut pages = Pages::new(&self.network, docs);
        let mut workspace = Vec::new();
        let mut states = Vec::with_capacity(docs.len());
        for (position, doc) in docs.iter().enumerate() {
            pages.start_doc(position);
            let mut state = start(doc);
            while !state.is_final() {
                let slots = state.slots(self.steps.slot_count);
                for &token in slots[..self.steps.slot_count].iter().flatten() {
                    pages.load(token)?;
                }
                let scores = self.steps.scores(&slots, |token| pages.row(token), &mut workspace)?;
                let best = self.moves.best(scores, state.allowed_moves())?;
                state.apply(best);
            }
            states.push(state);
        }
        Ok(states)
    }
}
