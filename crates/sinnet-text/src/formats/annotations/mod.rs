//! Gold documents from the files that people have.

use std::path::Path;

use sinnet_base::{Error, Result};
use sinnet_data::{Encoding, Lines};

use super::{conllu, docbin};
use crate::{Alignment, Doc, Label, TokenRange, Tokenizer};

/// How annotations are read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The encoding of text files.
    pub encoding: Encoding,
    /// The option that errors suggest for naming another encoding. It is `--encoding` by default.
    pub encoding_option: &'static str,
    /// The span group that gets all spans, overlapping ones too, for a span categorizer.
    pub spans_key: Option<String>,
    /// Whether entities are needed, as they are by default. If not, overlaps are no problem.
    pub wants_entities: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            encoding: Encoding::default(),
            encoding_option: "--encoding",
            spans_key: None,
            wants_entities: true,
        }
    }
}

/// The gold documents of a file or a folder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Annotations {
    /// The documents, in the order of the files.
    pub docs: Vec<Doc>,
    /// Where each document is, such as `train.jsonl:12` or `train.spacy, document 3`.
    pub places: Vec<String>,
    /// Whether each document is one sentence, as in CoNLL-U and CoNLL.
    pub are_sentences: bool,
    /// Lines to print: for each kind of problem its count, what was done, and the first cases.
    pub notes: Vec<String>,
}

/// Reads a file, or the files under a folder.
pub fn read(path: &Path, tokenizer: &Tokenizer, options: &ReadOptions) -> Result<Annotations> {
    if path.is_dir() || path.extension() == Some("spacy".as_ref()) {
        let docs = docbin::read(path, tokenizer.vocab())?;
        let places = (1..=docs.len()).map(|n| format!("{}, document {n}", path.display())).collect();
        return Ok(Annotations { docs, places, are_sentences: false, notes: Vec::new() });
    }
    let lines = Lines::open(path)?.with_encoding(options.encoding, options.encoding_option);
    read_lines(lines, tokenizer, options)
}

/// Reads any format but DocBin. The encoding is the one that `lines` has.
pub fn read_lines(
    mut lines: Lines<'_>,
    tokenizer: &Tokenizer,
    _options: &ReadOptions,
) -> Result<Annotations> {
    let name = lines.name().to_owned();
    if sinnet_data::conllu::is_conllu(&mut lines)? {
        let docs = conllu::read(lines, tokenizer.vocab())?;
        let places = (1..=docs.len()).map(|n| format!("{name}, sentence {n}")).collect();
        return Ok(Annotations { docs, places, are_sentences: true, notes: Vec::new() });
    }
    let mut docs = Vec::new();
    let mut places = Vec::new();
    while let Some(line) = lines.next_line()? {
        if !line.is_blank() {
            let doc = json_doc(&line.text, tokenizer);
            docs.push(doc.map_err(|error| lines.locate(line.number, error))?);
            places.push(format!("{name}:{}", line.number));
        }
    }
    Ok(Annotations { docs, places, are_sentences: false, notes: Vec::new() })
}

fn json_doc(line: &str, tokenizer: &Tokenizer) -> Result<Doc> {
    #[derive(serde::Deserialize)]
    struct Record {
        text: String,
        entities: Vec<(usize, usize, Label)>,
    }
    let record: Record = serde_json::from_str(line).map_err(Error::invalid)?;
    let mut doc = tokenizer.tokenize(&record.text)?;
    let mut entities = Vec::new();
    for (start, end, label) in record.entities {
        let Some(span) = doc.char_span(start..end, Alignment::Strict) else {
            return Err(Error::invalid("the span misses token borders"));
        };
        entities.push(TokenRange::new(span.start()..span.end(), label));
    }
    doc.set_ents(&entities)?;
    Ok(doc)
}
