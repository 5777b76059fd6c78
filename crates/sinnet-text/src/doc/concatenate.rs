//! Making one document of several.

use foldhash::{HashMap, HashMapExt};
use sinnet_base::{Error, Result};

use super::{Doc, Iob, SpanGroup, Token, TokenRange};

impl Doc {
    /// These documents as one, as spaCy's `Doc.from_docs` joins them. There must be one or more.
    ///
    /// A space is put after each but the last, unless it ends in whitespace, and each starts a
    /// sentence. Tokens keep all their annotations, and span groups of one name are joined.
    /// Categories and token vectors belong to a whole text, so the result has none.
    pub fn concatenate(docs: &[Doc]) -> Result<Doc> {
        let Some((last, earlier)) = docs.split_last() else {
            return Err(Error::invalid("there are no documents to concatenate"));
        };
        let earlier_words = earlier.iter().flat_map(|doc| doc.tokens().map(word_before_next_doc));
        let last_words = last.tokens().map(word);
        let mut whole = Doc::from_words(last.vocab.clone(), earlier_words.chain(last_words))?;
        whole.has_unknown_spaces = docs.iter().any(Doc::has_unknown_spaces);

        let mut offset = 0;
        for doc in docs {
            whole.copy_annotations(doc, offset)?;
            offset += doc.len();
        }
        whole.span_groups = joined_groups(docs);
        Ok(whole)
    }

    /// Gives the tokens from `offset` on what those of `part` have.
    fn copy_annotations(&mut self, part: &Doc, offset: usize) -> Result<()> {
        let shift = offset as u32;
        for (index, source) in (offset..).zip(&part.tokens) {
            let lemma = self.add_string(source.lemma.of(&part.strings))?;
            let norm = self.add_string(source.norm.of(&part.strings))?;
            let token = &mut self.tokens[index];
            token.lemma = lemma;
            token.norm = norm;
            token.head = source.head + shift;
            token.left_edge = source.left_edge + shift;
            token.right_edge = source.right_edge + shift;
            token.annotation = source.annotation;
        }
        if !part.is_empty() {
            let first = self.annotation_mut(offset);
            first.sent_start = Some(true);
            // It would otherwise continue an entity of the document before it.
            if first.ent_iob == Iob::Inside {
                first.ent_iob = Iob::Begin;
            }
        }
        Ok(())
    }
}

/// A token's text, and whether a space follows it.
fn word(token: Token<'_>) -> (&str, bool) {
    (token.text(), !token.whitespace().is_empty())
}

/// The same, but with a space at the end of its document, unless it is whitespace itself.
fn word_before_next_doc(token: Token<'_>) -> (&str, bool) {
    let (text, has_space) = word(token);
    let is_last = token.i() + 1 == token.doc.len();
    (text, has_space || (is_last && !token.is_space()))
}

fn joined_groups(docs: &[Doc]) -> Vec<SpanGroup> {
    let mut groups: Vec<SpanGroup> = Vec::new();
    let mut position_of_name = HashMap::new();
    let mut offset = 0;
    for doc in docs {
        for part in &doc.span_groups {
            let position = *position_of_name.entry(&part.name).or_insert(groups.len());
            if position == groups.len() {
                groups.push(SpanGroup { name: part.name.clone(), ..SpanGroup::default() });
            }
            for span in &part.spans {
                let tokens = span.tokens.start + offset..span.tokens.end + offset;
                groups[position].spans.push(TokenRange { tokens, ..*span });
            }
            groups[position].scores.extend(&part.scores);
        }
        offset += doc.len();
    }
    // A group has a score for each span, or none at all.
    for group in &mut groups {
        if group.scores.len() != group.spans.len() {
            group.scores.clear();
        }
    }
    groups
}
