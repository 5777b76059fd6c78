//! The state of the parser: the arc-eager system, in the form that may take back a choice.
//!
//! Tokens wait in a *buffer*, and pass through a *stack*. Arcs are made between the top of the stack
//! and the front of the buffer.

use sinnet_text::{Doc, Label};

use super::Slots;
use super::moves::Move;

pub(super) const SLOTS: usize = 8;
pub(super) const EXTRA_SLOTS: usize = 13;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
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

/// All actions, in the order of spaCy's numbers for them.
pub(super) const ACTIONS: [Action; 5] =
    [Action::Shift, Action::Reduce, Action::Left, Action::Right, Action::Break];

/// What is known of one token so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Word {
    pub(super) head: Option<u32>,
    pub(super) label: Label,
    /// The child on each side that was attached last.
    last_left: Option<u32>,
    last_right: Option<u32>,
    /// The child of its head, on its side, that was attached before it.
    earlier_sibling: Option<u32>,
    starts_sentence: Option<bool>,
    /// Whether it was put back in the buffer. It must then get an arc before it is shifted again.
    was_put_back: bool,
}

pub(super) struct State {
    pub(super) words: Vec<Word>,
    stack: Vec<usize>,
    /// The start of the buffer: tokens that were put back, with the front last.
    put_back: Vec<usize>,
    /// The rest of the buffer is the tokens from this one on.
    unread: usize,
}

impl State {
    pub(super) fn new(doc: &Doc) -> Self {
        let words = doc
            .tokens()
            .map(|token| Word { starts_sentence: token.is_sent_start(), ..Word::default() });
        Self { words: words.collect(), stack: Vec::new(), put_back: Vec::new(), unread: 0 }
    }

    pub(super) fn is_final(&self) -> bool {
        self.stack.is_empty() && self.buffer(0).is_none()
    }

    /// The token at this depth below the top of the stack.
    fn stack(&self, depth: usize) -> Option<usize> {
        self.stack.iter().rev().nth(depth).copied()
    }

    /// The token at this distance from the front of the buffer.
    fn buffer(&self, distance: usize) -> Option<usize> {
        match distance.checked_sub(self.put_back.len()) {
            Some(beyond) => (self.unread..self.words.len()).nth(beyond),
            None => self.put_back.iter().rev().nth(distance).copied(),
        }
    }

    /// Whether the two tokens that an arc would join are next to each other.
    pub(super) fn are_top_and_front_adjacent(&self) -> bool {
        self.stack(0).is_some_and(|top| self.buffer(0) == Some(top + 1))
    }

    /// For each of [`ACTIONS`], whether it is allowed.
    pub(super) fn allowed_actions(&self) -> [bool; 5] {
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

    /// Makes a move that is allowed.
    pub(super) fn apply(&mut self, Move { action, label }: Move<Action>) {
        match (action, self.stack(0), self.buffer(0)) {
            (Action::Shift, _, Some(front)) => self.shift(front),
            (Action::Reduce, Some(top), _) => {
                self.stack.pop();
                if self.words[top].head.is_none() && !self.stack.is_empty() {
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

    fn shift(&mut self, front: usize) {
        if self.put_back.pop().is_none() {
            self.unread += 1;
        }
        self.stack.push(front);
    }

    fn attach(&mut self, child: usize, head: usize, label: Label) {
        self.words[child].head = Some(head as u32);
        self.words[child].label = label;
    }

    /// The tokens that the network looks at, for a network with this many slots.
    pub(super) fn slots(&self, count: usize) -> Slots {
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
