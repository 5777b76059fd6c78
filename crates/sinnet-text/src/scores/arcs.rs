//! Attachment scores of a dependency parse.

use foldhash::{HashMap, HashSet};

use super::counts::{Counts, CountsByType, Summary};
use super::mistakes::{Differences, Item};
use super::{Example, Scores, Tally};
use crate::characters::lower;
use crate::{Label, Token};

/// The relations of punctuation, which is not scored.
const IGNORED_RELATIONS: [&str; 2] = ["p", "punct"];

/// Arcs, by their relations and the gold indices of a token and its head.
type ArcSet = HashMap<(&'static str, (usize, usize)), Item>;

#[derive(Default)]
pub(super) struct Arcs {
    unlabelled: Counts,
    by_relation: CountsByType,
    /// The predicted arcs with an end that is not within one gold token. They are all wrong.
    misaligned: usize,
    has_gold: bool,
}

impl Tally for Arcs {
    fn add(&mut self, example: &Example<'_>) -> Differences {
        let gold = self.gold_arcs(example);
        let (predicted, misaligned) = predicted_arcs(example);
        self.misaligned += misaligned.len();
        self.unlabelled.add_sets(&without_relations(&predicted), &without_relations(&gold));
        let mut differences = self.by_relation.add_items(predicted, gold);
        differences.predicted.extend(misaligned);
        differences
    }

    fn summary(&self) -> Summary {
        let mut summary = self.by_relation.summary();
        summary.total = self.with_misaligned(summary.total);
        summary
    }

    fn report(&self, scores: &mut Scores) {
        let f_score = |aligned: Counts| {
            let counts = self.with_misaligned(aligned);
            counts.unless_empty(counts.f_score())
        };
        scores.insert("dep_uas".into(), f_score(self.unlabelled));
        scores.insert("dep_las".into(), f_score(self.by_relation.total()));
        scores.insert("dep_las_per_type".into(), self.by_relation.to_json());
    }
}

impl Arcs {
    fn with_misaligned(&self, mut counts: Counts) -> Counts {
        if self.has_gold {
            counts.false_positives += self.misaligned;
        }
        counts
    }

    fn gold_arcs(&mut self, example: &Example<'_>) -> ArcSet {
        let mut arcs = ArcSet::default();
        for token in example.gold.tokens() {
            if !token.dep().is_set() {
                continue;
            }
            self.has_gold = true;
            if let Some(relation) = scored_relation(token) {
                let item = Item::gold(relation, token.as_span());
                arcs.insert((relation, (token.i(), token.head().i())), item);
            }
        }
        arcs
    }
}

/// The predicted arcs between gold tokens, and the misaligned ones.
fn predicted_arcs(example: &Example<'_>) -> (ArcSet, Vec<Item>) {
    let mut arcs = ArcSet::default();
    let mut misaligned = Vec::new();
    for word in example.predicted_words() {
        let Some(relation) = scored_relation(word) else { continue };
        match (example.gold_token(word), example.gold_token(word.head())) {
            // Nothing is known of this token. spaCy would also pass over its index in all later
            // documents, and so count their right arcs there as missed.
            (Some(child), _) if !child.dep().is_set() => {}
            (Some(child), Some(head)) => {
                let item = Item::predicted_word(relation, word, child);
                arcs.insert((relation, (child.i(), head.i())), item);
            }
            _ => {
                let gold_tokens = example.gold_range(word.as_span()).unwrap_or_default();
                misaligned.push(Item::predicted(relation, word.as_span(), gold_tokens));
            }
        }
    }
    (arcs, misaligned)
}

/// A token's relation in lower case, unless it is punctuation.
fn scored_relation(token: Token<'_>) -> Option<&'static str> {
    let relation = Label::new(&lower(token.dep().as_str())).as_str();
    if IGNORED_RELATIONS.contains(&relation) { None } else { Some(relation) }
}

fn without_relations(arcs: &ArcSet) -> HashSet<(usize, usize)> {
    arcs.keys().map(|&(_, ends)| ends).collect()
}
