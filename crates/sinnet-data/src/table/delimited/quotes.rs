//! The quotes of one cell. Inside quotes, `""` stands for one quote.

use std::borrow::Cow;

use crate::table::row::Row;

/// What follows the quote that a cell starts with, if it does. Spaces may come before that quote.
pub(super) fn after_opening_quote(cell: &str) -> Option<&str> {
    cell.trim_start_matches(' ').strip_prefix('"')
}

/// What follows the first quote that is not doubled, if there is one.
pub(super) fn after_closing_quote(mut text: &str) -> Option<&str> {
    loop {
        let (_, after_quote) = text.split_once('"')?;
        match after_quote.strip_prefix('"') {
            Some(after_pair) => text = after_pair,
            None => return Some(after_quote),
        }
    }
}

/// A cell without its quotes, if it is in quotes.
pub(super) fn unquote(cell: &str) -> Cow<'_, str> {
    match after_opening_quote(cell).and_then(|rest| rest.trim_end().strip_suffix('"')) {
        Some(inside) => inside.replace("\"\"", "\"").into(),
        None => cell.into(),
    }
}

/// The text of one cell of a row.
pub(crate) fn cell_text(row: &Row, position: usize) -> Cow<'_, str> {
    let cell = &row.cells[position];
    if row.has_literal_quotes { cell.into() } else { unquote(cell) }
}

/// The text of each cell of a row.
pub(crate) fn cell_texts(row: &Row) -> impl Iterator<Item = Cow<'_, str>> {
    (0..row.cells.len()).map(|position| cell_text(row, position))
}

/// `text` as a cell, with quotes if it needs them.
pub(crate) fn quote(text: &str, delimiter: char) -> Cow<'_, str> {
    // Programs that read TSV may know no quoting, so there only a leading quote is escaped.
    let has_quote_to_escape = match delimiter {
        '\t' => after_opening_quote(text).is_some(),
        _ => text.contains('"'),
    };
    if has_quote_to_escape || text.contains([delimiter, '\n', '\r']) {
        format!("\"{}\"", text.replace('"', "\"\"")).into()
    } else {
        text.into()
    }
}
