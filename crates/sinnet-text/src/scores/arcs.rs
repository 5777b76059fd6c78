//! Attachment scores of a dependency parse.

use foldhash::HashSet;

use super::counts::{Counts, CountsByType};
use super::{Example, Scores, Tally};
use crate::characters::lower;
use crate::{Label, Token};

/// The relations of punctuation, which is not scored.
const IGNORED_RELATIONS: [&str; 2] = ["p", "punct"];

/// Relations, each with the gold indices of a token and its head.
type ArcSet = HashSet<(&'static str, (usize, usize))>;

#[derive(Default)]
pub(super) struct Arcs {
    unlabelled: Counts,
    by_relation: CountsByType,
    /// The predicted arcs with an end that is not within one gold token. They are all wrong.
    misaligned: usize,
    has_gold: bool,
}

impl Tally for Arcs {
    fn add(&mut self, example: &Example<'_>) {
        let gold = self.gold_arcs(example);
        let predicted = self.predicted_arcs(example);
        self.by_relation.add_sets(&predicted, &gold);
        self.unlabelled.add_sets(&without_relations(&predicted), &without_relations(&gold));
    }

    fn report(&self, scores: &mut Scores) {
        let f_score = |mut counts: Counts| {
            if self.has_gold {
                counts.false_positives += self.misaligned;
            }
            counts.unless_empty(counts.f_score())
        };
        scores.insert("dep_uas".into(), f_score(self.unlabelled));
        scores.insert("dep_las".into(), f_score(self.by_relation.total()));
        scores.insert("dep_las_per_type".into(), self.by_relation.to_json());
    }
}

impl Arcs {
    fn gold_arcs(&mut self, example: &Example<'_>) -> ArcSet {
        let mut arcs = ArcSet::default();
        for token in example.gold.tokens() {
            if !token.dep().is_set() {
                continue;
            }
            self.has_gold = true;
            if let Some(relation) = scored_relation(token) {
                arcs.insert((relation, (token.i(), token.head().i())));
            }
        }
        arcs
    }

    fn predicted_arcs(&mut self, example: &Example<'_>) -> ArcSet {
        let mut arcs = ArcSet::default();
        for word in example.predicted_words() {
            let Some(relation) = scored_relation(word) else { continue };
            match (example.gold_token(word), example.gold_token(word.head())) {
                // Nothing is known of this token. spaCy would also pass over its index in all later
                // documents, and so count their right arcs there as missed.
                (Some(child), _) if !child.dep().is_set() => {}
                (Some(child), Some(head)) => {
                    arcs.insert((relation, (child.i(), head.i())));
                }
                _ => self.misaligned += 1,
            }
        }
        arcs
    }
}

/// A token's relation in lower case, unless it is punctuation.
fn scored_relation(token: Token<'_>) -> Option<&'static str> {
    let relation = Label::new(&lower(token.dep().as_str())).as_str();
    if IGNORED_RELATIONS.contains(&relation) { None } else { Some(relation) }
}

fn without_relations(arcs: &ArcSet) -> HashSet<(usize, usize)> {
    arcs.iter().map(|&(_, ends)| ends).collect()
}
