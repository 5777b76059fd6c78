//! Reading a batch by the network's own moves, and noting each state with its right moves.
//!
//! Each state depends on the choice before it, so they are scored one by one. `steps` then computes
//! them all again as one matrix, with dropout and gradients.

use sinnet::ops::argmax;
use sinnet::{Error, Node, Ops, Result, Tensor};

use super::Oracle;
use super::inventory::Inventory;
use super::steps::{draw_dropout, forward};
use crate::components::transitions::moves::{Move, Moves};
use crate::components::transitions::{Action, Slots, State, StepScorer};
use crate::training::learners::Lesson;
use crate::training::learners::targets::{row_of, to_gradient};

/// How much the distance from an old network's scores counts beside the cross-entropy. With more, new labels are learnt worse.
const OLD_SCORE_WEIGHT: f32 = 0.002;

/// One document to be read.
pub(super) struct Reading<S, O> {
    pub(super) start: S,
    pub(super) oracle: O,
    /// Whether the example says anything of this component's analysis.
    pub(super) has_gold: bool,
    /// Whether it leaves something open that an old network could fill in.
    pub(super) has_gaps: bool,
}

/// The loss of a batch, and its gradient for the tokens' products. The gradients of the params that
/// come after those products are added to the network's.
pub(super) fn gradient<S: State, O: Oracle<S>>(
    lesson: &Lesson<'_>,
    inventory: &Inventory<S::Action>,
    readings: Vec<Reading<S, O>>,
) -> Result<(f64, Tensor)> {
    let mut old_products = None;
    if readings.iter().any(|reading| reading.has_gaps) {
        old_products = lesson.teacher_output()?;
    }
    let mut walk = Walk::new(lesson.model, lesson.output, &inventory.moves)?;
    let piece_moves = draw_piece_moves(inventory.cut_size, lesson.model);
    for (reading, doc) in readings.into_iter().zip(lesson.docs) {
        if reading.has_gold || old_products.is_some() {
            let is_cut = doc.len() >= piece_moves;
            walk.read(
                reading.start,
                &reading.oracle,
                if is_cut { piece_moves } else { usize::MAX },
            )?;
        }
        walk.first_row += doc.len();
    }
    let ops = Ops::cpu();
    if walk.steps.is_empty() {
        return Ok((0.0, ops.zeros_like(lesson.output)?));
    }

    let dropout = draw_dropout(lesson.model)?;
    let mut old = None;
    if let (Some(teacher), Some(products)) = (lesson.teacher(), &old_products) {
        let (scores, _) = forward(teacher, products, &walk.steps, dropout)?;
        old = Some((ops.softmax(&scores, 1.0)?, scores));
    }
    // The softmax is over all moves, so the network also learns to avoid those that are not allowed.
    let (scores, backward) = forward(lesson.model, lesson.output, &walk.steps, dropout)?;
    let mut d_scores = ops.softmax(&scores, 1.0)?;
    let width = inventory.moves.len();
    let rows = d_scores.as_mut_slice::<f32>()?.chunks_mut(width);
    let mut loss = 0.0;
    for (index, (row, is_right)) in rows.zip(walk.is_right.chunks(width)).enumerate() {
        let Some((old_probabilities, old_scores)) = &old else {
            loss += to_gradient(row, |class| is_right[class], None);
            continue;
        };
        loss += to_gradient(row, |class| is_right[class], Some(row_of(old_probabilities, index)?));
        pull_to_old_scores(row, row_of(&scores, index)?, row_of(old_scores, index)?, is_right);
    }
    Ok((loss, backward.run(&d_scores)?))
}

/// Where the old network was right and no new move is, adds the gradient of a squared distance
/// from its scores. Its probabilities there are nearly all 0 or 1, and would let the scores drift.
fn pull_to_old_scores(gradient: &mut [f32], scores: &[f32], old_scores: &[f32], is_right: &[bool]) {
    let (of_old_moves, of_new_moves) = is_right.split_at(old_scores.len());
    if !of_old_moves[argmax(old_scores)] || of_new_moves.contains(&true) {
        return;
    }
    for ((value, score), old_score) in gradient.iter_mut().zip(scores).zip(old_scores) {
        *value += OLD_SCORE_WEIGHT * (score - old_score);
    }
}

/// How many moves each piece of a long document has in this batch. It varies, so that the cuts do.
fn draw_piece_moves(cut_size: usize, model: &Node) -> usize {
    if cut_size == 0 {
        return usize::MAX;
    }
    let least = cut_size.div_ceil(2);
    least + model.random().below(2 * cut_size - least)
}

struct Walk<'a, A> {
    moves: &'a Moves<A>,
    scorer: StepScorer,
    /// `(tokens of the batch, slots * hidden * pieces)`.
    products: &'a Tensor,
    /// The row of the present document's first token.
    first_row: usize,
    workspace: Vec<f32>,
    /// For each state so far, the rows of the tokens in its slots.
    steps: Vec<Slots>,
    /// `(steps, moves)`: whether a move is among the cheapest.
    is_right: Vec<bool>,
}

impl<'a, A: Action> Walk<'a, A> {
    fn new(model: &Node, products: &'a Tensor, moves: &'a Moves<A>) -> Result<Self> {
        Ok(Self {
            moves,
            scorer: StepScorer::new::<A>(model)?,
            products,
            first_row: 0,
            workspace: Vec::new(),
            steps: Vec::new(),
            is_right: Vec::new(),
        })
    }

    /// Reads one document in pieces of `piece_moves` moves. Each piece starts from a state without
    /// mistakes, so an early mistake does not spoil all that follows.
    fn read<S: State<Action = A>>(
        &mut self,
        start: S,
        oracle: &impl Oracle<S>,
        piece_moves: usize,
    ) -> Result<()> {
        let mut gold_state = start;
        while !gold_state.is_final() {
            let mut state = gold_state.clone();
            for _ in 0..piece_moves {
                if state.is_final() {
                    break;
                }
                self.note(&state, oracle)?;
                let best = self.best_move(&state, state.allowed_moves())?;
                state.apply(best);
            }
            if piece_moves == usize::MAX {
                break;
            }
            for _ in 0..piece_moves {
                if gold_state.is_final() {
                    break;
                }
                let best =
                    self.best_move(&gold_state, right_moves(self.moves, &gold_state, oracle)?)?;
                gold_state.apply(best);
            }
        }
        Ok(())
    }

    fn note<S: State<Action = A>>(&mut self, state: &S, oracle: &impl Oracle<S>) -> Result<()> {
        let is_right = right_moves(self.moves, state, oracle)?;
        self.is_right.extend(self.moves.as_slice().iter().map(|&candidate| is_right(candidate)));
        self.steps.push(self.rows_of(state));
        Ok(())
    }

    /// The rows of the tokens in a state's slots.
    fn rows_of(&self, state: &impl State) -> Slots {
        state.slots(self.scorer.slot_count()).map(|token| Some(self.first_row + token?))
    }

    fn best_move(
        &mut self,
        state: &impl State,
        is_candidate: impl Fn(Move<A>) -> bool,
    ) -> Result<Move<A>> {
        let rows = self.rows_of(state);
        let scores =
            self.scorer.scores(&rows, |row| row_of(self.products, row), &mut self.workspace)?;
        self.moves.best(scores, is_candidate)
    }
}

/// A test of whether a move is among the cheapest that are allowed.
fn right_moves<S: State>(
    moves: &Moves<S::Action>,
    state: &S,
    oracle: &impl Oracle<S>,
) -> Result<impl Fn(Move<S::Action>) -> bool> {
    let is_allowed = state.allowed_moves();
    let cost_of = oracle.costs(state);
    let allowed = moves.as_slice().iter().copied().filter(|&candidate| is_allowed(candidate));
    let least = allowed
        .map(&cost_of)
        .min()
        .ok_or_else(|| Error::invalid("none of its moves is allowed"))?;
    Ok(move |candidate| is_allowed(candidate) && cost_of(candidate) == least)
}
