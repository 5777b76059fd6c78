//! Looking over finished documents for what would spoil training.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use sinnet_base::Result;
use sinnet_data::composed;

use super::collection::Collection;
use super::notes::{Notes, Problem, quote, quote_span};
use crate::{Doc, Label, Span, Token};

pub(super) fn has_group(doc: &Doc, name: &str) -> bool {
    doc.span_groups().iter().any(|group| group.name == name)
}

/// Notes the spans of a document with tokens of its own that a model could never find.
pub(super) fn note_bad_borders(doc: &Doc, place: &str, collection: &mut Collection) -> Result<()> {
    let mut spans = if collection.options.wants_entities { doc.ents() } else { Vec::new() };
    for entity in &spans {
        let ends = [entity.tokens().next(), entity.tokens().next_back()];
        if ends.into_iter().flatten().any(Token::is_space) {
            let describe = || quote_span(entity.text(), entity.label());
            collection.notes.add(Problem::WhitespaceKept, place, describe);
        }
    }

    // Spans of the group that are entities too count once.
    let key = |span: &Span<'_>| (span.bytes(), span.label());
    let entities: HashSet<_> = spans.iter().map(key).collect();
    for group in doc.span_groups() {
        if collection.options.spans_key.as_ref() == Some(&group.name) {
            let members = group.spans.iter().map(|range| doc.span_of(range));
            spans.extend(members.filter(|span| !entities.contains(&key(span))));
        }
    }
    // Where the spaces are unknown, training keeps the file's tokens.
    if spans.is_empty() || doc.has_unknown_spaces() {
        return Ok(());
    }
    let tokens = TokenBytes::of(&collection.tokenizer.tokenize(doc.text())?);
    for span in spans {
        if tokens.covering(&span.bytes()) != span.bytes() {
            let describe = || tokens.describe_miss(doc.text(), &span.bytes(), span.label());
            collection.notes.add(Problem::Misaligned, place, describe);
        }
    }
    Ok(())
}

/// Where each token of a text is, in bytes.
pub(super) struct TokenBytes(Vec<Range<usize>>);

impl TokenBytes {
    pub(super) fn of(doc: &Doc) -> Self {
        Self(doc.tokens().map(Token::bytes).collect())
    }

    /// The indices of the tokens that have any of these bytes.
    pub(super) fn indices(&self, bytes: &Range<usize>) -> Range<usize> {
        let start = self.0.partition_point(|token| token.end <= bytes.start);
        let end = self.0.partition_point(|token| token.start < bytes.end);
        start..end.max(start)
    }

    /// The bytes of those tokens. They are the same bytes unless these miss token borders.
    pub(super) fn covering(&self, bytes: &Range<usize>) -> Range<usize> {
        let tokens = &self.0[self.indices(bytes)];
        match (tokens.first(), tokens.last()) {
            (Some(first), Some(last)) => first.start..last.end,
            _ => bytes.clone(),
        }
    }

    /// A span that misses token borders as the notes show it: `"Oslo" (CITY) in "Oslos"`.
    pub(super) fn describe_miss(&self, text: &str, bytes: &Range<usize>, label: Label) -> String {
        let whole_tokens = quote(&text[self.covering(bytes)]);
        format!("{} in {whole_tokens}", quote_span(&text[bytes.clone()], label))
    }
}

/// Notes labels such as `Org` beside `ORG`, which are nearly always a slip.
pub(super) fn note_similar_labels(docs: &[Doc], places: &[String], notes: &mut Notes) {
    let mut of_spans = Spellings::default();
    let mut of_categories = Spellings::default();
    for (doc, place) in docs.iter().zip(places) {
        for entity in doc.ents() {
            of_spans.add(entity.label(), place, notes);
        }
        for span in doc.span_groups().iter().flat_map(|group| &group.spans) {
            of_spans.add(span.label, place, notes);
        }
        // Every text has a value for every category, so only a positive one shows its place.
        for &(label, value) in doc.cats() {
            if value > 0.0 {
                of_categories.add(label, place, notes);
            }
        }
    }
}

#[derive(Default)]
struct Spellings<'a> {
    seen: HashSet<Label>,
    /// For each label in lower case and without whitespace around it, its first spelling and place.
    first: HashMap<String, (Label, &'a str)>,
}

impl<'a> Spellings<'a> {
    fn add(&mut self, label: Label, place: &'a str, notes: &mut Notes) {
        if !self.seen.insert(label) {
            return;
        }
        let folded = composed(label.as_str().trim()).to_lowercase();
        let (first, first_place) = *self.first.entry(folded).or_insert((label, place));
        if first != label {
            notes.add(Problem::SimilarLabels, place, || {
                format!(
                    "{} beside {} at {first_place}",
                    quote(label.as_str()),
                    quote(first.as_str())
                )
            });
        }
    }
}
