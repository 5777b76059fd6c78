//! The state of the entity recognizer, which makes one move for each token.

use sinnet::{Error, Result};
use sinnet_text::{Doc, Iob, Label, TokenRange};

use super::Slots;
use super::moves::Move;

const SLOTS: usize = 3;
const EXTRA_SLOTS: usize = 6;

/// What a token is to an entity. The numbers are spaCy's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Begin = 1,
    Inside = 2,
    Last = 3,
    /// An entity of this one token.
    Unit = 4,
    Outside = 5,
}

impl super::Action for Action {
    const SLOT_COUNTS: [usize; 2] = [SLOTS, EXTRA_SLOTS];

    fn from_number(number: u8, label: &str) -> Result<Option<Self>> {
        match number {
            0 => Ok(None),
            1 => Ok(Some(Self::Begin)),
            2 => Ok(Some(Self::Inside)),
            3 => Ok(Some(Self::Last)),
            4 => Ok(Some(Self::Unit)),
            5 if label.is_empty() => Ok(Some(Self::Outside)),
            5 => Ok(None),
            _ => Err(Error::mismatch("an action from 0 to 5", number)),
        }
    }
}

/// An entity that has begun and not ended.
#[derive(Clone, Copy)]
pub(crate) struct Open {
    pub(crate) start: usize,
    pub(crate) label: Label,
}

/// It passes over the entities that the document has already.
#[derive(Clone)]
pub(crate) struct State<'a> {
    doc: &'a Doc,
    /// The token of the next move.
    pub(crate) index: usize,
    pub(crate) open: Option<Open>,
    /// Those that the moves have found.
    pub(super) entities: Vec<TokenRange>,
}

impl<'a> State<'a> {
    pub(crate) fn new(doc: &'a Doc) -> Self {
        let mut state = Self { doc, index: 0, open: None, entities: Vec::new() };
        state.skip_preset_entities();
        state
    }

    fn is_preset(&self, index: usize) -> bool {
        matches!(self.doc.token(index).ent_iob(), Iob::Begin | Iob::Inside)
    }

    fn skip_preset_entities(&mut self) {
        while self.index < self.doc.len() && self.is_preset(self.index) {
            self.index += 1;
        }
    }
}

impl super::State for State<'_> {
    type Action = Action;

    fn is_final(&self) -> bool {
        self.index == self.doc.len()
    }

    /// The token itself, and some of the open entity.
    fn slots(&self, count: usize) -> Slots {
        let mut slots = Slots::default();
        slots[0] = Some(self.index);
        let Some(Open { start, .. }) = self.open else { return slots };
        if count == SLOTS {
            slots[1] = Some(start);
            slots[2] = Some(self.index - 1);
            return slots;
        }
        for (slot, token) in slots[1..EXTRA_SLOTS].iter_mut().zip(start..self.index) {
            *slot = Some(token);
        }
        slots
    }

    fn allowed_moves(&self) -> impl Fn(Move<Action>) -> bool {
        let next = self.index + 1;
        let can_go_on = next < self.doc.len()
            && !self.is_preset(next)
            && self.doc.token(next).is_sent_start() != Some(true);
        let can_start = self.open.is_none() && !self.doc.token(self.index).is_space();
        move |Move { action, label }| {
            let is_open = self.open.is_some_and(|open| open.label == label);
            match action {
                Action::Begin => can_start && can_go_on && label.is_set(),
                Action::Inside => is_open && can_go_on,
                Action::Last => is_open,
                Action::Unit => can_start && label.is_set(),
                Action::Outside => self.open.is_none(),
            }
        }
    }

    fn apply(&mut self, Move { action, label }: Move<Action>) {
        match action {
            Action::Begin => self.open = Some(Open { start: self.index, label }),
            Action::Last | Action::Unit => {
                let start = self.open.take().map_or(self.index, |open| open.start);
                self.entities.push(TokenRange::new(start..self.index + 1, label));
            }
            Action::Inside | Action::Outside => {}
        }
        self.index += 1;
        self.skip_preset_entities();
    }
}
