//! Scores of single tokens: their borders, their attributes and their features.

use foldhash::HashSet;

use super::counts::{Counts, CountsByType};
use super::{Example, Scores, Tally};
use crate::morphology::fields;
use crate::{Attribute, Doc, Token};

#[derive(Default)]
pub(super) struct Tokenization {
    /// Here a predicted token is right if it lies within one gold token.
    within_one: Counts,
    exact: Counts,
}

impl Tally for Tokenization {
    fn add(&mut self, example: &Example<'_>) {
        // Such a document was not tokenized, but given its gold tokens.
        if example.gold.has_unknown_spaces() {
            return;
        }
        for word in example.predicted_words() {
            match example.gold_token(word) {
                Some(_) => self.within_one.true_positives += 1,
                None => self.within_one.false_positives += 1,
            }
        }
        self.exact.add_sets(&word_offsets(example.predicted), &word_offsets(example.gold));
    }

    fn report(&self, scores: &mut Scores) {
        let accuracy = self.within_one.unless_empty(self.within_one.precision());
        scores.insert("token_acc".into(), accuracy);
        self.exact.report("token", scores);
    }
}

fn word_offsets(doc: &Doc) -> HashSet<(usize, usize)> {
    let words = doc.tokens().filter(|token| !token.is_space());
    words.map(|word| (word.idx(), word.end_idx())).collect()
}

/// What spaCy calls accuracy is an F-score, since the two sides may have different tokens.
pub(super) struct Accuracy {
    attribute: Attribute,
    counts: Counts,
}

impl Accuracy {
    pub(super) fn new(attribute: Attribute) -> Self {
        Self { attribute, counts: Counts::default() }
    }
}

impl Tally for Accuracy {
    fn add(&mut self, example: &Example<'_>) {
        let value = |token: Token<'_>| token.unchecked_id(self.attribute);
        let annotated = example.gold.tokens().filter(|&token| value(token) != 0);
        let gold = annotated.map(|token| (token.i(), value(token))).collect();

        let mut predicted = HashSet::default();
        for word in example.predicted_words() {
            if let Some(truth) = example.gold_token(word)
                && value(truth) != 0
            {
                predicted.insert((truth.i(), value(word)));
            }
        }
        self.counts.add_sets(&predicted, &gold);
    }

    fn report(&self, scores: &mut Scores) {
        let key = format!("{}_acc", self.attribute.name().to_lowercase());
        scores.insert(key, self.counts.unless_empty(self.counts.f_score()));
    }
}

/// Each morphological field by itself. As in spaCy, gold tokens without features are left out.
#[derive(Default)]
pub(super) struct Features {
    by_field: CountsByType,
}

impl Tally for Features {
    fn add(&mut self, example: &Example<'_>) {
        let mut gold = HashSet::default();
        for token in example.gold.tokens() {
            gold.extend(fields(token.morph()).map(|(field, values)| (field, (token.i(), values))));
        }
        let mut predicted = HashSet::default();
        for word in example.predicted_words() {
            if let Some(truth) = example.gold_token(word)
                && !truth.morph().is_empty()
            {
                let features = fields(word.morph());
                predicted.extend(features.map(|(field, values)| (field, (truth.i(), values))));
            }
        }
        self.by_field.add_sets(&predicted, &gold);
    }

    fn report(&self, scores: &mut Scores) {
        self.by_field.total().report("morph_micro", scores);
        scores.insert("morph_per_feat".into(), self.by_field.to_json());
    }
}
