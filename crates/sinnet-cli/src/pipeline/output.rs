//! Writing a stream of documents as JSON Lines, CoNLL-U, DocBin or a page.

use std::io::{self, Write};
use std::path::Path;

use sinnet::ops::map_in_parallel;
use sinnet::{Error, Result};
use sinnet_text::Doc;
use sinnet_text::formats::docbin::DocBinWriter;
use sinnet_text::formats::{conllu, html};

use crate::inspect::shortened;
use crate::predict::Format;
use crate::stream::{Record, extension_of, output_error, write_fields};

/// The keys that a document's JSON can have.
const DOCUMENT_KEYS: [&str; 6] = ["text", "ents", "sents", "cats", "tokens", "spans"];
/// A longer document goes straight to the output, since its JSON is tens of times its text.
const MAX_BUFFERED_TOKENS: usize = 50_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OutputFormat {
    JsonLines,
    Conllu,
    DocBin,
    Html,
}

impl OutputFormat {
    /// What `--format` says, or else the extension of the output file.
    pub(super) fn choose(format: Option<Format>, path: Option<&Path>) -> Result<Self> {
        let extension = extension_of(path)?;
        match (format, extension.as_str()) {
            (Some(Format::Jsonl), _) | (None, "" | "jsonl" | "ndjson") => Ok(Self::JsonLines),
            (Some(Format::Conllu), _) | (None, "conllu") => Ok(Self::Conllu),
            (Some(Format::Docbin), _) | (None, "spacy") => Ok(Self::DocBin),
            (Some(Format::Html), _) | (None, "html" | "htm") => Ok(Self::Html),
            (Some(Format::Text | Format::Words | Format::Conll), _) => Err(Error::invalid(
                "with a spaCy pipeline, --format names the output: jsonl, conllu, docbin or html. \
                 To read a text from each line, pass --each line",
            )),
            (None, _) => Err(Error::invalid(format!(
                "the extension {extension:?} names no format: \
                 use .jsonl, .conllu, .spacy or .html, or pass --format"
            ))
            .at("--output")),
        }
    }
}

/// A document, and where it is from.
struct Entry<'a> {
    /// Its position in the whole output, from 1.
    number: usize,
    record: &'a Record,
    doc: &'a Doc,
}

/// Writes one document in a format that is a stream of them.
type WriteDoc = fn(&Entry<'_>, &mut dyn Write) -> Result<()>;

pub(super) struct Output<W> {
    destination: W,
    body: Body,
    doc_count: usize,
}

enum Body {
    Streamed {
        write_doc: WriteDoc,
        ending: &'static str,
    },
    /// The format starts with what all documents have in common, so it is written at the end.
    DocBin(Box<DocBinWriter>),
}

impl<W: Write> Output<W> {
    pub(super) fn start(format: OutputFormat, title: &str, mut destination: W) -> Result<Self> {
        let body = match format {
            OutputFormat::JsonLines => Body::Streamed { write_doc: write_json, ending: "" },
            OutputFormat::Conllu => Body::Streamed { write_doc: write_conllu, ending: "" },
            OutputFormat::DocBin => Body::DocBin(Box::new(DocBinWriter::new())),
            OutputFormat::Html => {
                destination.write_all(html::page_start(title).as_bytes()).map_err(output_error)?;
                Body::Streamed { write_doc: write_html, ending: html::PAGE_END }
            }
        };
        Ok(Self { destination, body, doc_count: 0 })
    }

    /// Writes the document of each record, and flushes.
    pub(super) fn write_round(&mut self, records: &[Record], docs: &[Doc]) -> Result<()> {
        match &mut self.body {
            Body::Streamed { write_doc, .. } => {
                let mut entries = Vec::with_capacity(docs.len());
                for (record, doc) in records.iter().zip(docs) {
                    self.doc_count += 1;
                    entries.push(Entry { number: self.doc_count, record, doc });
                }
                write_all(*write_doc, &entries, &mut self.destination).map_err(output_error)
            }
            Body::DocBin(writer) => docs.iter().try_for_each(|doc| writer.add(doc)),
        }
    }

    pub(super) fn finish(mut self) -> Result<()> {
        match self.body {
            Body::Streamed { ending, .. } => {
                self.destination.write_all(ending.as_bytes()).map_err(output_error)?;
            }
            Body::DocBin(writer) => writer.finish(&mut self.destination).map_err(output_error)?,
        }
        self.destination.flush().map_err(output_error)
    }
}

/// Formats the documents on all threads, and writes them in order.
fn write_all(write_doc: WriteDoc, entries: &[Entry<'_>], output: &mut dyn Write) -> Result<()> {
    let to_bytes = |entry: &Entry<'_>| -> Result<Option<Vec<u8>>> {
        if entry.doc.len() > MAX_BUFFERED_TOKENS {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        write_doc(entry, &mut bytes)?;
        Ok(Some(bytes))
    };
    for (entry, bytes) in entries.iter().zip(map_in_parallel(entries, to_bytes)?) {
        match bytes? {
            Some(bytes) => output.write_all(&bytes)?,
            None => write_doc(entry, output)?,
        }
    }
    Ok(output.flush()?)
}

/// One object, with the record's fields and then the document's.
fn write_json(entry: &Entry<'_>, output: &mut dyn Write) -> Result<()> {
    let Entry { record, doc, .. } = *entry;
    if record.fields.is_empty() {
        serde_json::to_writer(&mut *output, doc).map_err(io::Error::from)?;
    } else {
        output.write_all(b"{")?;
        write_fields(record, &DOCUMENT_KEYS, output)?;
        let object = serde_json::to_vec(doc).map_err(io::Error::from)?;
        let without_opening_brace = &object[1..];
        output.write_all(without_opening_brace)?;
    }
    Ok(output.write_all(b"\n")?)
}

/// A document without words has no place in CoNLL-U, so the numbers tie the others to the input.
fn write_conllu(entry: &Entry<'_>, mut output: &mut dyn Write) -> Result<()> {
    conllu::write_numbered(entry.doc, entry.number, &mut output)
}

fn write_html(entry: &Entry<'_>, output: &mut dyn Write) -> Result<()> {
    let Entry { record, doc, .. } = *entry;
    let mut caption = format!("line {}", record.line);
    for (name, value) in &record.fields {
        let value: String = serde_json::from_str(value).unwrap_or_else(|_| value.clone());
        caption += &format!(" · {name}: {}", shortened(&value, "…"));
    }
    Ok(output.write_all(html::page_entry(doc, &caption).as_bytes())?)
}
