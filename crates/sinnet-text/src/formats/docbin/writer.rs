//! Writing a DocBin.

use std::io::{self, Write};

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::{DeflateEncoder, ZlibEncoder};
use foldhash::HashSet;
use sinnet_base::{Error, Result};

use super::values::{Bytes, Entries, to_msgpack};
use super::{HEAD, MAX_BYTES, span_groups};
use crate::{Attribute, Doc, Token, string_id};

#[derive(Clone, Copy)]
enum Column {
    Of(Attribute),
    Head,
    /// It is always empty.
    KnowledgeBaseId,
}

/// spaCy's default columns in its order, since it merges only files that have the same.
const COLUMNS: [Column; 13] = [
    Column::Of(Attribute::Orth),
    Column::Of(Attribute::Norm),
    Column::Of(Attribute::Lemma),
    Column::Of(Attribute::Pos),
    Column::Of(Attribute::Tag),
    Column::Of(Attribute::Dep),
    Column::Of(Attribute::EntIob),
    Column::Of(Attribute::EntType),
    Column::Head,
    Column::Of(Attribute::SentStart),
    Column::KnowledgeBaseId,
    Column::Of(Attribute::Morph),
    Column::Of(Attribute::EntId),
];

/// MessagePack's first bytes of a map of nine entries, of bytes and of a list. A length of 32 bits
/// follows the last two.
const MAP_OF_NINE: u8 = 0x89;
const BYTES: u8 = 0xc6;
const LIST: u8 = 0xdd;

/// More than the map's keys, version and columns take.
const HEADER_BYTES: u64 = 256;

/// Collects documents for one DocBin.
///
/// The format starts each part with its size, so nothing can be written before the last document.
/// Until then the writer holds them compressed.
#[derive(Default)]
pub struct DocBinWriter {
    tokens: Section,
    spaces: Section,
    lengths: Section,
    strings: Section,
    cats: Section,
    flags: Section,
    span_groups: Section,
    /// The ids of all `strings`.
    known_ids: HashSet<u64>,
    doc_count: usize,
    unpacked_bytes: u64,
}

impl DocBinWriter {
    /// A writer without documents.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a document. If that would pass the limit of 4 GiB, it fails and keeps those before.
    pub fn add(&mut self, doc: &Doc) -> Result<()> {
        let mut new_strings = NewStrings::default();
        let mut table = Vec::with_capacity(doc.len() * COLUMNS.len() * size_of::<u64>());
        for token in doc.tokens() {
            for column in COLUMNS {
                let value = column.value(token);
                table.extend(value.to_le_bytes());
                if let Column::Of(attribute) = column
                    && attribute.is_text()
                    && !self.known_ids.contains(&value)
                {
                    new_strings.add(value, &token.string(attribute).unwrap_or_default())?;
                }
            }
        }
        let spans = doc.span_groups().iter().flat_map(|group| &group.spans);
        for label in spans.flat_map(|span| [span.label, span.id]) {
            if !self.known_ids.contains(&label.id()) {
                new_strings.add(label.id(), label.as_str())?;
            }
        }

        let spaces = doc.tokens().map(|token| u8::from(!token.whitespace().is_empty()));
        let flags = Entries(vec![("has_unknown_spaces", doc.has_unknown_spaces())]);
        let additions = [
            (&mut self.tokens, table),
            (&mut self.spaces, spaces.collect()),
            (&mut self.lengths, (doc.len() as u32).to_le_bytes().into()),
            (&mut self.strings, new_strings.encoded),
            (&mut self.cats, to_msgpack(&Entries(doc.cats().to_vec()))?),
            (&mut self.flags, to_msgpack(&flags)?),
            (&mut self.span_groups, to_msgpack(&Bytes(&span_groups::encode(doc)?))?),
        ];
        let added_bytes: u64 = additions.iter().map(|(_, bytes)| bytes.len() as u64).sum();
        if HEADER_BYTES + self.unpacked_bytes + added_bytes > MAX_BYTES {
            return Err(Error::invalid(
                "a DocBin holds at most 4 GiB, or about 40 million tokens: write several files",
            ));
        }
        for (section, bytes) in additions {
            section.append(&bytes)?;
        }
        self.known_ids.extend(new_strings.ids);
        self.unpacked_bytes += added_bytes;
        self.doc_count += 1;
        Ok(())
    }

    /// Writes the file, and flushes `output`.
    pub fn finish(self, output: impl Write) -> Result<()> {
        let mut output = ZlibEncoder::new(output, Compression::default());
        output.write_all(&[MAP_OF_NINE])?;
        output.write_all(&to_msgpack(&"version")?)?;
        output.write_all(&to_msgpack(&"0.1")?)?;
        output.write_all(&to_msgpack(&"attrs")?)?;
        output.write_all(&to_msgpack(&COLUMNS.map(|column| string_id(column.name())))?)?;

        let sections = [
            ("tokens", BYTES, self.tokens.size, self.tokens),
            ("spaces", BYTES, self.spaces.size, self.spaces),
            ("lengths", BYTES, self.lengths.size, self.lengths),
            ("strings", LIST, self.known_ids.len(), self.strings),
            ("cats", LIST, self.doc_count, self.cats),
            ("flags", LIST, self.doc_count, self.flags),
            ("span_groups", LIST, self.doc_count, self.span_groups),
        ];
        for (key, marker, length, section) in sections {
            output.write_all(&to_msgpack(&key)?)?;
            output.write_all(&[marker])?;
            output.write_all(&(length as u32).to_be_bytes())?;
            section.unpack_into(&mut output)?;
        }
        Ok(output.finish()?.flush()?)
    }
}

impl Column {
    fn name(self) -> &'static str {
        match self {
            Self::Of(attribute) => attribute.name(),
            Self::Head => HEAD,
            Self::KnowledgeBaseId => "ENT_KB_ID",
        }
    }

    fn value(self, token: Token<'_>) -> u64 {
        match self {
            Self::Of(attribute) => token.unchecked_id(attribute),
            Self::Head => (token.head().i() as u64).wrapping_sub(token.i() as u64),
            Self::KnowledgeBaseId => 0,
        }
    }
}

/// The strings that one document is the first to have.
#[derive(Default)]
struct NewStrings {
    ids: HashSet<u64>,
    encoded: Vec<u8>,
}

impl NewStrings {
    fn add(&mut self, id: u64, text: &str) -> Result<()> {
        if self.ids.insert(id) {
            self.encoded.extend(to_msgpack(&text)?);
        }
        Ok(())
    }
}

/// The growing content of one of the map's values.
struct Section {
    compressed: DeflateEncoder<Vec<u8>>,
    /// In bytes, before compression.
    size: usize,
}

impl Default for Section {
    fn default() -> Self {
        // The fastest level has fixed codes, which suit a table of ids badly.
        Self { compressed: DeflateEncoder::new(Vec::new(), Compression::new(2)), size: 0 }
    }
}

impl Section {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.size += bytes.len();
        self.compressed.write_all(bytes)
    }

    fn unpack_into(self, output: &mut impl Write) -> io::Result<()> {
        let compressed = self.compressed.finish()?;
        io::copy(&mut DeflateDecoder::new(&compressed[..]), output)?;
        Ok(())
    }
}
