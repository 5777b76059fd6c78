//! What each of the entity recognizer's moves costs. The costs are spaCy's.
//!
//! A move costs 1 if it makes a wrong entity or loses a right one that could still have been had.

use sinnet_text::{Iob, Label, Token, TokenRange};

use super::Oracle;
use crate::components::transitions::biluo::{Action, State};
use crate::components::transitions::moves::Move;
use crate::training::Example;

pub(super) struct EntityOracle<'a> {
    /// Each token's right move. It is unknown where nobody has annotated the token, and where an
    /// entity begins or ends inside it.
    gold: Vec<Option<Move<Action>>>,
    /// Spans that are known not to be entities with their label.
    incorrect: Vec<TokenRange>,
    /// The labels that the annotators did not look for.
    unannotated: &'a [Label],
    /// Whether each token is made up, if any is, and the labels that nobody looked for there.
    made_up: (Vec<bool>, &'a [Label]),
}

impl<'a> EntityOracle<'a> {
    pub(super) fn new(
        example: &Example,
        incorrect_key: Option<&str>,
        unannotated: &'a [Label],
    ) -> Self {
        let groups = example.gold.span_groups().iter();
        let mut incorrect = Vec::new();
        for span in groups
            .filter(|group| Some(&*group.name) == incorrect_key)
            .flat_map(|group| &group.spans)
        {
            let tokens = example.tokens_of(example.gold.span_of(span));
            incorrect.extend(tokens.map(|tokens| TokenRange::new(tokens, span.label)));
        }
        Self { gold: gold_moves(example), incorrect, unannotated, made_up: Default::default() }
    }

    /// Lets the made-up tokens of a variant have any of the `old_labels`, annotated or not.
    pub(super) fn allowing_on_made_up_tokens(
        self,
        example: &Example,
        old_labels: &'a [Label],
    ) -> Self {
        let is_made_up = |index| {
            example.gold_value(index, |token| example.made_up.get(token.i())) == Some(Some(&true))
        };
        Self { made_up: ((0..example.doc.len()).map(is_made_up).collect(), old_labels), ..self }
    }

    fn unannotated_at(&self, index: usize) -> &[Label] {
        let (is_made_up, old_labels) = &self.made_up;
        if is_made_up.get(index) == Some(&true) { old_labels } else { self.unannotated }
    }

    pub(super) fn has_incorrect_spans(&self) -> bool {
        !self.incorrect.is_empty()
    }

    /// Whether the example leaves anything open.
    pub(super) fn has_gaps(&self) -> bool {
        !self.unannotated.is_empty() || self.gold.contains(&None)
    }

    /// The right action for a token. After the last one, nothing more is in an entity.
    fn gold_action(&self, index: usize) -> Option<Action> {
        self.gold.get(index).map_or(Some(Action::Outside), |gold| gold.map(|gold| gold.action))
    }

    /// Whether the open entity is wrong whatever follows, since it began wrongly.
    fn is_open_entity_lost(&self, state: &State<'_>) -> bool {
        let Some(open) = state.open else { return false };
        !self.gold[open.start].is_some_and(|gold| {
            matches!(gold.action, Action::Begin | Action::Unit) && gold.label == open.label
        })
    }

    fn is_wrong(&self, state: &State<'_>, candidate: Move<Action>) -> bool {
        use Action::{Begin, Inside, Last, Outside, Unit};

        let Some(gold) = self.gold[state.index] else { return false };
        let next = self.gold_action(state.index + 1);
        let is_next_in_no_entity = matches!(next, None | Some(Outside));
        if gold.action == Outside && self.unannotated_at(state.index).contains(&candidate.label) {
            // Such an entity may lie anywhere between the annotated ones.
            return matches!(candidate.action, Begin | Inside) && !is_next_in_no_entity;
        }
        match (candidate.action, gold.action) {
            (Begin | Unit, _) => candidate != gold,
            // A wrong entity may go on, as long as it takes no right one with it.
            (Inside, Begin | Inside) => false,
            (Inside, Last) => !(self.is_open_entity_lost(state) && is_next_in_no_entity),
            (Inside, Outside) => !is_next_in_no_entity,
            (Inside, Unit) => next != Some(Outside),
            (Last, Inside) => !self.is_open_entity_lost(state),
            (Last, _) => false,
            (Outside, gold_action) => matches!(gold_action, Begin | Unit),
        }
    }

    /// Whether the move would make one of the spans that are known to be incorrect.
    fn makes_incorrect_span(
        &self,
        state: &State<'_>,
        Move { action, label }: Move<Action>,
    ) -> bool {
        let index = state.index;
        let mut spans =
            self.incorrect.iter().filter(|span| span.label == label).map(|span| &span.tokens);
        match action {
            // Only just before the end of the text is it known where such an entity will end.
            Action::Begin => {
                index + 2 >= self.gold.len() && spans.any(|tokens| tokens.start == index)
            }
            Action::Last | Action::Unit => {
                let start = state.open.map_or(index, |open| open.start);
                spans.any(|tokens| *tokens == (start..index + 1))
            }
            Action::Inside | Action::Outside => false,
        }
    }
}

impl<'d> Oracle<State<'d>> for EntityOracle<'_> {
    fn costs(&self, state: &State<'d>) -> impl Fn(Move<Action>) -> i32 {
        move |candidate| {
            i32::from(self.is_wrong(state, candidate))
                + i32::from(self.makes_incorrect_span(state, candidate))
        }
    }
}

fn gold_moves(example: &Example) -> Vec<Option<Move<Action>>> {
    let mut moves = vec![None; example.doc.len()];
    if example.gold.tokens().all(|token| token.ent_iob() == Iob::Unset) {
        return moves;
    }
    for token in example.doc.tokens() {
        if token.is_space() || example.gold_value(token.i(), Token::ent_iob) == Some(Iob::Outside) {
            moves[token.i()] = Some(Move { action: Action::Outside, label: Label::NONE });
        }
    }
    let mut first_free = 0;
    for entity in example.gold.ents() {
        let Some(tokens) = example.free_tokens_of(entity, first_free) else { continue };
        for index in tokens.clone() {
            let action = match (index == tokens.start, index + 1 == tokens.end) {
                (true, true) => Action::Unit,
                (true, false) => Action::Begin,
                (false, false) => Action::Inside,
                (false, true) => Action::Last,
            };
            moves[index] = Some(Move { action, label: entity.label() });
        }
        first_free = tokens.end;
    }
    moves
}
