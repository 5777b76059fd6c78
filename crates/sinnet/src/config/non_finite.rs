//! `Infinity`, `-Infinity` and `NaN`, which Thinc's configs have and JSON lacks.
//!
//! In a [`Json`] value, such a number is the object `{"$number": "Infinity"}`.

use super::Json;

const KEY: &str = "$number";

const WORDS: [(&str, f64); 3] =
    [("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY), ("NaN", f64::NAN)];

/// The word and the number that `value` stands for, if it is one of the three.
pub(super) fn as_number(value: &Json) -> Option<(&'static str, f64)> {
    let object = value.as_object().filter(|object| object.len() == 1)?;
    let word = object.get(KEY)?.as_str()?;
    WORDS.into_iter().find(|(known, _)| *known == word)
}

/// Reads JSON in which the three words may stand for numbers.
pub(super) fn parse(text: &str) -> Option<Json> {
    let mut json = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let word = WORDS.iter().map(|(word, _)| *word).find(|word| rest.starts_with(word));
        if let Some(word) = word {
            json.push_str(&format!("{{\"{KEY}\": \"{word}\"}}"));
            rest = &rest[word.len()..];
            continue;
        }
        let length = if first == '"' { string_length(rest)? } else { first.len_utf8() };
        json.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    serde_json::from_str(&json).ok()
}

/// The length of the JSON string that `text` starts with, quotes included.
fn string_length(text: &str) -> Option<usize> {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    strings.next()?.ok()?;
    Some(strings.byte_offset())
}

/// The text that [`parse`] reads as `value`.
pub(super) fn to_text(value: &Json) -> String {
    let mut text = value.to_string();
    // Within a string these quotes would be escaped, so only the real objects match.
    for (word, _) in WORDS {
        text = text.replace(&format!("{{\"{KEY}\":\"{word}\"}}"), word);
    }
    text
}
