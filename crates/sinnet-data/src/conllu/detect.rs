//! Telling CoNLL-U from plain text, and from the simple form of CoNLL.

use sinnet_base::Result;
use sinnet_base::text::{Line, Lines};

use super::syntax::{STANDARD_COLUMNS, declared_columns, is_blank_or_comment};
use crate::sentence::NO_VALUE;

const EXTENSIONS: [&str; 2] = [".conllu", ".conllup"];

/// How many lines are searched for the signs of CoNLL-U.
const MAX_SEARCHED_LINES: usize = 100;

/// Whether the input is CoNLL-U, going by its name, or else by its first line that is neither
/// blank nor an ordinary comment. No line is consumed.
pub fn is_conllu(lines: &mut Lines<'_>) -> Result<bool> {
    if lines.has_extension(&EXTENSIONS) {
        return Ok(true);
    }
    let first =
        lines.first_where(|line| !is_blank_or_comment(line) || declared_columns(line).is_some())?;
    Ok(first.is_some_and(looks_like_conllu))
}

/// Whether input with a line for each word is CoNLL-U, even if broken. One line that starts with a
/// number does not show that, since a word may be one. Only lines that have arrived are looked at.
pub(crate) fn is_meant_as_conllu(lines: &mut Lines<'_>) -> Result<bool> {
    if lines.has_extension(&EXTENSIONS) {
        return Ok(true);
    }
    let mut rows = 0;
    let mut numbered_rows = 0;
    for index in 0..MAX_SEARCHED_LINES {
        let Some(line) = lines.peek_arrived(index)? else { break };
        let has_ten_cells = line.text.trim_end().split('\t').count() == STANDARD_COLUMNS.len();
        if has_ten_cells || is_metadata(line) || declared_columns(line).is_some() {
            return Ok(true);
        }
        if !is_blank_or_comment(line) {
            rows += 1;
            let mut words = line.text.split_whitespace();
            let starts_with_id = words.next().is_some_and(looks_like_id) && words.next().is_some();
            if starts_with_id || looks_like_row(&line.text) {
                numbered_rows += 1;
            }
        }
    }
    Ok(numbered_rows > rows / 2)
}

/// Whether a line is a comment such as `# sent_id = 1`.
fn is_metadata(line: &Line) -> bool {
    line.text.starts_with("# ") && line.text.contains(" = ") && !line.text.contains('\t')
}

/// Whether a line has ten tab-separated cells that start with an ID, of which one has no value.
pub(crate) fn is_standard_row(line: &Line) -> bool {
    look_like_cells(line.text.trim_end().split('\t'))
}

/// Whether a line belongs to CoNLL-U rather than to plain text.
pub fn looks_like_conllu(line: &Line) -> bool {
    looks_like_row(&line.text) || declared_columns(line).is_some()
}

fn looks_like_row(text: &str) -> bool {
    if let Some((first_cell, _)) = text.split_once('\t')
        && looks_like_id(first_cell.trim())
    {
        return true;
    }
    // A program may have replaced the tabs. Such a file should get an error, not pass for plain text.
    look_like_cells(text.split_whitespace())
        || look_like_cells(text.split(';'))
        || look_like_cells(text.split(','))
}

/// Whether these are ten cells that start with an ID, of which at least one has no value.
fn look_like_cells<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let cells: Vec<&str> = cells.collect();
    cells.len() == STANDARD_COLUMNS.len()
        && looks_like_id(cells[0])
        && cells.iter().any(|cell| cell.trim_matches('"') == NO_VALUE)
}

/// Whether a cell is an ID such as `3`, `3-4` or `3.1`, with or without quotes.
fn looks_like_id(cell: &str) -> bool {
    let id = cell.trim_matches('"');
    match id.split_once(['-', '.']) {
        Some((first, second)) => is_digits(first) && is_digits(second),
        None => is_digits(id),
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
