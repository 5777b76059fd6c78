//! The pieces of which the patterns are made.

use crate::characters::Kind;

pub(super) const LETTER: &str = r"[^\W\d_]";
/// With the accents that people type for it.
pub(super) const APOSTROPHE: &str = "['’`´]";

/// What Unicode counts as neither punctuation nor money: signs of arithmetic, arrows and shapes.
/// Like the next, it is the inside of a class.
const SIGNS: &str = r"\+<=>\^`\|\~¦©¬®°±´×÷℃℉№℠™\u2190-\u245f\u2500-\u25ff\u27c0-\u2bff";
const PICTURES: &str = r"\u2600-\u27bf\U0001f000-\U0001faff";

/// A pattern that matches any of `patterns`, and prefers the earlier ones.
pub(super) fn any_of(patterns: impl IntoIterator<Item: AsRef<str>>) -> String {
    let patterns: Vec<String> = patterns.into_iter().map(|item| item.as_ref().into()).collect();
    format!("(?:{})", patterns.join("|"))
}

/// A capital letter of any script.
pub(super) fn capital() -> String {
    format!("[{}]", members(Kind::Upper))
}

/// A small letter of any script.
pub(super) fn small_letter() -> String {
    format!("[{}]", members(Kind::Lower))
}

/// Any mark of punctuation, currency or other sign. Python's `\W` would not do, since it includes
/// combining accents and the vowels of Indian scripts.
pub(super) fn mark() -> String {
    format!("[{}{}{SIGNS}]", members(Kind::Punctuation), members(Kind::Currency))
}

/// One emoji as a reader sees it, however many code points it has.
pub(super) fn emoji() -> String {
    let flag = r"[\U0001f1e6-\U0001f1ff]{2}";
    let keycap = r"[0-9#*]\ufe0f?\u20e3";
    // The choice of style, a skin tone, or the letters that name a region's flag.
    let modifier = r"[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]";
    let sign_as_picture = format!(r"[{SIGNS}‼⁉〰]\ufe0f");
    let picture = format!("(?:[{PICTURES}]{modifier}{{0,8}}|{sign_as_picture})");
    let joined_pictures = format!(r"{picture}(?:\u200d{picture}){{0,3}}");
    any_of([flag, keycap, &joined_pictures])
}

/// The inside of a class with all characters of a kind.
fn members(kind: Kind) -> String {
    let mut members = String::new();
    for range in kind.ranges() {
        push_member(*range.start(), &mut members);
        if range.end() > range.start() {
            members.push('-');
            push_member(*range.end(), &mut members);
        }
    }
    members
}

fn push_member(code: u32, members: &mut String) {
    match char::from_u32(code) {
        Some(character) if !character.is_ascii_punctuation() => members.push(character),
        _ => members.push_str(&format!(r"\u{code:04x}")),
    }
}
