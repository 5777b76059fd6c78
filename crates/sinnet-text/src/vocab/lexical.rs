//! The attributes that depend on a word's text alone, and not on its language.

use super::Attribute;
use super::characters::{Kind, has_only_case, is_title};
use super::language::SHARED;
use crate::regex::Regex;

/// A shape keeps at most this many equal characters in a row.
const MAX_SHAPE_RUN: usize = 4;
/// Words of this many characters or more all have the shape `LONG`.
const MIN_LONG_WORD: usize = 100;
const SUFFIX_CHARACTERS: usize = 3;

/// The first character.
pub(crate) fn prefix(text: &str) -> &str {
    &text[..text.ceil_char_boundary(1)]
}

/// The last three characters.
pub(crate) fn suffix(text: &str) -> &str {
    match text.char_indices().nth_back(SUFFIX_CHARACTERS - 1) {
        Some((start, _)) => &text[start..],
        None => text,
    }
}

/// `X`, `x` and `d` for capitals, other letters and digits: `Apple2` has the shape `Xxxxxd`.
pub(crate) fn shape(text: &str) -> String {
    if text.chars().nth(MIN_LONG_WORD - 1).is_some() {
        return "LONG".into();
    }
    let mut shape = String::with_capacity(text.len());
    let mut previous = None;
    let mut run_length = 0;
    for character in text.chars() {
        let symbol = shape_of_character(character);
        run_length = if previous == Some(symbol) { run_length + 1 } else { 1 };
        previous = Some(symbol);
        if run_length <= MAX_SHAPE_RUN {
            shape.push(symbol);
        }
    }
    shape
}

fn shape_of_character(character: char) -> char {
    if Kind::Letter.contains(character) {
        if Kind::Upper.contains(character) { 'X' } else { 'x' }
    } else if Kind::Digit.contains(character) {
        'd'
    } else {
        character
    }
}

/// The value of a flag that needs no vocabulary. Any other attribute gives false.
pub(super) fn flag(attribute: Attribute, text: &str) -> bool {
    match attribute {
        Attribute::IsAlpha => Kind::Letter.fills(text),
        Attribute::IsAscii => text.is_ascii(),
        Attribute::IsDigit => Kind::Digit.fills(text),
        Attribute::IsLower => has_only_case(text, Kind::Lower),
        Attribute::IsUpper => has_only_case(text, Kind::Upper),
        Attribute::IsTitle => is_title(text),
        Attribute::IsPunct => Kind::Punctuation.fills(text),
        Attribute::IsSpace => Kind::Space.fills(text),
        Attribute::IsCurrency => Kind::Currency.fills(text),
        Attribute::IsBracket => SHARED.is_bracket.contains(text),
        Attribute::IsQuote => SHARED.is_quote.contains(text),
        Attribute::IsLeftPunct => SHARED.is_left_punct.contains(text),
        Attribute::IsRightPunct => SHARED.is_right_punct.contains(text),
        Attribute::LikeEmail => like_email(text),
        _ => false,
    }
}

/// Whether `text` starts like `name@host.domain`. Anything may follow.
fn like_email(text: &str) -> bool {
    let Some((name, address)) = text.split_once('@') else { return false };
    let Some((host, domain)) = address.split_once('.') else { return false };
    let is_made_of = |part: &str, marks: &str| {
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || marks.contains(character);
        !part.is_empty() && part.chars().all(is_allowed)
    };
    is_made_of(name, "_.+-") && is_made_of(host, "-") && is_made_of(prefix(domain), "-.")
}

pub(super) fn like_url(text: &str, url_pattern: &Regex) -> bool {
    let has_scheme = text.starts_with("http://") || text.starts_with("https://");
    if has_scheme || text.strip_prefix("www.").is_some_and(|rest| !rest.is_empty()) {
        return true;
    }
    if text.starts_with('.') || text.ends_with('.') || text.contains('@') {
        return false;
    }
    let Some((_, after_last_dot)) = text.rsplit_once('.') else { return false };
    let domain = after_last_dot.split(':').next().unwrap_or_default();
    domain.ends_with('/')
        || SHARED.top_level_domains.contains(domain)
        || url_pattern.match_start(text).found.is_some()
}
