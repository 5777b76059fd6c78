//! One row of a table, or one object of JSON Lines.

use sinnet_base::text::{Lines, MAX_RECORD};
use sinnet_base::{Error, Result};

use crate::names::Names;

/// A row as it was written, so that it can be written back.
#[derive(Clone, Default)]
pub struct Row {
    /// The line that it starts on.
    pub(crate) line: usize,
    /// With their quotes and spaces. In JSON Lines, the JSON of each value.
    pub(crate) cells: Vec<String>,
    /// Whether its quotes are part of the text, as in TSV that has no quoting.
    pub(crate) has_literal_quotes: bool,
    /// The name of each cell, in JSON Lines.
    pub(crate) keys: Vec<String>,
    /// Where each key is, if the keys are not those of the first object.
    pub(crate) own_names: Option<Names>,
    /// The titles and blank lines before it.
    pub(crate) above: String,
    pub(crate) ending: &'static str,
}

/// Moves the next `count` lines, which hold no data, to the end of `skipped`.
pub(crate) fn skip_lines(lines: &mut Lines<'_>, count: usize, skipped: &mut String) -> Result<()> {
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
