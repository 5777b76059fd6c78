//! CoNLL-U, the format of Universal Dependencies.

use std::borrow::Cow;
use std::io::{self, Write};

use sinnet::text::{Line, Lines, MAX_RECORD};
use sinnet::{Error, Result};

const COLUMNS: usize = 10;
pub(crate) const FORM: usize = 1;
pub(crate) const UPOS: usize = 3;
pub(crate) const XPOS: usize = 4;
/// A cell with no value.
pub(crate) const EMPTY: &str = "_";

/// A sentence with all its lines, so that it can be written back. It may have no words.
#[derive(Default)]
pub(crate) struct Sentence {
    /// Each line, and whether it is a word rather than a comment, a range, an empty node or blank.
    lines: Vec<(Line, bool)>,
}

impl Sentence {
    /// Reads up to and including the next blank line.
    pub(crate) fn read(lines: &mut Lines<'_>) -> Result<Option<Self>> {
        let mut sentence = Self::default();
        let (mut words, mut size) = (0, 0);
        while let Some(line) = lines.next_line()? {
            size += line.text.len() + 1;
            let is_word = match size {
                ..=MAX_RECORD => is_word(&line, words + 1),
                _ => Err(Error::invalid(format!(
                    "the sentence is longer than the limit of {MAX_RECORD} bytes"
                ))),
            };
            let (is_word, is_last) =
                (is_word.map_err(|error| lines.locate(line.number, error))?, line.is_blank());
            words += usize::from(is_word);
            sentence.lines.push((line, is_word));
            if is_last {
                break;
            }
        }
        Ok(Some(sentence).filter(|sentence| !sentence.lines.is_empty()))
    }

    /// The number of its bytes.
    pub(crate) fn size(&self) -> usize {
        self.lines.iter().map(|(line, _)| line.text.len()).sum()
    }

    /// One cell of each word.
    pub(crate) fn column(&self, column: usize) -> impl Iterator<Item = Cow<'_, str>> {
        let words = self.lines.iter().filter(|(_, is_word)| *is_word);
        words.map(move |(line, _)| {
            unquote(line.text.split('\t').nth(column).unwrap_or_default().trim())
        })
    }

    /// Writes the sentence as it was read, but for one cell of each word.
    pub(crate) fn write(
        &self,
        column: usize,
        values: &[String],
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let mut values = values.iter();
        for (line, is_word) in &self.lines {
            let mut cells: Vec<&str> = line.text.split('\t').collect();
            if let Some(value) = is_word.then(|| values.next()).flatten() {
                cells[column] = value;
            }
            write!(output, "{}{}", cells.join("\t"), line.ending)?;
        }
        Ok(())
    }
}

/// Whether a line is neither blank nor a comment.
pub(crate) fn is_content(line: &Line) -> bool {
    !line.is_blank() && !line.text.starts_with('#') && !line.text.starts_with("\"#")
}

/// Undoes the quotes that a spreadsheet puts around a cell with a quote or a comma. Others are the word's own.
fn unquote(cell: &str) -> Cow<'_, str> {
    match cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')) {
        Some(inner) if inner.contains("\"\"") || inner.contains(',') => {
            inner.replace("\"\"", "\"").into()
        }
        _ => cell.into(),
    }
}

/// Whether a line is meant as a row of CoNLL-U, even if a program has changed its tabs.
pub(crate) fn looks_like_row(line: &Line) -> bool {
    let is_id = |cell: &str| {
        is_number(cell.trim_matches('"')) || is_range_or_empty_node(cell.trim_matches('"'))
    };
    let is_row = |cells: Vec<&str>| {
        cells.len() == COLUMNS
            && is_id(cells[0])
            && cells.iter().any(|cell| cell.trim_matches('"') == EMPTY)
    };
    line.text.split_once('\t').is_some_and(|(id, _)| is_id(id.trim()))
        || is_row(line.text.split_whitespace().collect())
        || [';', ','].into_iter().any(|delimiter| is_row(line.text.split(delimiter).collect()))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_range_or_empty_node(id: &str) -> bool {
    id.split_once(['-', '.']).is_some_and(|(first, second)| is_number(first) && is_number(second))
}

fn is_word(line: &Line, next_id: usize) -> Result<bool> {
    if !is_content(line) {
        return Ok(false);
    }
    let cells: Vec<&str> = line.text.trim_end().split('\t').map(str::trim).collect();
    if cells.len() != COLUMNS {
        return Err(Error::mismatch(
            format!("{COLUMNS} tab-separated columns of CoNLL-U"),
            cells.len(),
        ));
    }
    if let Some(index) = cells.iter().position(|cell| cell.is_empty()) {
        return Err(Error::invalid(format!(
            "column {} is empty: CoNLL-U writes `_` for no value",
            index + 1
        )));
    }
    match cells[0] {
        id if is_range_or_empty_node(id) => Ok(false),
        id if id.parse() == Ok(next_id) => Ok(true),
        "1" => Err(Error::invalid("a new sentence starts here, but no blank line comes before it")),
        id => Err(Error::mismatch(format!("word ID {next_id}"), format!("{id:?}"))),
    }
}
