//! Matching the tokens of two tokenizations of one text.

use std::ops::Range;

use sinnet_base::{Error, Result};

use crate::Doc;
use crate::characters::Kind;

/// For each token of one document, the tokens of another with which it shares characters.
///
/// Case does not matter, and whitespace that only one side has is passed over.
#[derive(Clone, Debug)]
pub struct TokenAlignment {
    /// The other document's tokens for the first token, then those for the second, and so on.
    targets: Vec<usize>,
    /// Where each token's part of `targets` starts, and where the last one ends.
    starts: Vec<usize>,
}

/// A character in lower case, with the index of its token.
#[derive(Clone, Copy)]
struct Character {
    value: char,
    token: usize,
}

impl TokenAlignment {
    /// Aligns the tokens of `source` to those of `target`, in time linear in the text.
    pub fn new(source: &Doc, target: &Doc) -> Result<Self> {
        let pairs = overlapping_tokens(source, target)?;
        let mut starts = vec![0; source.len() + 1];
        for &(source_token, _) in &pairs {
            starts[source_token + 1] += 1;
        }
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        let targets = pairs.into_iter().map(|(_, target_token)| target_token).collect();
        Ok(Self { targets, starts })
    }

    /// The target's tokens for each of these tokens of the source, one list after another.
    pub fn of(&self, tokens: Range<usize>) -> &[usize] {
        &self.targets[self.starts[tokens.start]..self.starts[tokens.end]]
    }

    /// The source's tokens, from the first to the last that touches these tokens of the target.
    pub fn sources_of(&self, tokens: Range<usize>) -> Range<usize> {
        let first = self.targets.partition_point(|&target| target < tokens.start);
        let end = self.targets.partition_point(|&target| target < tokens.end);
        let source_at = |position| self.starts.partition_point(|&start| start <= position) - 1;
        let start = source_at(first);
        if first == end { start..start } else { start..source_at(end - 1) + 1 }
    }
}

/// The pairs of tokens that share a character, in order.
fn overlapping_tokens(source: &Doc, target: &Doc) -> Result<Vec<(usize, usize)>> {
    let is_space = |character: Character| Kind::Space.contains(character.value);
    let mut source_characters = characters(source).peekable();
    let mut target_characters = characters(target).peekable();
    let mut pairs = Vec::with_capacity(source.len());
    loop {
        match (source_characters.peek().copied(), target_characters.peek().copied()) {
            (None, None) => return Ok(pairs),
            (Some(left), Some(right)) if left.value == right.value => {
                let pair = (left.token, right.token);
                if pairs.last() != Some(&pair) {
                    pairs.push(pair);
                }
                source_characters.next();
                target_characters.next();
            }
            (Some(left), _) if is_space(left) => {
                source_characters.next();
            }
            (_, Some(right)) if is_space(right) => {
                target_characters.next();
            }
            (left, right) => {
                let left = describe(source, left);
                let right = describe(target, right);
                return Err(Error::invalid(format!(
                    "the texts differ: one has {left} where the other has {right}"
                )));
            }
        }
    }
}

fn characters(doc: &Doc) -> impl Iterator<Item = Character> {
    doc.tokens().flat_map(|token| {
        let lower = token.text().chars().flat_map(char::to_lowercase);
        // A capital sigma has two small forms.
        let folded = lower.map(|value| if value == 'ς' { 'σ' } else { value });
        folded.map(move |value| Character { value, token: token.i() })
    })
}

fn describe(doc: &Doc, place: Option<Character>) -> String {
    match place {
        Some(character) => format!("{:?}", doc.token(character.token).text()),
        None => "its end".into(),
    }
}
