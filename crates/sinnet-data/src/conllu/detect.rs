//! Telling CoNLL-U from plain text.

use sinnet_base::Result;
use sinnet_base::text::{Line, Lines};

use super::syntax::{NO_VALUE, STANDARD_COLUMNS, declared_columns, is_blank_or_comment};

/// Whether the input is CoNLL-U, going by its name, or else by its first line that is neither
/// blank nor an ordinary comment. No line is consumed.
pub fn is_conllu(lines: &mut Lines<'_>) -> Result<bool> {
    if lines.has_extension(&[".conllu", ".conllup"]) {
        return Ok(true);
    }
    let first =
        lines.first_where(|line| !is_blank_or_comment(line) || declared_columns(line).is_some())?;
    Ok(first.is_some_and(looks_like_conllu))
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
