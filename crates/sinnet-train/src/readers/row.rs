//! One row of a table, or one object of JSON Lines.

use sinnet::text::{Lines, MAX_RECORD};
use sinnet::{Error, Result};

use super::names::Names;

/// A row as it was written, so that it can be written back.
#[derive(Clone, Default)]
pub(crate) struct Row {
    /// The line that it starts on.
    pub(super) line: usize,
    /// With their quotes and spaces. In JSON Lines, the JSON of each value.
    pub(super) cells: Vec<String>,
    /// Whether its quotes are part of the text, as in TSV that has no quoting.
    pub(super) has_literal_quotes: bool,
    /// The name of each cell, in JSON Lines.
    pub(super) keys: Vec<String>,
    /// Where each key is, if the keys are not those of the first object.
    pub(super) own_names: Option<Names>,
    /// The titles and blank lines before it.
    pub(super) above: String,
    pub(super) ending: &'static str,
}

/// Moves the next `count` lines, which hold no data, to the end of `skipped`.
pub(super) fn skip_lines(lines: &mut Lines<'_>, count: usize, skipped: &mut String) -> Result<()> {
    for _ in 0..count {
        let Some(line) = lines.next_line()? else { break };
        skipped.extend([&line.text, line.ending]);
        if skipped.len() > MAX_RECORD {
            let problem = format!("the lines without data pass the limit of {MAX_RECORD} bytes");
            return Err(lines.locate(line.number, Error::invalid(problem)));
        }
    }
    Ok(())
}
