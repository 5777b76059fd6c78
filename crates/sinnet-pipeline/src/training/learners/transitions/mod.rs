//! The parser and the entity recognizer.
//!
//! Each reads a text by its own best moves, right or wrong. In every state that it comes to, an
//! *oracle* says what each move costs: how much of the gold analysis it would put out of reach. The
//! network learns to prefer the cheapest ones (Goldberg and Nivre, 2012).

mod arc_oracle;
mod entity_oracle;
mod inventory;
mod ner;
mod parser;
mod projective;
mod steps;
#[cfg(test)]
mod tests;
mod walk;

pub(super) use ner::new as new_ner;
pub(super) use parser::new as new_parser;

use crate::components::transitions::State;
use crate::components::transitions::moves::Move;

/// What is known of one document's right analysis.
trait Oracle<S: State> {
    /// What each allowed move costs in `state`. Only the order of the costs matters.
    fn costs(&self, state: &S) -> impl Fn(Move<S::Action>) -> i32;
}

/// A document without a gold analysis has no wrong moves.
impl<S: State, O: Oracle<S>> Oracle<S> for Option<O> {
    fn costs(&self, state: &S) -> impl Fn(Move<S::Action>) -> i32 {
        let known = self.as_ref().map(|oracle| oracle.costs(state));
        move |candidate| known.as_ref().map_or(0, |cost_of| cost_of(candidate))
    }
}
