//! A text with its right answers, which may be given on other tokens than the pipeline's.

use std::ops::Range;

use sinnet::{Error, Result};
use sinnet_text::scores::TokenAlignment;
use sinnet_text::{Attribute, Doc, Span, Token, Tokenizer};

use crate::evaluation::without_annotations;

/// One text to learn from or to be scored on.
pub struct Example {
    /// The text as the pipeline tokenizes it, without annotations.
    pub(super) doc: Doc,
    pub(super) gold: Doc,
    to_gold: TokenAlignment,
    /// Where it is in its file.
    pub(super) place: String,
    /// In a variant for rehearsal, whether each gold token is made up. A real example has no entries.
    pub(super) made_up: Vec<bool>,
}

impl Example {
    pub(super) fn new(gold: Doc, tokenizer: &Tokenizer, place: String) -> Result<Self> {
        Self::from_docs(without_annotations(&gold, tokenizer)?, gold, place)
    }

    pub(super) fn from_docs(doc: Doc, gold: Doc, place: String) -> Result<Self> {
        let to_gold = TokenAlignment::new(&doc, &gold)?;
        Ok(Self { doc, gold, to_gold, place, made_up: Vec::new() })
    }

    /// The number of tokens that the pipeline gets.
    pub fn token_count(&self) -> usize {
        self.doc.len()
    }

    /// The text with its right answers.
    pub fn gold(&self) -> &Doc {
        &self.gold
    }

    pub(super) fn locate(&self, error: Error) -> Error {
        error.at(&self.place)
    }

    /// The gold tokens with which the pipeline's token `index` shares characters.
    pub(super) fn gold_tokens(&self, index: usize) -> &[usize] {
        self.to_gold.of(index..index + 1)
    }

    /// The pipeline's tokens, from the first to the last that shares characters with these gold tokens.
    pub(super) fn own_tokens(&self, gold_tokens: Range<usize>) -> Range<usize> {
        self.to_gold.sources_of(gold_tokens)
    }

    /// What `read` gives for the gold tokens of the token `index`, if it has some and they agree.
    pub(super) fn gold_value<'a, T: PartialEq>(
        &'a self,
        index: usize,
        read: impl Fn(Token<'a>) -> T,
    ) -> Option<T> {
        let mut values = self.gold_tokens(index).iter().map(|&gold| read(self.gold.token(gold)));
        let first = values.next()?;
        if values.all(|value| value == first) { Some(first) } else { None }
    }

    /// The pipeline's tokens for a gold span, unless it begins or ends inside one.
    pub(super) fn tokens_of(&self, gold: Span<'_>) -> Option<Range<usize>> {
        self.free_tokens_of(gold, 0)
    }

    /// [`tokens_of`](Self::tokens_of), where those before `first_free` are taken. A span may do
    /// without one in which it has only whitespace.
    pub(super) fn free_tokens_of(&self, gold: Span<'_>, first_free: usize) -> Option<Range<usize>> {
        let own = self.own_tokens(gold.start()..gold.end());
        let tokens = own.start.max(first_free)..own.end;
        if tokens.is_empty() {
            return None;
        }
        let letters = |span: Span<'_>| span.text().trim().replace(' ', "").to_lowercase();
        if letters(self.doc.span(tokens.clone())) == letters(gold) { Some(tokens) } else { None }
    }

    /// Whether each token starts a sentence. That is unknown for all if the gold document has no
    /// sentences, or if one token lies in two.
    pub(super) fn sentence_starts(&self) -> Result<Option<Vec<bool>>> {
        if !self.gold.has_annotation(Attribute::SentStart) {
            return Ok(None);
        }
        let mut starts = vec![false; self.doc.len()];
        let mut first_free = 0;
        for sentence in self.gold.sents()? {
            let tokens = self.own_tokens(sentence.start()..sentence.end());
            if tokens.is_empty() {
                continue;
            }
            if tokens.start < first_free {
                return Ok(None);
            }
            starts[tokens.start] = true;
            first_free = tokens.end;
        }
        Ok(Some(starts))
    }
}
