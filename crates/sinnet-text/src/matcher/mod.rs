//! Finding spaCy's token patterns in a document.

mod condition;
mod pattern;
mod phrases;

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use pattern::{Pattern, Quantifier};
pub use phrases::PhraseMatcher;
use serde_json::Value as Json;
use sinnet_base::{Error, Result};

use crate::{Attribute, Doc, Vocab};

const MAX_MATCHES: usize = 4_000_000;
const MAX_MATCHES_PER_TOKEN: usize = 64;

/// A place where a rule's pattern fits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    /// The number that the pattern was added with.
    pub rule: usize,
    /// The tokens that it covers, which are one or more.
    pub tokens: Range<usize>,
}

/// Finds token patterns, written as for spaCy's `Matcher`.
///
/// ```
/// use serde_json::json;
/// use sinnet_text::{Doc, Match, Matcher, Vocab};
///
/// let vocab = Vocab::blank("en")?;
/// let mut matcher = Matcher::new(vocab.clone());
/// matcher.add(0, &json!([{"LIKE_NUM": true}, {"LOWER": {"IN": ["km", "miles"]}}]))?;
///
/// let doc = Doc::from_words(vocab, [("Only", true), ("ten", true), ("miles", false)])?;
/// assert_eq!(matcher.find(&doc)?, [Match { rule: 0, tokens: 1..3 }]);
/// # Ok::<(), sinnet_base::Error>(())
/// ```
pub struct Matcher {
    vocab: Arc<Vocab>,
    /// Each with its rule.
    patterns: Vec<(usize, Pattern)>,
    compared_attributes: Vec<Attribute>,
    /// The patterns whose first token must have some value, by that attribute and value. A token
    /// then tries only the few patterns that it can start.
    indexed: HashMap<(Attribute, u64), Vec<usize>>,
    indexed_attributes: Vec<Attribute>,
    /// The other patterns, which every token tries.
    unindexed: Vec<usize>,
}

impl Matcher {
    /// A matcher without patterns, for documents with this vocabulary.
    pub fn new(vocab: Arc<Vocab>) -> Self {
        Self {
            vocab,
            patterns: Vec::new(),
            compared_attributes: Vec::new(),
            indexed: HashMap::default(),
            indexed_attributes: Vec::new(),
            unindexed: Vec::new(),
        }
    }

    /// Adds a pattern, which is a list with an object for each token. It fails on anything that
    /// Sinnet would not match as spaCy does.
    pub fn add(&mut self, rule: usize, pattern: &Json) -> Result<()> {
        let pattern = Pattern::parse(pattern, &self.vocab)?;
        for attribute in pattern.compared_attributes() {
            add_once(&mut self.compared_attributes, attribute);
        }
        let position = self.patterns.len();
        match pattern.first_values() {
            Some((attribute, values)) => {
                add_once(&mut self.indexed_attributes, attribute);
                for value in values {
                    self.indexed.entry((attribute, value)).or_default().push(position);
                }
            }
            None => self.unindexed.push(position),
        }
        self.patterns.push((rule, pattern));
        Ok(())
    }

    /// The attributes that its patterns compare with a plain value, as in `{"POS": "NOUN"}`.
    pub fn compared_attributes(&self) -> &[Attribute] {
        &self.compared_attributes
    }

    /// Every distinct match, ordered by rule, start and end.
    ///
    /// A repeat such as `+` matches every part of a run of tokens, so a run of thousands has millions
    /// of matches. It fails with more than four million, and 64 for each token.
    pub fn find(&self, doc: &Doc) -> Result<Vec<Match>> {
        let limit = MAX_MATCHES + MAX_MATCHES_PER_TOKEN * doc.len();
        let mut matches = Vec::new();
        let mut search = Search::default();
        for token in doc.tokens() {
            let starting_with = |&attribute: &Attribute| {
                self.indexed.get(&(attribute, token.unchecked_id(attribute)))
            };
            let indexed = self.indexed_attributes.iter().filter_map(starting_with).flatten();
            for &position in indexed.chain(&self.unindexed) {
                let (rule, pattern) = &self.patterns[position];
                let start = token.i();
                search.run(pattern, doc, start, |end| {
                    matches.push(Match { rule: *rule, tokens: start..end });
                });
                if matches.len() > limit {
                    let message = format!("the patterns pass the limit of {limit} matches");
                    return Err(Error::invalid(message));
                }
            }
        }
        matches.sort_unstable_by_key(|found| (found.rule, found.tokens.start, found.tokens.end));
        matches.dedup();
        Ok(matches)
    }
}

fn add_once(attributes: &mut Vec<Attribute>, attribute: Attribute) {
    if !attributes.contains(&attribute) {
        attributes.push(attribute);
    }
}

/// Follows all ways through a pattern at once. It keeps its memory from one pattern to the next.
#[derive(Default)]
struct Search {
    /// The steps of the pattern that the coming token may fill, in ascending order. A number past
    /// the last step means that the pattern is complete.
    current: Vec<usize>,
    next: Vec<usize>,
}

impl Search {
    /// Calls `found` with the end of each match that starts at the token `start`.
    fn run(&mut self, pattern: &Pattern, doc: &Doc, start: usize, mut found: impl FnMut(usize)) {
        self.next.clear();
        reach(pattern, 0, &mut self.next);
        for index in start..doc.len() {
            std::mem::swap(&mut self.current, &mut self.next);
            self.next.clear();
            for &position in &self.current {
                let Some(step) = pattern.steps.get(position) else { continue };
                if step.accepts(doc.token(index)) {
                    let stays = step.quantifier == Quantifier::Any;
                    reach(pattern, if stays { position } else { position + 1 }, &mut self.next);
                }
            }
            match self.next.last() {
                None => return,
                Some(&position) if position == pattern.steps.len() => found(index + 1),
                Some(_) => {}
            }
        }
    }
}

/// Adds `position` to the ascending `positions`, with those that skipping optional steps leads to.
fn reach(pattern: &Pattern, mut position: usize, positions: &mut Vec<usize>) {
    // An earlier step has skipped its way to this one already.
    if positions.last().is_some_and(|&last| last >= position) {
        return;
    }
    positions.push(position);
    while pattern.steps.get(position).is_some_and(|step| step.quantifier.may_skip()) {
        position += 1;
        positions.push(position);
    }
}
