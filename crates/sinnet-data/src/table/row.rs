//! One row of a table, or one object of JSON Lines.

use sinnet_base::text::{Lines, MAX_RECORD_BYTES};
use sinnet_base::{Error, Result};

use crate::names::Names;

/// A row as it was written, so that it can be written back. Its [`Table`](super::Table) reads its cells.
#[derive(Clone, Default)]
pub struct Row {
    /// The number of the line that it starts on.
    pub(super) line: usize,
    /// The cells with their quotes and spaces. In JSON Lines, the JSON of each value.
    pub(super) cells: Vec<String>,
    /// Whether quotes are part of the cells' text, as in TSV that has no quoting.
    pub(super) has_literal_quotes: bool,
    /// In JSON Lines, the key of each cell.
    pub(super) keys: Vec<String>,
    /// In JSON Lines, the position of each key, if the keys differ from those of the first object.
    pub(super) own_positions: Option<Names>,
    /// The titles and blank lines before it.
    pub(super) skipped_before: String,
    /// The ending of its last line.
    pub(super) ending: &'static str,
}

impl Row {
    /// The number of the line that it starts on.
    pub fn line(&self) -> usize {
        self.line
    }
}

/// Consumes the next `count` lines, which hold no data, and appends them to `skipped`.
pub(super) fn skip_lines(lines: &mut Lines<'_>, count: usize, skipped: &mut String) -> Result<()> {
    for _ in 0..count {
        let Some(line) = lines.next_line()? else { break };
        skipped.push_str(&line.text);
        skipped.push_str(line.ending);
        if skipped.len() > MAX_RECORD_BYTES {
            let problem =
                format!("the lines without data pass the limit of {MAX_RECORD_BYTES} bytes");
            return Err(lines.locate(line.number, Error::invalid(problem)));
        }
    }
    Ok(())
}
