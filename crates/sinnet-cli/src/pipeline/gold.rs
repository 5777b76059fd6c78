//! The gold documents that `evaluate` scores a pipeline on, and where each is in its file.

use std::io;
use std::path::Path;

use sinnet::{Error, Result};
use sinnet_data::{Encoding, Lines};
use sinnet_pipeline::Pipeline;
use sinnet_text::formats::annotations::{self, ReadOptions};
use sinnet_text::scores::Metric;
use sinnet_text::{Doc, Tokenizer, TokenizerRules, Vocab};

use super::options::print_notes;

#[derive(Default)]
pub(super) struct Gold {
    pub(super) docs: Vec<Doc>,
    /// For each document, the records of the file that it was joined from.
    parts: Vec<Vec<Part>>,
}

struct Part {
    first_token: usize,
    place: String,
}

impl Gold {
    /// Reads what the pipeline can be scored on, and prints what is amiss with the annotations.
    pub(super) fn read(
        path: &Path,
        pipeline: &Pipeline,
        encoding: Encoding,
        sentences_per_doc: usize,
    ) -> Result<Self> {
        let metrics = pipeline.scored_metrics()?;
        let mut options = ReadOptions::default();
        options.encoding = encoding;
        options.wants_entities = metrics.contains(&Metric::Entities);
        options.spans_key = metrics.into_iter().find_map(|metric| match metric {
            Metric::Spans { key, .. } => Some(key),
            _ => None,
        });
        let read = annotations::read(path, pipeline.tokenizer(), &options)?;
        if sentences_per_doc > 1 && !read.are_sentences {
            let problem = "--sentences-per-doc joins the sentences of CoNLL-U or CoNLL columns, \
                and this data has whole documents";
            return Err(Error::invalid(problem).at(path.display()));
        }
        print_notes(&read.notes);

        let mut gold = Self::default();
        let mut records = read.docs.into_iter().zip(read.places).peekable();
        while records.peek().is_some() {
            gold.push_joined(records.by_ref().take(sentences_per_doc))?;
        }
        Ok(gold)
    }

    /// Adds one document, from one or more records with their places.
    fn push_joined(&mut self, records: impl Iterator<Item = (Doc, String)>) -> Result<()> {
        let mut docs = Vec::new();
        let mut parts = Vec::new();
        let mut first_token = 0;
        for (doc, place) in records {
            parts.push(Part { first_token, place });
            first_token += doc.len();
            docs.push(doc);
        }
        // Concatenating would lose the categories of a document that stands alone.
        let whole = if docs.len() == 1 { docs.remove(0) } else { Doc::concatenate(&docs)? };
        self.docs.push(whole);
        self.parts.push(parts);
        Ok(())
    }

    /// The file and line of the record that holds a token of a document.
    pub(super) fn place(&self, doc: usize, token: usize) -> String {
        let parts = &self.parts[doc];
        let started = parts.partition_point(|part| part.first_token <= token);
        parts[started - 1].place.clone()
    }
}

/// The raw texts of a file of annotations.
pub(super) fn read_texts(path: &Path, encoding: Encoding) -> Result<Vec<String>> {
    // Only the texts are kept, so the language and its rules do not matter.
    let tokenizer = Tokenizer::new(Vocab::blank("xx")?, TokenizerRules::default())?;
    let mut options = ReadOptions::default();
    options.encoding = encoding;
    options.wants_entities = false;
    let docs = annotations::read(path, &tokenizer, &options)?.docs;
    Ok(docs.iter().map(|doc| doc.text().to_owned()).collect())
}

/// Whether its name is that of DocBin or CoNLL-U.
pub(crate) fn is_annotated_file(path: &Path) -> bool {
    has_extension(path, &[".spacy", ".conllu", ".conllup"])
}

/// Whether its name is that of CoNLL columns.
pub(super) fn is_columns_file(path: &Path) -> bool {
    has_extension(path, &[".conll", ".iob", ".iob2", ".bio"])
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    Lines::new(io::empty(), &path.to_string_lossy()).has_extension(extensions)
}
