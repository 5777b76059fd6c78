//! The forms in which words, labels and the names of columns are compared.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// Text in Unicode's composed form (NFC), so that `é` is the same however it was typed.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}

/// A column's name in the form that is compared: composed, in lower case, and without stray spaces.
///
/// ```
/// assert_eq!(sinnet_data::fold_name(" Sent  At "), "sent at");
/// ```
pub fn fold_name(name: &str) -> String {
    let name = composed(name);
    let words: Vec<&str> = name.split_whitespace().collect();
    words.join(" ").to_lowercase()
}
