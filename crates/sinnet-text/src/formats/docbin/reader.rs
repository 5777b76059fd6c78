//! Reading a DocBin.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::ZlibDecoder;
use serde::Deserialize;
use sinnet_base::{Error, Result};
use walkdir::{DirEntry, WalkDir};

use super::strings::Strings;
use super::values::{Bytes, Entries, Number};
use super::{HEAD, MAX_BYTES, span_groups};
use crate::files::{from_msgpack, read_with};
use crate::{Attribute, Doc, Iob, Label, Vocab, symbol_name};

/// The documents of a file, or of all `.spacy` files under a folder in the order of their paths.
/// Hidden files and folders are passed over.
pub fn read(path: &Path, vocab: &Arc<Vocab>) -> Result<Vec<Doc>> {
    let files = if path.is_dir() { files_under(path)? } else { vec![path.into()] };
    let mut docs = Vec::new();
    for file in files {
        docs.extend(read_with(&file, |bytes| from_bytes(bytes, vocab))?);
    }
    Ok(docs)
}

fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_visible = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(Error::invalid)?;
        if !entry.file_type().is_dir() && entry.path().extension() == Some("spacy".as_ref()) {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() {
        return Err(Error::invalid("the folder has no .spacy files").at(folder.display()));
    }
    Ok(files)
}

/// The documents in the content of a file.
pub fn from_bytes(bytes: &[u8], vocab: &Arc<Vocab>) -> Result<Vec<Doc>> {
    let unpacked = unpack(bytes)?;
    let file: File<'_> = from_msgpack(&unpacked)?;
    let ranges = file.token_ranges()?;
    let mut reader =
        Reader { vocab, strings: Strings::new(&file.strings), columns: file.columns(), file };
    let read_doc = |(index, tokens)| {
        reader.doc(index, tokens).map_err(|error| error.at(format!("document {}", index + 1)))
    };
    ranges.into_iter().enumerate().map(read_doc).collect()
}

fn unpack(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut decoder = ZlibDecoder::new(bytes);
    let mut unpacked = Vec::new();
    if let Err(error) = decoder.by_ref().take(MAX_BYTES + 1).read_to_end(&mut unpacked) {
        return Err(Error::invalid(format!("it is no DocBin, or a damaged one: {error}")));
    }
    if unpacked.len() as u64 > MAX_BYTES {
        return Err(Error::invalid("it unpacks to more than the limit of 4 GiB"));
    }
    // Files that were joined end to end would otherwise pass for the first of them.
    if !decoder.into_inner().is_empty() {
        return Err(Error::invalid("more data follows the end of the DocBin"));
    }
    Ok(unpacked)
}

#[derive(Deserialize)]
struct File<'a> {
    /// The ids of the columns' names.
    attrs: Vec<u64>,
    tokens: &'a [u8],
    spaces: &'a [u8],
    lengths: &'a [u8],
    strings: Vec<&'a str>,
    cats: Vec<Entries<&'a str, Option<Number<'a>>>>,
    flags: Option<Vec<Flags>>,
    span_groups: Option<Vec<Bytes<'a>>>,
}

#[derive(Deserialize)]
struct Flags {
    #[serde(default)]
    has_unknown_spaces: bool,
}

impl File<'_> {
    /// The rows of each document. It checks that all parts of the file agree on the sizes.
    fn token_ranges(&self) -> Result<Vec<Range<usize>>> {
        let (lengths, rest) = self.lengths.as_chunks();
        let mut ranges = Vec::with_capacity(lengths.len());
        let mut token_count = 0usize;
        for &length in lengths {
            let start = token_count;
            token_count = token_count.saturating_add(u32::from_le_bytes(length) as usize);
            ranges.push(start..token_count);
        }
        let table_bytes = token_count.checked_mul(self.attrs.len() * size_of::<u64>());
        let agreements = [
            ("lengths", rest.is_empty()),
            ("tokens", table_bytes == Some(self.tokens.len())),
            ("spaces", self.spaces.len() == token_count),
            ("cats", self.cats.len() == ranges.len()),
            ("flags", self.flags.as_ref().is_none_or(|all| all.len() == ranges.len())),
            ("span_groups", self.span_groups.as_ref().is_none_or(|all| all.len() == ranges.len())),
        ];
        if let Some((key, _)) = agreements.iter().find(|(_, agrees)| !agrees) {
            return Err(Error::invalid(format!("it is damaged: {key:?} has the wrong size")));
        }
        Ok(ranges)
    }

    /// The position of each column that has a name, and the first of several with the same.
    fn columns(&self) -> Columns {
        let mut columns = Columns::default();
        for (position, &id) in self.attrs.iter().enumerate() {
            if let Some(name) = symbol_name(id) {
                columns.entry(name).or_insert(position);
            }
        }
        columns
    }
}

type Columns = foldhash::HashMap<&'static str, usize>;

struct Reader<'a> {
    vocab: &'a Arc<Vocab>,
    file: File<'a>,
    strings: Strings<'a>,
    columns: Columns,
}

impl Reader<'_> {
    fn doc(&mut self, index: usize, rows: Range<usize>) -> Result<Doc> {
        let flags = self.file.flags.as_ref();
        let has_unknown_spaces = flags.is_some_and(|all| all[index].has_unknown_spaces);
        let mut words = Vec::with_capacity(rows.len());
        for row in rows.clone() {
            let Some(id) = self.cell(row, Attribute::Orth.name()) else {
                return Err(Error::invalid("the file has no column ORTH with the words"));
            };
            let has_space = has_unknown_spaces || self.file.spaces[row] != 0;
            words.push((self.strings.text(id)?, has_space));
        }
        let mut doc = Doc::from_words(self.vocab.clone(), words)?;
        doc.set_unknown_spaces(has_unknown_spaces);

        for (token, row) in rows.clone().enumerate() {
            let locate = |error: Error| error.at(format!("token {}", token + 1));
            self.annotate(&mut doc, token, row).map_err(locate)?;
        }
        self.attach_heads(&mut doc, rows)?;

        let mut cats = Vec::new();
        for (label, value) in &self.file.cats[index].0 {
            if let Some(value) = value {
                cats.push((Label::new(label), value.to_f32()?));
            }
        }
        doc.set_cats(cats);
        if let Some(all) = &self.file.span_groups {
            span_groups::decode(all[index].0, &mut self.strings, &mut doc)?;
        }
        Ok(doc)
    }

    /// A token's number in the column of this name, if the file has that column.
    fn cell(&self, row: usize, name: &str) -> Option<u64> {
        let position = row * self.file.attrs.len() + self.columns.get(name)?;
        Some(u64::from_le_bytes(self.file.tokens.as_chunks().0[position]))
    }

    /// A token's number for an attribute, which is 0 if it is not set.
    fn value(&self, row: usize, attribute: Attribute) -> u64 {
        self.cell(row, attribute.name()).unwrap_or(0)
    }

    fn label(&mut self, row: usize, attribute: Attribute) -> Result<Label> {
        self.strings.label(self.value(row, attribute))
    }

    fn annotate(&mut self, doc: &mut Doc, token: usize, row: usize) -> Result<()> {
        doc.set_lemma(token, self.strings.text(self.value(row, Attribute::Lemma))?)?;
        // Early versions of spaCy 3 did not store the text of norms.
        let norm = self.value(row, Attribute::Norm);
        if self.strings.contains(norm) {
            doc.set_norm(token, self.strings.text(norm)?)?;
        }

        let iob = self.value(row, Attribute::EntIob);
        let Some(iob) = Iob::ALL.into_iter().find(|&known| known as u64 == iob) else {
            return Err(Error::mismatch("an ENT_IOB from 0 to 3", iob));
        };
        let follows_entity =
            token > 0 && matches!(doc.token(token - 1).ent_iob(), Iob::Begin | Iob::Inside);
        if iob == Iob::Inside && !follows_entity {
            return Err(Error::invalid("it continues an entity that no token begins"));
        }

        let annotation = doc.annotation_mut(token);
        annotation.ent_iob = iob;
        annotation.tag = self.label(row, Attribute::Tag)?;
        annotation.pos = self.label(row, Attribute::Pos)?;
        annotation.morph = self.label(row, Attribute::Morph)?;
        annotation.dep = self.label(row, Attribute::Dep)?;
        annotation.ent_type = self.label(row, Attribute::EntType)?;
        annotation.ent_id = self.label(row, Attribute::EntId)?;
        if let Some(start) = self.cell(row, Attribute::SentStart.name()) {
            annotation.sent_start = match start as i32 {
                0 => None,
                1 => Some(true),
                -1 => Some(false),
                other => return Err(Error::mismatch("a SENT_START from -1 to 1", other)),
            };
        }
        Ok(())
    }

    /// As in spaCy, a document with relations takes its sentences from its tree.
    fn attach_heads(&self, doc: &mut Doc, rows: Range<usize>) -> Result<()> {
        if !self.columns.contains_key(HEAD) {
            return Ok(());
        }
        let mut heads = Vec::with_capacity(doc.len());
        for (token, row) in rows.enumerate() {
            let distance = self.cell(row, HEAD).unwrap_or(0) as i32;
            // A head before the start becomes a huge index, which `set_heads` refuses.
            heads.push(token.wrapping_add_signed(distance as isize));
        }
        let starts: Vec<_> = doc.tokens().map(|token| token.is_sent_start()).collect();
        doc.set_heads(&heads)?;
        if !doc.has_annotation(Attribute::Dep) {
            for (token, start) in starts.into_iter().enumerate() {
                doc.annotation_mut(token).sent_start = start;
            }
        }
        Ok(())
    }
}
