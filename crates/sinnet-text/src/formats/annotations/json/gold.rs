//! Making the gold document of a record, and mending its spans on the way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::{HashSet, HashSetExt};
use sinnet_base::{Error, Result};

use super::offsets::{Evidence, Offsets, Unit};
use super::record::{Categories, Coverage, RawSpan, Record};
use super::tokens;
use crate::formats::annotations::checks::TokenBytes;
use crate::formats::annotations::collection::Collection;
use crate::formats::annotations::notes::{Problem, quote_span};
use crate::{Doc, Label, SpanGroup, TokenRange};

/// A span that has been found in its text.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Mark {
    bytes: Range<usize>,
    label: Label,
}

pub(super) struct Builder<'a, 'b> {
    record: &'a Record,
    offsets: Offsets<'a>,
    unit: Unit,
    /// What is to be said about the choice of that unit.
    unit_problem: Option<Problem>,
    place: &'a str,
    collection: &'a mut Collection<'b>,
}

impl<'a, 'b> Builder<'a, 'b> {
    pub(super) fn new(
        record: &'a Record,
        evidence: Evidence,
        usual_unit: Unit,
        place: &'a str,
        collection: &'a mut Collection<'b>,
    ) -> Self {
        let (unit, unit_problem) = match evidence {
            Evidence::Irrelevant => (Unit::CodePoints, None),
            Evidence::Unclear => (usual_unit, Some(Problem::UnclearOffsets)),
            Evidence::Suggests(unit) if unit != usual_unit => (unit, Some(Problem::UnclearOffsets)),
            Evidence::Proves(unit) | Evidence::Suggests(unit) => match unit {
                Unit::CodePoints => (unit, None),
                Unit::Utf16 => (unit, Some(Problem::Utf16Offsets)),
            },
        };
        Self { record, offsets: Offsets::new(&record.text), unit, unit_problem, place, collection }
    }

    /// Adds the document to the collection. All its spans also go to `group_for_all`.
    pub(super) fn add_doc(mut self, group_for_all: Option<&str>) -> Result<()> {
        let record = self.record;
        let marks = self.find_all(&record.spans)?;
        self.note_unit(&marks);
        let entities = self.without_overlaps(&marks);

        let mut groups = Vec::new();
        for (name, spans) in &record.groups {
            groups.push((name.as_str(), self.find_all(spans)?));
        }
        if let Some(name) = group_for_all
            && (record.coverage == Coverage::Complete || !marks.is_empty())
        {
            groups.push((name, marks));
        }
        let mut sentence_starts = Vec::new();
        for &start in &record.sentence_starts {
            let byte = self.offsets.byte(start, self.unit).map_err(|error| error.at("sents"))?;
            sentence_starts.push(byte);
        }

        let all_marks = entities.iter().chain(groups.iter().flat_map(|(_, marks)| marks));
        let mut doc = self.tokens_for(&Vec::from_iter(all_marks), &sentence_starts)?;
        let tokens = TokenBytes::of(&doc);
        set_sentences(&mut doc, &tokens, &sentence_starts);
        if record.coverage == Coverage::Complete {
            doc.set_ents(&[])?;
        }
        for entity in self.token_ranges(&entities, &tokens)? {
            doc.set_entity(&entity)?;
        }
        for (name, marks) in groups {
            let spans = self.token_ranges(&marks, &tokens)?;
            doc.set_span_group(SpanGroup { name: name.into(), spans, scores: Vec::new() })?;
        }
        if let Categories::Values(values) = &record.categories {
            doc.set_cats(values.iter().copied());
        }

        let index = self.collection.add(doc, self.place.into());
        if let Categories::Chosen(labels) = &record.categories {
            self.collection.choose(index, labels.clone());
        }
        if record.coverage == Coverage::NoneIfAnnotated {
            self.collection.mark_maybe_without_spans(index);
        }
        Ok(())
    }

    fn note(&mut self, problem: Problem, mark: &Mark) {
        let text = &self.record.text;
        self.collection.notes.add(problem, self.place, || describe(text, mark));
    }

    /// Shows the span that ends last, which a wrong unit would shift most.
    fn note_unit(&mut self, marks: &[Mark]) {
        if let Some(problem) = self.unit_problem
            && let Some(last) = marks.iter().max_by_key(|mark| mark.bytes.end)
        {
            self.note(problem, last);
        }
    }

    /// The spans in the text, trimmed and each once.
    fn find_all(&mut self, spans: &[RawSpan]) -> Result<Vec<Mark>> {
        let mut marks = Vec::new();
        let mut seen = HashSet::new();
        for (number, span) in (1..).zip(spans) {
            let bytes = self.find(span).map_err(|error| error.at(format!("span {number}")))?;
            let trimmed = self.offsets.trimmed(&bytes);
            for &label in &span.labels {
                let as_written = Mark { bytes: bytes.clone(), label };
                if trimmed.is_empty() {
                    self.note(Problem::Blank, &as_written);
                    continue;
                }
                if trimmed != bytes {
                    self.note(Problem::Trimmed, &as_written);
                }
                let mark = Mark { bytes: trimmed.clone(), label };
                if seen.insert(mark.clone()) {
                    marks.push(mark);
                } else {
                    self.note(Problem::Duplicate, &mark);
                }
            }
        }
        Ok(marks)
    }

    fn find(&mut self, span: &RawSpan) -> Result<Range<usize>> {
        let bytes = self.offsets.bytes(span.start..span.end, self.unit)?;
        if self.offsets.agrees(span, &bytes) {
            return Ok(bytes);
        }
        let bytes = self.offsets.find_near(span, &bytes)?;
        self.note(Problem::Moved, &Mark { bytes: bytes.clone(), label: span.labels[0] });
        Ok(bytes)
    }

    /// Of spans that overlap, the longest stays, then the leftmost, then the first in the file.
    fn without_overlaps(&mut self, marks: &[Mark]) -> Vec<Mark> {
        let mut longest_first = Vec::from_iter(marks);
        longest_first
            .sort_by_key(|mark| (Reverse(self.offsets.length(&mark.bytes)), mark.bytes.start));
        let mut kept_by_start: BTreeMap<usize, &Mark> = BTreeMap::new();
        for mark in longest_first {
            let nearest = kept_by_start.range(..mark.bytes.end).next_back();
            match nearest {
                Some((_, kept)) if kept.bytes.end > mark.bytes.start => {
                    self.note_overlap(mark, kept)
                }
                _ => {
                    kept_by_start.insert(mark.bytes.start, mark);
                }
            }
        }
        kept_by_start.into_values().cloned().collect()
    }

    fn note_overlap(&mut self, mark: &Mark, kept: &Mark) {
        if !self.collection.options.wants_entities {
            return;
        }
        let text = &self.record.text;
        self.collection.notes.add(Problem::Overlap, self.place, || {
            format!("{} overlaps {}", describe(text, mark), describe(text, kept))
        });
    }

    /// The record's own tokens, or else the tokenizer's, split where spans and sentences need it.
    fn tokens_for(&mut self, marks: &[&Mark], sentence_starts: &[usize]) -> Result<Doc> {
        let text = &self.record.text;
        let tokenized = self.collection.tokenizer.tokenize(text)?;
        let tokens = TokenBytes::of(&tokenized);
        let mut cuts = BTreeSet::from_iter(sentence_starts.iter().copied());
        let mut missed = HashSet::new();
        for mark in marks {
            if tokens.covering(&mark.bytes) != mark.bytes && missed.insert(mark) {
                cuts.extend([mark.bytes.start, mark.bytes.end]);
                let describe = || tokens.describe_miss(text, &mark.bytes, mark.label);
                self.collection.notes.add(Problem::Misaligned, self.place, describe);
            }
        }
        if self.record.tokens.is_empty() {
            return split_tokens(tokenized, &cuts);
        }
        tokens::to_doc(&self.record.tokens, &self.offsets, tokenized.vocab())
    }

    fn token_ranges(&self, marks: &[Mark], tokens: &TokenBytes) -> Result<Vec<TokenRange>> {
        let mut ranges = Vec::new();
        for mark in marks {
            // Tokens with tags or a parse cannot be split without making some up.
            if tokens.covering(&mark.bytes) != mark.bytes {
                let span = tokens.describe_miss(&self.record.text, &mark.bytes, mark.label);
                return Err(Error::invalid(format!("{span} misses the record's own tokens")));
            }
            ranges.push(TokenRange::new(tokens.indices(&mark.bytes), mark.label));
        }
        Ok(ranges)
    }
}

fn describe(text: &str, mark: &Mark) -> String {
    quote_span(&text[mark.bytes.clone()], mark.label)
}

/// A document of the same text, with a token border at each of `cuts` that lies inside a token.
fn split_tokens(doc: Doc, cuts: &BTreeSet<usize>) -> Result<Doc> {
    let mut words = Vec::new();
    for token in doc.tokens() {
        let Range { mut start, end } = token.bytes();
        for &cut in cuts.range(start + 1..end) {
            words.push((&doc.text()[start..cut], false));
            start = cut;
        }
        words.push((&doc.text()[start..end], !token.whitespace().is_empty()));
    }
    if words.len() == doc.len() {
        return Ok(doc);
    }
    Doc::from_words(doc.vocab().clone(), words)
}

fn set_sentences(doc: &mut Doc, tokens: &TokenBytes, starts: &[usize]) {
    if starts.is_empty() {
        return;
    }
    for index in 0..doc.len() {
        doc.annotation_mut(index).sent_start = Some(index == 0);
    }
    for &start in starts {
        if let Some(first) = tokens.indices(&(start..doc.text().len())).next() {
            doc.annotation_mut(first).sent_start = Some(true);
        }
    }
}
