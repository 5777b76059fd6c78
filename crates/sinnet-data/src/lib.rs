//! Streaming readers of users' files. Every error names the file and the line.
#![forbid(unsafe_code)]
#![allow(missing_docs)]

pub mod conllu;
mod csv;
mod header;
mod json_lines;
mod names;
mod number_columns;
mod numbers;
mod row;
mod table;
mod write_back;

pub use json_lines::are_distinct_literals;
pub use names::fold;
pub use number_columns::NumberColumns;
pub use numbers::Mark;
pub use row::Row;
pub use sinnet_base::text::{Line, Lines};
pub use table::{Column, Table};
pub use write_back::{Spelling, Unfilled, write_header};

/// Text in Unicode's composed form, so that `é` is one word or label however it was typed.
pub fn composed(text: &str) -> std::borrow::Cow<'_, str> {
    use unicode_normalization::{UnicodeNormalization, is_nfc};
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}
