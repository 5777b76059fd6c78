//! Streaming readers of users' files. Every error names the file and the line.

pub(crate) mod conllu;
mod csv;
mod json_lines;
mod numbers;
pub(crate) mod table;

pub(crate) use sinnet::text::{Line, Lines};

/// Text in Unicode's composed form, so that `é` is one word or label however it was typed.
pub(crate) fn composed(text: &str) -> std::borrow::Cow<'_, str> {
    use unicode_normalization::{UnicodeNormalization, is_nfc};
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}
