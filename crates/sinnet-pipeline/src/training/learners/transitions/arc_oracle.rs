//! What each of the parser's moves costs. The costs are spaCy's.
//!
//! A move's cost is the number of gold arcs that it puts out of reach. A token that leaves the buffer
//! loses its arcs with the stack, and one that leaves the stack loses those with the buffer.

use sinnet::Result;
use sinnet_text::{Doc, Label};

use super::Oracle;
use super::projective::{Arc, projective_arcs};
use crate::components::transitions::arc_eager::{Action, Place, State};
use crate::components::transitions::moves::{Move, Moves};
use crate::training::Example;

/// What an arc is learnt as if no move has its relation.
pub(super) const FALLBACK_RELATION: &str = "dep";

pub(super) struct ArcOracle {
    /// Each token's gold arc. It is unknown where the token or its head is split otherwise.
    arcs: Vec<Option<Arc>>,
    children: Vec<Vec<usize>>,
    /// Whether each token starts a sentence, if that is known.
    sentence_starts: Option<Vec<bool>>,
    /// For each token and for the end, the first token from there on that an earlier component
    /// has made a sentence's start.
    next_preset_start: Vec<usize>,
}

impl ArcOracle {
    /// `doc` is the example's document as the parser gets it.
    pub(super) fn new(example: &Example, doc: &Doc, moves: &Moves<Action>) -> Result<Self> {
        let gold_arcs = projective_arcs(&example.gold)?;
        let fallback = Label::new(FALLBACK_RELATION);
        let mut arcs = vec![None; doc.len()];
        let mut children = vec![Vec::new(); doc.len()];
        for (child, arc) in arcs.iter_mut().enumerate() {
            let &[gold_child] = example.gold_tokens(child) else { continue };
            let Arc { head: gold_head, label } = gold_arcs[gold_child];
            let head_tokens = example.own_tokens(gold_head..gold_head + 1);
            if head_tokens.len() != 1 {
                continue;
            }
            let head = head_tokens.start;
            let action = if head > child { Action::Left } else { Action::Right };
            let has_move = moves.as_slice().contains(&Move { action, label });
            *arc = Some(Arc { head, label: if has_move { label } else { fallback } });
            if head != child {
                children[head].push(child);
            }
        }

        let mut next_preset_start = vec![doc.len(); doc.len() + 1];
        for token in doc.tokens().rev() {
            let is_start = token.is_sent_start() == Some(true);
            next_preset_start[token.i()] =
                if is_start { token.i() } else { next_preset_start[token.i() + 1] };
        }
        Ok(Self { arcs, children, sentence_starts: example.sentence_starts()?, next_preset_start })
    }

    /// Whether the gold head of `child` is `head`. As in spaCy, an unknown head counts here as the
    /// document's first token.
    fn is_arc(&self, head: usize, child: usize) -> bool {
        self.arcs[child].map_or(0, |arc| arc.head) == head
    }

    /// Whether `label` would be wrong on the gold arc to `child`.
    fn is_wrong_label(&self, child: usize, label: Label) -> bool {
        label.is_set() && self.arcs[child].is_some_and(|arc| arc.label != label)
    }

    fn starts_sentence(&self, token: usize) -> Option<bool> {
        self.sentence_starts.as_ref().map(|starts| starts[token])
    }

    /// Whether the gold head of `token` is another token, and passes the test.
    fn has_head_among(&self, token: usize, is_among: impl Fn(usize) -> bool) -> bool {
        self.arcs[token].is_some_and(|arc| arc.head != token && is_among(arc.head))
    }

    /// The number of gold arcs between `token` and the tokens that pass the test.
    fn arcs_with(&self, token: usize, is_among: impl Fn(usize) -> bool) -> i32 {
        let children = self.children[token].iter().filter(|&&child| is_among(child)).count();
        children as i32 + i32::from(self.has_head_among(token, is_among))
    }

    /// The first token in the buffer that starts a sentence. No arc can reach that far.
    fn horizon(&self, state: &State) -> usize {
        // A break marks no token beyond the second unread one.
        let beyond_breaks = (state.unread + 2).min(state.words.len());
        let mut near = state.put_back.iter().rev().copied().chain(state.unread..beyond_breaks);
        let start = near.find(|&token| state.words[token].starts_sentence == Some(true));
        start.unwrap_or(self.next_preset_start[beyond_breaks])
    }
}

/// A state, with the questions that its costs ask of the gold tree.
struct Outlook<'a> {
    gold: &'a ArcOracle,
    state: &'a State,
    horizon: usize,
}

impl Outlook<'_> {
    fn is_on_stack(&self, token: usize) -> bool {
        self.state.words[token].place == Place::Stack
    }

    fn is_in_buffer(&self, token: usize) -> bool {
        self.state.words[token].place == Place::Buffer && token < self.horizon
    }

    fn arcs_with_stack(&self, token: usize) -> i32 {
        self.gold.arcs_with(token, |other| self.is_on_stack(other))
    }

    fn arcs_with_buffer(&self, token: usize) -> i32 {
        self.gold.arcs_with(token, |other| self.is_in_buffer(other))
    }

    /// Pushing the front also gives up the chance to start a sentence after it.
    fn shift(&self, front: usize, can_break: bool) -> i32 {
        let misses_break = can_break && self.gold.starts_sentence(front + 1) == Some(true);
        self.arcs_with_stack(front) + i32::from(misses_break)
    }

    fn reduce(&self, top: usize) -> i32 {
        let front = self.state.buffer(0).map(|front| &self.state.words[front]);
        if front.is_some_and(|front| front.starts_sentence == Some(true)) {
            return 0;
        }
        // A token without a head goes back to the buffer, which wins back its arcs with the stack.
        let has_head = self.state.words[top].head.is_some();
        let regained = if has_head { 0 } else { self.arcs_with_stack(top) };
        self.arcs_with_buffer(top) - regained
    }

    fn left(&self, top: usize, front: usize) -> i32 {
        let lost_on_stack = if self.state.words[top].head.is_some() {
            // The new arc replaces that with the token below.
            i32::from(self.state.stack(1).is_some_and(|below| self.gold.is_arc(below, top)))
        } else {
            self.arcs_with_stack(top)
        };
        self.arcs_with_buffer(top) + lost_on_stack - i32::from(self.gold.is_arc(front, top))
    }

    fn right(&self, top: usize, front: usize, shift_cost: i32) -> i32 {
        if self.gold.is_arc(top, front) {
            return shift_cost - 1;
        }
        let has_head_ahead = self.gold.has_head_among(front, |head| self.is_in_buffer(head));
        shift_cost + i32::from(has_head_ahead && !self.state.words[front].was_put_back)
    }

    /// A break cuts the stack off from all of the buffer but its front.
    fn break_after(&self, front: usize) -> i32 {
        let mut cost = i32::from(self.gold.starts_sentence(front + 1) == Some(false));
        for &token in &self.state.stack {
            cost += self.arcs_with_buffer(token);
            cost -= i32::from(self.gold.is_arc(token, front))
                + i32::from(self.gold.is_arc(front, token));
        }
        cost
    }
}

impl Oracle<State> for ArcOracle {
    fn costs(&self, state: &State) -> impl Fn(Move<Action>) -> i32 {
        let outlook = Outlook { gold: self, state, horizon: self.horizon(state) };
        let can_break = state.allowed_actions()[Action::Break as usize];

        // Each action's cost with the right label, and the child of the gold arc that it would make.
        let mut costs = [0; 5];
        let mut gold_children = [None; 5];
        if let Some(top) = state.stack(0) {
            costs[Action::Reduce as usize] = outlook.reduce(top);
        }
        if let Some(front) = state.buffer(0) {
            let shift_cost = outlook.shift(front, can_break);
            costs[Action::Shift as usize] = shift_cost;
            if can_break {
                costs[Action::Break as usize] = outlook.break_after(front);
            }
            if let Some(top) = state.stack(0) {
                costs[Action::Left as usize] = outlook.left(top, front);
                costs[Action::Right as usize] = outlook.right(top, front, shift_cost);
                gold_children[Action::Left as usize] =
                    Some(top).filter(|_| self.is_arc(front, top));
                gold_children[Action::Right as usize] =
                    Some(front).filter(|_| self.is_arc(top, front));
            }
        }
        move |Move { action, label }| {
            let child = gold_children[action as usize];
            costs[action as usize]
                + i32::from(child.is_some_and(|child| self.is_wrong_label(child, label)))
        }
    }
}
