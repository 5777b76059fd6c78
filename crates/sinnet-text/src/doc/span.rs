//! Reading a stretch of tokens.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sinnet_base::{Error, Result};

use super::{Doc, Token};
use crate::Label;

/// A span without its document, as components make and store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TokenRange {
    /// The indices of its tokens.
    pub tokens: Range<usize>,
    /// What it is, such as `ORG`.
    pub label: Label,
    /// The id that an entity ruler's pattern gave it.
    pub id: Label,
}

impl TokenRange {
    /// These tokens with a label and no id.
    pub fn new(tokens: Range<usize>, label: Label) -> Self {
        Self { tokens, label, id: Label::NONE }
    }
}

/// The spans that a span categorizer found. They may overlap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpanGroup {
    /// Its key among the document's groups, such as `sc`.
    pub name: String,
    /// The spans. [`Doc::span_of`] reads one.
    pub spans: Vec<TokenRange>,
    /// The score of each span, or none at all.
    pub scores: Vec<f32>,
}

/// What [`Doc::char_span`] does with an offset inside a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// Gives no span.
    Strict,
    /// Leaves that token out.
    Contract,
    /// Takes that token in.
    Expand,
}

/// A view of consecutive tokens of a [`Doc`].
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(super) doc: &'a Doc,
    start: usize,
    end: usize,
    label: Label,
    id: Label,
}

impl Doc {
    /// These tokens, without a label.
    pub fn span(&self, tokens: Range<usize>) -> Span<'_> {
        self.span_of(&TokenRange::new(tokens, Label::NONE))
    }

    /// All tokens.
    pub fn as_span(&self) -> Span<'_> {
        self.span(0..self.len())
    }

    /// A view of `range` in this document.
    pub fn span_of(&self, range: &TokenRange) -> Span<'_> {
        let Range { start, end } = range.tokens;
        assert!(
            start <= end && end <= self.len(),
            "no span {start}..{end} in {} tokens",
            self.len()
        );
        Span { doc: self, start, end, label: range.label, id: range.id }
    }

    /// The tokens between two offsets in code points, if there are such.
    pub fn char_span(&self, characters: Range<usize>, alignment: Alignment) -> Option<Span<'_>> {
        let first = self.token_at(characters.start)?;
        let last = self.token_at(characters.end.checked_sub(1)?)?;
        let mut start = first.i();
        let mut end = last.i() + 1;
        match alignment {
            Alignment::Strict => {
                if first.idx() != characters.start || last.end_idx() != characters.end {
                    return None;
                }
            }
            Alignment::Contract => {
                start += usize::from(first.idx() < characters.start);
                end -= usize::from(characters.end < last.end_idx());
                if start >= end {
                    return None;
                }
            }
            // The space after a token is no reason to take it in.
            Alignment::Expand => start += usize::from(characters.start == first.end_idx()),
        }
        if start <= end { Some(self.span(start..end)) } else { None }
    }

    /// The token that has this code point in its text or as its space.
    fn token_at(&self, offset: usize) -> Option<Token<'_>> {
        let started = self.tokens.partition_point(|token| token.idx as usize <= offset);
        let token = self.token(started.checked_sub(1)?);
        if offset < token.end_idx() + token.whitespace().len() { Some(token) } else { None }
    }

    /// The groups of spans.
    pub fn span_groups(&self) -> &[SpanGroup] {
        &self.span_groups
    }

    /// Adds a group, in place of any with its name.
    pub fn set_span_group(&mut self, group: SpanGroup) -> Result<()> {
        for span in &group.spans {
            self.check_range(&span.tokens)?;
        }
        if !group.scores.is_empty() && group.scores.len() != group.spans.len() {
            return Err(Error::mismatch("a score for each span", group.scores.len()));
        }
        match self.span_groups.iter_mut().find(|known| known.name == group.name) {
            Some(known) => *known = group,
            None => self.span_groups.push(group),
        }
        Ok(())
    }

    pub(super) fn check_range(&self, tokens: &Range<usize>) -> Result<()> {
        if tokens.start > tokens.end || tokens.end > self.len() {
            return Err(Error::invalid(format!("{} tokens have no span {tokens:?}", self.len())));
        }
        Ok(())
    }
}

impl<'a> Span<'a> {
    /// The document that it is in.
    pub fn doc(self) -> &'a Doc {
        self.doc
    }

    /// The index of its first token.
    pub fn start(self) -> usize {
        self.start
    }

    /// The index after its last token.
    pub fn end(self) -> usize {
        self.end
    }

    /// The number of tokens.
    pub fn len(self) -> usize {
        self.end - self.start
    }

    /// Whether it has no tokens.
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// What it is, such as `ORG`.
    pub fn label(self) -> Label {
        self.label
    }

    /// The id that an entity ruler's pattern gave it.
    pub fn id(self) -> Label {
        self.id
    }

    /// This span without its document.
    pub fn to_range(self) -> TokenRange {
        TokenRange { tokens: self.start..self.end, label: self.label, id: self.id }
    }

    /// Its tokens.
    pub fn tokens(self) -> impl ExactSizeIterator<Item = Token<'a>> + DoubleEndedIterator + Clone {
        (self.start..self.end).map(move |index| self.doc.token(index))
    }

    /// Its text, without the space after it.
    pub fn text(self) -> &'a str {
        &self.doc.text[self.bytes()]
    }

    /// Where it is in the document's text, in bytes.
    pub fn bytes(self) -> Range<usize> {
        let first = self.doc.tokens.get(self.start);
        let start = first.map_or(self.doc.text.len(), |token| token.bytes.start as usize);
        start..self.tokens().next_back().map_or(start, |last| last.bytes().end)
    }

    /// The offset of its start, in code points.
    pub fn start_char(self) -> usize {
        match self.doc.tokens.get(self.start) {
            Some(first) => first.idx as usize,
            None => self.doc.text.chars().count(),
        }
    }

    /// The offset of its end, in code points.
    pub fn end_char(self) -> usize {
        self.tokens().next_back().map_or_else(|| self.start_char(), Token::end_idx)
    }

    /// The sentence in which it starts. It fails if no component has found sentences.
    pub fn sent(self) -> Result<Span<'a>> {
        let doc = self.doc;
        doc.expect_sentences()?;
        if doc.is_empty() {
            return Ok(doc.as_span());
        }
        let inside = self.start.min(doc.len() - 1);
        let ends_sentence = |&index: &usize| doc.token(index).ends_sentence();
        let start = (0..inside).rfind(ends_sentence).map_or(0, |previous| previous + 1);
        let last = (inside..doc.len()).find(ends_sentence).unwrap_or(inside);
        Ok(doc.span(start..last + 1))
    }
}

impl fmt::Debug for Span<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Span({:?}, {:?})", self.text(), self.label)
    }
}
