//! Finding the files, and telling their formats.

use std::fs;
use std::path::{Path, PathBuf};

use sinnet_base::text::MAX_RECORD_BYTES;
use sinnet_base::{Error, Result};
use sinnet_data::conllu::is_conllu;
use sinnet_data::{Encoding, Line, Lines, conll, files_under};

use super::collection::Collection;
use super::notes::{Problem, quote};
use super::{checks, columns, json};
use crate::Doc;
use crate::formats::{conllu, docbin};

/// In a folder, a file with one of these names must have annotations. Any other may be a README.
const EXTENSIONS: [&str; 8] =
    [".conllu", ".conllup", ".conll", ".iob", ".bio", ".jsonl", ".ndjson", ".json"];

enum Format {
    Json,
    Conllu,
    Columns,
}

pub(super) fn read_folder(folder: &Path, collection: &mut Collection) -> Result<()> {
    let files: Vec<PathBuf> = files_under(folder)?.collect::<Result<_>>()?;
    // DocBins are often beside the files that they were made from.
    let has_docbins = files.iter().any(|file| has_extension(file, "spacy"));
    for file in files {
        let is_wanted = if has_docbins {
            has_extension(&file, "spacy")
        } else {
            may_have_annotations(&file, collection)?
        };
        if is_wanted {
            read_file(&file, collection)?;
        } else {
            let reason = if has_docbins { "it is no DocBin" } else { "its format is unknown" };
            collection.notes.add(Problem::OtherFile, &file.display().to_string(), || reason.into());
        }
    }
    Ok(())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn may_have_annotations(path: &Path, collection: &Collection) -> Result<bool> {
    let mut lines = open(path, collection)?;
    // A picture, say, fails as text.
    Ok(lines.has_extension(&EXTENSIONS) || matches!(detect(&mut lines), Ok(Some(_))))
}

fn open(path: &Path, collection: &Collection) -> Result<Lines<'static>> {
    let options = collection.options;
    Ok(Lines::open(path)?.with_encoding(options.encoding, options.encoding_option))
}

pub(super) fn read_file(path: &Path, collection: &mut Collection) -> Result<()> {
    if has_extension(path, "spacy") {
        let docs = docbin::read(path, collection.tokenizer.vocab())?;
        return add_docbin(docs, &path.display().to_string(), collection);
    }
    if collection.options.encoding == Encoding::default()
        && let Some(text) = large_json(path).map_err(|error| error.at(path.display()))?
    {
        return json::read(&text, &path.display().to_string(), collection);
    }
    read_text(open(path, collection)?, collection)
}

/// The text of a `.json` file in UTF-8 that is larger than a line may be, since Label Studio writes
/// a whole project on one line.
fn large_json(path: &Path) -> Result<Option<String>> {
    let sizes = MAX_RECORD_BYTES as u64..=json::MAX_BYTES as u64;
    if !has_extension(path, "json") || !sizes.contains(&fs::metadata(path)?.len()) {
        return Ok(None);
    }
    let Ok(mut text) = String::from_utf8(fs::read(path)?) else { return Ok(None) };
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(Some(text))
}

pub(super) fn add_docbin(
    mut docs: Vec<Doc>,
    name: &str,
    collection: &mut Collection,
) -> Result<()> {
    if let Some(key) = &collection.options.spans_key
        && !docs.iter().any(|doc| checks::has_group(doc, key))
    {
        collection.notes.add(Problem::EntitiesAsSpans, name, || quote(key));
        for doc in &mut docs {
            collection.copy_entities_to_group(doc)?;
        }
    }
    for (number, doc) in (1..).zip(docs) {
        collection.add_tokenized(doc, format!("{name}, document {number}"))?;
    }
    Ok(())
}

pub(super) fn read_text(mut lines: Lines<'_>, collection: &mut Collection) -> Result<()> {
    let name = lines.name().to_owned();
    match detect(&mut lines)? {
        Some(Format::Json) => json::read(&json::whole_text(lines)?, &name, collection),
        Some(Format::Columns) => columns::read(lines, collection),
        Some(Format::Conllu) => {
            for (line, doc) in conllu::read_numbered(lines, collection.tokenizer.vocab())? {
                collection.add_sentence(doc, format!("{name}:{line}"))?;
            }
            Ok(())
        }
        None => refuse_unless_empty(lines),
    }
}

fn detect(lines: &mut Lines<'_>) -> Result<Option<Format>> {
    let Some(first) = lines.first_where(conll::is_word)? else { return Ok(None) };
    let has_tag = ends_in_tag(first);
    let has_two_cells = first.text.split_whitespace().count() == 2;
    // The first word of CoNLL may be a bracket, or a number like the ID of CoNLL-U, or `#`.
    if has_tag && (has_two_cells || conll::is_conll(lines, true)? || !is_conllu(lines)?) {
        return Ok(Some(Format::Columns));
    }
    if lines.first_where(conll::is_word)?.is_some_and(starts_as_json) {
        return Ok(Some(Format::Json));
    }
    Ok(if is_conllu(lines)? { Some(Format::Conllu) } else { None })
}

fn starts_as_json(line: &Line) -> bool {
    line.text.trim_start().starts_with(['{', '['])
}

fn ends_in_tag(line: &Line) -> bool {
    // The last word of a text in JSON may look like a tag, as in `{"text": "a U-turn"}`.
    if starts_as_json(line) && line.text.contains('"') {
        return false;
    }
    line.text.split_whitespace().skip(1).last().is_some_and(columns::is_tag)
}

fn refuse_unless_empty(mut lines: Lines<'_>) -> Result<()> {
    while let Some(line) = lines.next_line()? {
        if conll::is_word(&line) {
            let expected =
                "JSON, CoNLL-U, or a word with a tag such as O or B-PER in the last column";
            return Err(lines.locate(line.number, Error::mismatch(expected, quote(&line.text))));
        }
    }
    Ok(())
}
