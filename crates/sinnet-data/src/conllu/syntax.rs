//! What one line of CoNLL-U is, and where its cells are.

use std::borrow::Cow;

use sinnet_base::text::Line;
use sinnet_base::{Error, Result};

use crate::names::Names;

/// The columns of a file that declares none.
pub(super) const STANDARD_COLUMNS: [&str; 10] =
    ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"];

/// The positions of the cells that are read.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// The number of cells in a row.
    width: usize,
    /// CoNLL-U Plus may leave the IDs out.
    id: Option<usize>,
    form: usize,
    tag: usize,
}

impl Layout {
    pub(super) fn new(column_names: &[&str], tag_column: &str) -> Result<Self> {
        let names = Names::new(column_names);
        let required = |name: &str| match names.position(name)? {
            Some(position) => Ok(position),
            None => Err(Error::invalid(format!("the declared columns have no {name}"))),
        };
        Ok(Self {
            width: column_names.len(),
            id: names.position("ID")?,
            form: required("FORM")?,
            tag: required(tag_column)?,
        })
    }

    pub(crate) fn word(self, line: &Line) -> Cow<'_, str> {
        cell_text(line, self.form)
    }

    pub(crate) fn tag(self, line: &Line) -> Cow<'_, str> {
        cell_text(line, self.tag)
    }

    /// The text of a word's line, with `tag` in the tag column.
    pub(crate) fn with_tag(self, line: &Line, tag: &str) -> String {
        let mut cells: Vec<&str> = line.text.split('\t').collect();
        cells[self.tag] = tag;
        cells.join("\t")
    }

    /// Checks a line, and tells whether it is a word. A word must have the ID `next_id`.
    pub(super) fn is_word(self, line: &Line, next_id: usize) -> Result<bool> {
        let cells: Vec<&str> = line.text.trim_end().split('\t').map(str::trim).collect();
        // Where rows do not start with their IDs, one may start with the word `#`.
        let may_be_row = self.id != Some(0) && cells.len() == self.width;
        if is_blank_or_comment(line) && !may_be_row {
            return Ok(false);
        }
        if cells.len() != self.width {
            let expected = format!("{} tab-separated columns of CoNLL-U", self.width);
            return Err(Error::mismatch(expected, cells.len()));
        }
        if let Some(index) = cells.iter().position(|cell| cell.is_empty()) {
            return Err(Error::invalid(format!(
                "column {} is empty: CoNLL-U writes `_` for no value",
                index + 1
            )));
        }
        match self.id {
            Some(position) => is_word_id(cells[position], next_id),
            None => Ok(true),
        }
    }
}

/// Whether an ID is the next word's, rather than a range's or an empty node's.
///
/// Ranges and empty nodes must be in their right places too. Otherwise words whose IDs a program
/// has turned into `1.0` and `2.0` would all pass for empty nodes.
fn is_word_id(id: &str, next_id: usize) -> Result<bool> {
    if id.parse() == Ok(next_id) {
        return Ok(true);
    }
    let is_range =
        two_numbers(id, '-').is_some_and(|(first, last)| first == next_id && last >= first);
    let is_empty_node =
        two_numbers(id, '.').is_some_and(|(word, node)| word == next_id - 1 && node > 0);
    if is_range || is_empty_node {
        return Ok(false);
    }
    if id == "1" || id.starts_with("1-") {
        return Err(Error::invalid(
            "a new sentence starts here, but no blank line comes before it",
        ));
    }
    Err(Error::mismatch(format!("word ID {next_id}"), format!("{id:?}")))
}

/// The numbers on both sides of `separator`, if that is what the ID consists of.
fn two_numbers(id: &str, separator: char) -> Option<(usize, usize)> {
    let (first, second) = id.split_once(separator)?;
    Some((first.parse().ok()?, second.parse().ok()?))
}

/// A spreadsheet may have put a comment in quotes.
pub(super) fn is_blank_or_comment(line: &Line) -> bool {
    line.is_blank() || line.text.starts_with('#') || line.text.starts_with("\"#")
}

/// The names in CoNLL-U Plus's comment `# global.columns = ID FORM UPOS`, if this is that comment.
pub(super) fn declared_columns(line: &Line) -> Option<Vec<&str>> {
    let comment = line.text.trim_end().trim_matches('"').strip_prefix('#')?;
    let (key, names) = comment.split_once('=')?;
    if key.trim() != "global.columns" {
        return None;
    }
    Some(names.split_whitespace().collect())
}

/// The text of one cell of a row.
pub(super) fn cell_text(line: &Line, position: usize) -> Cow<'_, str> {
    let cell = line.text.split('\t').nth(position).unwrap_or_default().trim();
    // A spreadsheet quotes a cell that has a quote or a comma. Other quotes belong to the word.
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inside) if inside.contains("\"\"") || inside.contains(',') => {
            inside.replace("\"\"", "\"").into()
        }
        _ => cell.into(),
    }
}
