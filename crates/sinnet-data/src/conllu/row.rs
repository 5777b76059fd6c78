//! All the cells of a row, for readers that want more than its word and one tag.

use std::borrow::Cow;

use sinnet_base::text::Line;

use super::syntax::{STANDARD_COLUMNS, cell_text};
use crate::sentence::NO_VALUE;

/// One of the ten standard columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Column {
    Id,
    Form,
    Lemma,
    Upos,
    Xpos,
    Feats,
    Head,
    Deprel,
    Deps,
    Misc,
}

/// A word, a range of words or an empty node.
pub struct Row<'a> {
    line_number: usize,
    cells: [Cow<'a, str>; STANDARD_COLUMNS.len()],
}

impl<'a> Row<'a> {
    /// `positions` says where the file has each standard column. CoNLL-U Plus may leave some out.
    pub(super) fn new(line: &'a Line, positions: [Option<usize>; STANDARD_COLUMNS.len()]) -> Self {
        let cell_at =
            |position: Option<usize>| position.map_or(NO_VALUE.into(), |at| cell_text(line, at));
        Self { line_number: line.number, cells: positions.map(cell_at) }
    }

    /// Its line in the file.
    pub fn line_number(&self) -> usize {
        self.line_number
    }

    /// The text of a cell, which is `_` for a column that the file lacks.
    pub fn cell(&self, column: Column) -> &str {
        &self.cells[column as usize]
    }

    /// A cell, unless it is `_`.
    pub fn value(&self, column: Column) -> Option<&str> {
        Some(self.cell(column)).filter(|&cell| cell != NO_VALUE)
    }
}
