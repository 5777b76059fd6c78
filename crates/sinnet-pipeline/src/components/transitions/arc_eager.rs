//! The state of the parser: the arc-eager system, in the form that may take back a choice.
//!
//! Tokens wait in a *buffer*, and pass through a *stack*. Arcs are made between the top of the stack
//! and the front of the buffer.

use std::sync::LazyLock;

use sinnet::{Error, Result};
use sinnet_text::{Doc, Label};

use super::Slots;
use super::moves::Move;

const SLOTS: usize = 8;
const EXTRA_SLOTS: usize = 13;

/// The relation between the parts of one word, which must be next to each other.
static SUBTOKEN: LazyLock<Label> = LazyLock::new(|| Label::new("subtok"));

/// They are in the order of spaCy's numbers for them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    /// Moves the front to the stack.
    Shift,
    /// Drops the top. If it still needs a head, it goes back to the buffer.
    Reduce,
    /// Makes the front the head of the top, in place of any other, and drops the top.
    Left,
    /// Makes the top the head of the front, and moves the front to the stack.
    Right,
    /// Starts a sentence at the token after the front.
    Break,
}

impl super::Action for Action {
    const SLOT_COUNTS: [usize; 2] = [SLOTS, EXTRA_SLOTS];

    fn from_number(number: u8, _: &str) -> Result<Option<Self>> {
        let all = [Self::Shift, Self::Reduce, Self::Left, Self::Right, Self::Break];
        match all.get(usize::from(number)) {
            Some(&action) => Ok(Some(action)),
            None => Err(Error::mismatch("an action from 0 to 4", number)),
        }
    }
}

/// Where a token is.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Place {
    #[default]
    Buffer,
    Stack,
    Dropped,
}

/// What is known of one token so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Word {
    pub(crate) place: Place,
    pub(crate) head: Option<u32>,
    pub(super) label: Label,
    /// The child on each side that was attached last.
    last_left: Option<u32>,
    last_right: Option<u32>,
    /// The child of its head, on its side, that was attached before it.
    earlier_sibling: Option<u32>,
    pub(crate) starts_sentence: Option<bool>,
    /// Whether it was put back in the buffer. It must then get an arc before it is shifted again.
    pub(crate) was_put_back: bool,
}

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) words: Vec<Word>,
    pub(crate) stack: Vec<usize>,
    /// The start of the buffer: tokens that were put back, with the front last.
    pub(crate) put_back: Vec<usize>,
    /// The rest of the buffer is the tokens from this one on.
    pub(crate) unread: usize,
}

impl State {
    pub(crate) fn new(doc: &Doc) -> Self {
        let words = doc
            .tokens()
            .map(|token| Word { starts_sentence: token.is_sent_start(), ..Word::default() });
        Self { words: words.collect(), stack: Vec::new(), put_back: Vec::new(), unread: 0 }
    }

    /// The token at this depth below the top of the stack.
    pub(crate) fn stack(&self, depth: usize) -> Option<usize> {
        self.stack.iter().rev().nth(depth).copied()
    }

    /// The token at this distance from the front of the buffer.
    pub(crate) fn buffer(&self, distance: usize) -> Option<usize> {
        match distance.checked_sub(self.put_back.len()) {
            Some(beyond) => (self.unread..self.words.len()).nth(beyond),
            None => self.put_back.iter().rev().nth(distance).copied(),
        }
    }

    /// Whether the two tokens that an arc would join are next to each other.
    fn are_top_and_front_adjacent(&self) -> bool {
        self.stack(0).is_some_and(|top| self.buffer(0) == Some(top + 1))
    }

    /// For each action, by its number, whether it is allowed.
    pub(crate) fn allowed_actions(&self) -> [bool; 5] {
        let front = self.buffer(0).map(|token| &self.words[token]);
        let second = self.buffer(1);
        let has_stack = !self.stack.is_empty();
        let is_in_same_sentence = front.is_some_and(|front| front.starts_sentence != Some(true));

        let can_shift = !has_stack
            || (is_in_same_sentence
                && second.is_some()
                && front.is_some_and(|front| !front.was_put_back));
        // With the last token gone from the stack, the front would start a sentence.
        let must_go_on = front.is_some_and(|front| front.starts_sentence == Some(false));
        let can_reduce = has_stack && !(self.stack.len() == 1 && must_go_on);
        let can_attach = has_stack && is_in_same_sentence;
        let can_break = second.is_some_and(|second| {
            self.buffer(0) == second.checked_sub(1) && self.words[second].starts_sentence.is_none()
        });
        [can_shift, can_reduce, can_attach, can_attach, can_break]
    }

    fn shift(&mut self, front: usize) {
        if self.put_back.pop().is_none() {
            self.unread += 1;
        }
        self.stack.push(front);
        self.words[front].place = Place::Stack;
    }

    fn attach(&mut self, child: usize, head: usize, label: Label) {
        self.words[child].head = Some(head as u32);
        self.words[child].label = label;
    }
}

impl super::State for State {
    type Action = Action;

    fn is_final(&self) -> bool {
        self.stack.is_empty() && self.buffer(0).is_none()
    }

    fn allowed_moves(&self) -> impl Fn(Move<Action>) -> bool {
        let allowed = self.allowed_actions();
        let subtoken = *SUBTOKEN;
        move |Move { action, label }| {
            let joins_parts = label == subtoken && matches!(action, Action::Left | Action::Right);
            allowed[action as usize] && (!joins_parts || self.are_top_and_front_adjacent())
        }
    }

    fn apply(&mut self, Move { action, label }: Move<Action>) {
        match (action, self.stack(0), self.buffer(0)) {
            (Action::Shift, _, Some(front)) => self.shift(front),
            (Action::Reduce, Some(top), _) => {
                self.stack.pop();
                self.words[top].place = Place::Dropped;
                if self.words[top].head.is_none() && !self.stack.is_empty() {
                    self.words[top].place = Place::Buffer;
                    self.words[top].was_put_back = true;
                    self.put_back.push(top);
                }
            }
            (Action::Left, Some(top), Some(front)) => {
                // A token on the stack is always the last right child of its head.
                if let Some(old_head) = self.words[top].head {
                    self.words[old_head as usize].last_right = self.words[top].earlier_sibling;
                }
                self.words[top].earlier_sibling = self.words[front].last_left.replace(top as u32);
                self.attach(top, front, label);
                self.words[front].was_put_back = false;
                self.stack.pop();
                self.words[top].place = Place::Dropped;
            }
            (Action::Right, Some(top), Some(front)) => {
                self.words[front].earlier_sibling =
                    self.words[top].last_right.replace(front as u32);
                self.attach(front, top, label);
                self.shift(front);
            }
            (Action::Break, _, Some(front)) => self.words[front + 1].starts_sentence = Some(true),
            _ => unreachable!("an allowed move has the tokens that it needs"),
        }
    }

    fn slots(&self, count: usize) -> Slots {
        let follow = |token: Option<usize>, link: fn(&Word) -> Option<u32>| {
            Some(link(&self.words[token?])? as usize)
        };
        let left = |token| follow(token, |word| word.last_left);
        let right = |token| follow(token, |word| word.last_right);
        let sibling = |token| follow(token, |word| word.earlier_sibling);

        let front = self.buffer(0);
        let top = self.stack(0);
        let below = self.stack(1);
        let mut slots = Slots::default();
        slots[..5].copy_from_slice(&[front, self.buffer(1), top, below, self.stack(2)]);
        if count == SLOTS {
            slots[5..SLOTS].copy_from_slice(&[left(front), left(top), right(top)]);
            return slots;
        }
        slots[5..EXTRA_SLOTS].copy_from_slice(&[
            left(top),
            right(top),
            left(front),
            sibling(right(top)),
            left(below),
            sibling(left(below)),
            right(below),
            sibling(right(below)),
        ]);
        slots
    }
}
