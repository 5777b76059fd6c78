//! The cells of a sentence's rows. `sinnet_data` reads and checks the lines.

use std::borrow::Cow;

use sinnet_base::{Error, Result};
use sinnet_data::{Lines, conllu};

use super::NO_VALUE;

/// The columns that gold documents need.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Id,
    Form,
    Lemma,
    Upos,
    Xpos,
    Feats,
    Head,
    Deprel,
    Misc,
}

/// The name of each [`Column`], and its position in a file that declares no columns.
const COLUMNS: [(&str, usize); 9] = [
    ("ID", 0),
    ("FORM", 1),
    ("LEMMA", 2),
    ("UPOS", 3),
    ("XPOS", 4),
    ("FEATS", 5),
    ("HEAD", 6),
    ("DEPREL", 7),
    ("MISC", 9),
];

/// A word, a range of words or an empty node.
pub(super) struct Row {
    pub(super) line: usize,
    cells: [String; COLUMNS.len()],
}

impl Row {
    pub(super) fn cell(&self, column: Column) -> &str {
        &self.cells[column as usize]
    }

    /// A cell, unless it is `_`.
    pub(super) fn value(&self, column: Column) -> Option<&str> {
        Some(self.cell(column)).filter(|&cell| cell != NO_VALUE)
    }
}

pub(super) struct RowReader {
    sentences: conllu::Reader,
    /// Where the file has each [`Column`]. CoNLL-U Plus may leave some out.
    positions: [Option<usize>; COLUMNS.len()],
}

impl RowReader {
    pub(super) fn new() -> Result<Self> {
        let positions = COLUMNS.map(|(_, position)| Some(position));
        Ok(Self { sentences: conllu::Reader::new("FORM")?, positions })
    }

    /// The rows up to the next blank line, or `None` at the end of the input.
    pub(super) fn read(&mut self, lines: &mut Lines<'_>) -> Result<Option<Vec<Row>>> {
        let first_line = lines.position() + 1;
        let Some(sentence) = self.sentences.read(lines)? else { return Ok(None) };
        // A sentence shows only its words and tags, but without new tags it writes all as it was read.
        let mut bytes = Vec::new();
        sentence.write(&[] as &[&str], &mut bytes)?;
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");

        let mut rows = Vec::new();
        for (line, text) in (first_line..).zip(text.split(['\r', '\n'])) {
            if let Some(comment) = text.trim_end().trim_matches('"').strip_prefix('#') {
                self.note_comment(comment).map_err(|error| lines.locate(line, error))?;
            } else if !text.trim().is_empty() {
                rows.push(self.row(line, text));
            }
        }
        Ok(Some(rows))
    }

    fn note_comment(&mut self, comment: &str) -> Result<()> {
        if let Some((key, names)) = comment.split_once('=')
            && key.trim() == "global.columns"
        {
            let position = |name: &str| {
                names.split_whitespace().position(|declared| declared.eq_ignore_ascii_case(name))
            };
            self.positions = COLUMNS.map(|(name, _)| position(name));
            if self.positions[Column::Id as usize] != Some(0) {
                return Err(Error::invalid("gold documents need ID as their first column"));
            }
        }
        Ok(())
    }

    fn row(&self, line: usize, text: &str) -> Row {
        let cells: Vec<&str> = text.split('\t').collect();
        let cell_at = |position: Option<usize>| match position.and_then(|at| cells.get(at)) {
            Some(cell) => unquoted(cell.trim()).into_owned(),
            None => NO_VALUE.into(),
        };
        Row { line, cells: self.positions.map(cell_at) }
    }
}

/// A spreadsheet quotes a cell that has a quote or a comma. Other quotes belong to the word.
fn unquoted(cell: &str) -> Cow<'_, str> {
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inside) if inside.contains("\"\"") || inside.contains(',') => {
            inside.replace("\"\"", "\"").into()
        }
        _ => cell.into(),
    }
}
