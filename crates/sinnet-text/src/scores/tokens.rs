//! Scores of single tokens: their borders, their attributes and their features.

use foldhash::{HashMap, HashSet};

use super::counts::{Counts, CountsByType, Summary};
use super::mistakes::{Differences, Item};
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
    fn add(&mut self, example: &Example<'_>) -> Differences {
        // Such a document was not tokenized, but given its gold tokens.
        if example.gold.has_unknown_spaces() {
            return Differences::default();
        }
        for word in example.predicted_words() {
            match example.gold_token(word) {
                Some(_) => self.within_one.true_positives += 1,
                None => self.within_one.false_positives += 1,
            }
        }
        self.exact.add_sets(&word_offsets(example.predicted), &word_offsets(example.gold));
        // They are not listed. Where one costs another score, it is among that metric's mistakes.
        Differences::default()
    }

    fn summary(&self) -> Summary {
        self.exact.into()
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
    by_tag: CountsByType,
}

impl Accuracy {
    pub(super) fn new(attribute: Attribute) -> Self {
        Self { attribute, by_tag: CountsByType::default() }
    }

    /// The label under which a token is counted. Other attributes have too many values to list.
    fn label_of(&self, token: Token<'_>) -> &'static str {
        match self.attribute {
            Attribute::Tag => token.tag().as_str(),
            Attribute::Pos => token.pos().as_str(),
            _ => "",
        }
    }
}

impl Tally for Accuracy {
    fn add(&mut self, example: &Example<'_>) -> Differences {
        let value = |token: Token<'_>| token.unchecked_id(self.attribute);
        let mut gold = HashMap::default();
        for token in example.gold.tokens().filter(|&token| value(token) != 0) {
            let item = Item::gold(self.label_of(token), token.as_span());
            gold.insert((token.i(), value(token)), item);
        }
        let mut predicted = HashMap::default();
        for word in example.predicted_words() {
            if let Some(truth) = example.gold_token(word)
                && value(truth) != 0
            {
                let item = Item::predicted_word(self.label_of(word), word, truth);
                predicted.insert((truth.i(), value(word)), item);
            }
        }
        self.by_tag.add_items(predicted, gold)
    }

    fn summary(&self) -> Summary {
        let mut summary = self.by_tag.summary();
        summary.by_label.retain(|(label, _)| !label.is_empty());
        summary
    }

    fn report(&self, scores: &mut Scores) {
        let key = format!("{}_acc", self.attribute.name().to_lowercase());
        let counts = self.by_tag.total();
        scores.insert(key, counts.unless_empty(counts.f_score()));
    }
}

/// Each morphological field by itself. As in spaCy, gold tokens without features are left out.
#[derive(Default)]
pub(super) struct Features {
    by_field: CountsByType,
}

impl Tally for Features {
    fn add(&mut self, example: &Example<'_>) -> Differences {
        let mut gold = HashMap::default();
        for token in example.gold.tokens() {
            for (field, values) in fields(token.morph()) {
                gold.insert((token.i(), field, values), Item::gold(field, token.as_span()));
            }
        }
        let mut predicted = HashMap::default();
        for word in example.predicted_words() {
            if let Some(truth) = example.gold_token(word)
                && !truth.morph().is_empty()
            {
                for (field, values) in fields(word.morph()) {
                    let item = Item::predicted_word(field, word, truth);
                    predicted.insert((truth.i(), field, values), item);
                }
            }
        }
        self.by_field.add_items(predicted, gold)
    }

    fn summary(&self) -> Summary {
        self.by_field.summary()
    }

    fn report(&self, scores: &mut Scores) {
        self.by_field.total().report("morph_micro", scores);
        scores.insert("morph_per_feat".into(), self.by_field.to_json());
    }
}
