//! The documents read so far, and what only all of them together can settle.

use foldhash::{HashSet, HashSetExt};
use sinnet_base::{Error, Result};

use super::notes::Notes;
use super::{Annotations, ReadOptions, checks};
use crate::{Attribute, Doc, Label, Span, SpanGroup, Tokenizer};

/// Each text gets a value for each category, so their product needs a limit.
const MAX_CATEGORY_VALUES: usize = 100_000_000;

/// What the reader of each format adds to.
pub(super) struct Collection<'a> {
    pub(super) tokenizer: &'a Tokenizer,
    pub(super) options: &'a ReadOptions,
    pub(super) notes: Notes,
    docs: Vec<Doc>,
    places: Vec<String>,
    /// How many of the documents come from a format that has one for each sentence.
    sentence_count: usize,
    /// The documents that list their categories, each with that list.
    choices: Vec<(usize, Vec<Label>)>,
    /// The documents that have no spans if spans are what was annotated.
    maybe_without_spans: Vec<usize>,
}

impl<'a> Collection<'a> {
    pub(super) fn new(tokenizer: &'a Tokenizer, options: &'a ReadOptions) -> Self {
        Self {
            tokenizer,
            options,
            notes: Notes::default(),
            docs: Vec::new(),
            places: Vec::new(),
            sentence_count: 0,
            choices: Vec::new(),
            maybe_without_spans: Vec::new(),
        }
    }

    /// Adds a document, and returns its index.
    pub(super) fn add(&mut self, doc: Doc, place: String) -> usize {
        self.docs.push(doc);
        self.places.push(place);
        self.docs.len() - 1
    }

    /// Adds a document that came with its own tokens, and notes the spans that cannot be learned.
    pub(super) fn add_tokenized(&mut self, doc: Doc, place: String) -> Result<()> {
        checks::note_bad_borders(&doc, &place, self).map_err(|error| error.at(&place))?;
        self.add(doc, place);
        Ok(())
    }

    /// Adds a sentence of CoNLL-U or CoNLL.
    pub(super) fn add_sentence(&mut self, mut doc: Doc, place: String) -> Result<()> {
        self.copy_entities_to_group(&mut doc)?;
        self.sentence_count += 1;
        self.add_tokenized(doc, place)
    }

    /// If the options name a span group and the entities are known, makes them that group.
    pub(super) fn copy_entities_to_group(&self, doc: &mut Doc) -> Result<()> {
        let Some(name) = &self.options.spans_key else { return Ok(()) };
        if !doc.has_annotation(Attribute::EntIob) {
            return Ok(());
        }
        let spans = doc.ents().into_iter().map(Span::to_range).collect();
        doc.set_span_group(SpanGroup { name: name.clone(), spans, scores: Vec::new() })
    }

    /// Says that a document is in these categories, and in none of the others.
    pub(super) fn choose(&mut self, index: usize, labels: Vec<Label>) {
        self.choices.push((index, labels));
    }

    /// Says that a document has no spans, unless the files turn out to be about categories alone.
    pub(super) fn mark_maybe_without_spans(&mut self, index: usize) {
        self.maybe_without_spans.push(index);
    }

    pub(super) fn finish(mut self) -> Result<Annotations> {
        self.set_chosen_categories()?;
        self.settle_missing_spans()?;
        checks::note_similar_labels(&self.docs, &self.places, &mut self.notes);
        let notes = self.notes.into_lines();
        if self.docs.is_empty() {
            let reason = notes.first().map_or(String::new(), |note| format!(". {note}"));
            return Err(Error::invalid(format!("it has no annotated texts{reason}")));
        }
        let are_sentences = self.sentence_count == self.docs.len();
        Ok(Annotations { docs: self.docs, places: self.places, are_sentences, notes })
    }

    fn set_chosen_categories(&mut self) -> Result<()> {
        let mut distinct = HashSet::new();
        for (_, labels) in &self.choices {
            distinct.extend(labels.iter().copied());
        }
        for doc in &self.docs {
            distinct.extend(doc.cats().iter().map(|&(label, _)| label));
        }
        let mut all = Vec::from_iter(distinct);
        all.sort_unstable_by_key(|label| label.as_str());
        if self.choices.len().saturating_mul(all.len()) > MAX_CATEGORY_VALUES {
            return Err(Error::invalid(format!(
                "{} texts times {} categories pass the limit of {MAX_CATEGORY_VALUES}",
                self.choices.len(),
                all.len()
            )));
        }

        for (index, labels) in &self.choices {
            let chosen = HashSet::from_iter(labels);
            let values = all.iter().map(|label| (*label, f32::from(chosen.contains(label))));
            self.docs[*index].set_cats(values);
        }
        Ok(())
    }

    /// Tools write the same empty list for a text without spans and for one without categories.
    fn settle_missing_spans(&mut self) -> Result<()> {
        let has_spans = self.docs.iter().any(|doc| !doc.ents().is_empty());
        let has_categories = self.docs.iter().any(|doc| !doc.cats().is_empty());
        if has_categories && !has_spans {
            return Ok(());
        }
        for &index in &self.maybe_without_spans {
            let doc = &mut self.docs[index];
            doc.set_ents(&[])?;
            if let Some(name) = &self.options.spans_key
                && !checks::has_group(doc, name)
            {
                doc.set_span_group(SpanGroup { name: name.clone(), ..SpanGroup::default() })?;
            }
        }
        Ok(())
    }
}
