//! Streaming readers of users' files. Every error names the file and the line.

pub(crate) mod conllu;
mod csv;
mod header;
mod json_lines;
mod names;
mod number_columns;
mod numbers;
mod row;
mod table;
mod write_back;

pub(crate) use json_lines::are_distinct_literals;
pub(crate) use names::fold;
pub(crate) use number_columns::NumberColumns;
pub(crate) use numbers::Mark;
pub(crate) use row::Row;
pub(crate) use sinnet::text::{Line, Lines};
pub(crate) use table::{Column, Table};
pub(crate) use write_back::{Spelling, Unfilled, write_header};

/// Text in Unicode's composed form, so that `é` is one word or label however it was typed.
pub(crate) fn composed(text: &str) -> std::borrow::Cow<'_, str> {
    use unicode_normalization::{UnicodeNormalization, is_nfc};
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}
