//! Gold documents from the files that people have: DocBin, CoNLL-U, CoNLL columns, and the JSON of
//! spaCy, Prodigy, doccano and Label Studio. `docs/annotations.md` describes them.
//!
//! What is wrong is an error with its file and line. What can be mended is, and a note says so.
//!
//! ```
//! use sinnet_data::Lines;
//! use sinnet_text::formats::annotations::{self, ReadOptions};
//! use sinnet_text::{Tokenizer, TokenizerRules, Vocab};
//!
//! let tokenizer = Tokenizer::new(Vocab::blank("en")?, TokenizerRules::default())?;
//! let file = r#"{"text": "Off to Oslo", "entities": [[6, 11, "CITY"]]}"#;
//! let lines = Lines::new(file.as_bytes(), "train.jsonl");
//! let gold = annotations::read_lines(lines, &tokenizer, &ReadOptions::default())?;
//! assert_eq!(gold.docs[0].ents()[0].text(), "Oslo");
//! assert_eq!(gold.notes[1], r#"  train.jsonl:1: " Oslo" (CITY)"#);
//! # Ok::<(), sinnet_base::Error>(())
//! ```

mod checks;
mod collection;
mod columns;
mod files;
mod json;
mod notes;

use std::path::Path;

use collection::Collection;
use sinnet_base::Result;
use sinnet_data::{Encoding, Lines};

use super::docbin;
use crate::{Doc, Tokenizer};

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

/// Reads a file, or the files under a folder in the order of their paths.
///
/// A DocBin's name ends in `.spacy`. Other formats are told by their content. Of a folder that has
/// DocBins, only those are read. `tokenizer` splits the texts that come without tokens.
pub fn read(path: &Path, tokenizer: &Tokenizer, options: &ReadOptions) -> Result<Annotations> {
    let mut collection = Collection::new(tokenizer, options);
    if path.is_dir() {
        files::read_folder(path, &mut collection)?;
    } else {
        files::read_file(path, &mut collection)?;
    }
    collection.finish().map_err(|error| error.at(path.display()))
}

/// Reads the content of a file in any format. Errors and notes call it `name`.
pub fn from_bytes(
    bytes: &[u8],
    name: &str,
    tokenizer: &Tokenizer,
    options: &ReadOptions,
) -> Result<Annotations> {
    // The header of zlib as spaCy writes it, with which no text in UTF-8 can begin.
    const DOCBIN_START: [u8; 2] = [0x78, 0x9c];
    if !bytes.starts_with(&DOCBIN_START) {
        let lines =
            Lines::new(bytes, name).with_encoding(options.encoding, options.encoding_option);
        return read_lines(lines, tokenizer, options);
    }
    let docs = docbin::from_bytes(bytes, tokenizer.vocab()).map_err(|error| error.at(name))?;
    let mut collection = Collection::new(tokenizer, options);
    files::add_docbin(docs, name, &mut collection)?;
    collection.finish().map_err(|error| error.at(name))
}

/// Reads any format but DocBin. The encoding is the one that `lines` has, whatever `options` says.
pub fn read_lines(
    lines: Lines<'_>,
    tokenizer: &Tokenizer,
    options: &ReadOptions,
) -> Result<Annotations> {
    let name = lines.name().to_owned();
    let mut collection = Collection::new(tokenizer, options);
    files::read_text(lines, &mut collection)?;
    collection.finish().map_err(|error| error.at(name))
}
