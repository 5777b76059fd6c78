//! What follows from a document's text, tree and vectors, under spaCy's names.

use sinnet_base::Result;

use super::{Doc, Span, Token};
use crate::Attribute;
use crate::characters::Kind;

impl Doc {
    /// Like [`has_annotation`](Self::has_annotation), but whether every token has `attribute`.
    pub fn has_complete_annotation(&self, attribute: Attribute) -> bool {
        !attribute.is_annotation() || self.tokens().all(|token| token.unchecked_id(attribute) != 0)
    }
}

impl Token<'_> {
    /// Whether it ends a sentence, if that is known.
    pub fn is_sent_end(self) -> Option<bool> {
        match self.doc.tokens.get(self.i() + 1) {
            Some(next) => next.annotation.sent_start,
            None => Some(true),
        }
    }

    /// Whether it lacks a word vector. In a pipeline without any, every token does.
    pub fn is_oov(self) -> bool {
        !self.doc.vocab.vectors().is_some_and(|vectors| vectors.contains(self))
    }

    /// Whether `descendant` depends on it, directly or through other tokens.
    pub fn is_ancestor(self, descendant: Token<'_>) -> bool {
        let is_same_doc = std::ptr::eq(self.doc, descendant.doc);
        is_same_doc && descendant.ancestors().any(|ancestor| ancestor.i() == self.i())
    }

    /// The tokens that are coordinated with it, as the others in "red, green and blue" are.
    pub fn conjuncts(self) -> Vec<Self> {
        let mut first = self;
        while first.dep() == "conj" && !first.is_root() {
            first = first.head();
        }
        // The list is also the queue of a breadth-first search.
        let mut members = vec![first];
        let mut searched = 0;
        while let Some(&member) = members.get(searched) {
            members.extend(member.rights().filter(|child| child.dep() == "conj"));
            searched += 1;
        }
        members.retain(|member| member.i() != self.i());
        members
    }
}

impl<'a> Span<'a> {
    /// Its text, with the space after it if there is one.
    pub fn text_with_ws(self) -> &'a str {
        let bytes = self.bytes();
        let space = self.tokens().next_back().map_or("", Token::whitespace);
        &self.doc.text[bytes.start..bytes.end + space.len()]
    }

    /// Its tokens' lemmas, with spaces where the text has them, and no whitespace at either end.
    pub fn lemma(self) -> String {
        let mut joined = String::new();
        for token in self.tokens() {
            joined.push_str(token.lemma());
            joined.push_str(token.whitespace());
        }
        joined.trim_matches(|character| Kind::Space.contains(character)).into()
    }

    /// The whole sentences that it has tokens of. It fails if no component has found sentences.
    pub fn sents(self) -> Result<Vec<Span<'a>>> {
        let mut sentence = self.sent()?;
        let mut sentences = Vec::new();
        while sentence.end() < self.end() {
            sentences.push(sentence);
            sentence = self.doc.token(sentence.end()).as_span().sent()?;
        }
        if !sentence.is_empty() {
            sentences.push(sentence);
        }
        Ok(sentences)
    }

    /// The document's [noun chunks](Doc::noun_chunks) that lie wholly in this span.
    pub fn noun_chunks(self) -> Result<Vec<Span<'a>>> {
        let mut chunks = self.doc.noun_chunks()?;
        chunks.retain(|chunk| self.start() <= chunk.start() && chunk.end() <= self.end());
        Ok(chunks)
    }

    /// The tokens before it whose heads are in it. As in spaCy, its last token's children come first.
    pub fn lefts(self) -> impl Iterator<Item = Token<'a>> {
        let children = self.tokens().rev().flat_map(Token::lefts);
        children.filter(move |child| child.i() < self.start())
    }

    /// The tokens after it whose heads are in it.
    pub fn rights(self) -> impl Iterator<Item = Token<'a>> {
        let children = self.tokens().flat_map(Token::rights);
        children.filter(move |child| child.i() >= self.end())
    }

    /// The subtrees of its [`lefts`](Self::lefts), its own tokens, and the subtrees of its rights.
    pub fn subtree(self) -> Vec<Token<'a>> {
        let before = self.lefts().flat_map(Token::subtree);
        let after = self.rights().flat_map(Token::subtree);
        before.chain(self.tokens()).chain(after).collect()
    }

    /// The Euclidean length of its [vector](Self::vector).
    pub fn vector_norm(self) -> Result<f32> {
        let squares = self.vector()?.into_iter().map(|value| f64::from(value).powi(2));
        Ok(squares.fold(0.0, |sum, square| sum + square).sqrt() as f32)
    }
}
