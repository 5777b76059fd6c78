//! Several labels in one cell.

use crate::normalize::composed;

/// The items of a list such as `["a", "b"]` or `[1, 2]`. Those of Python's `['a', 'b']` and numpy's
/// `['a' 'b']`, which pandas writes into CSV, count too.
///
/// ```
/// use sinnet_data::LabelList;
///
/// let list = LabelList::parse(r#"['late', "it's lost"]"#).unwrap();
/// assert_eq!(list.labels, ["late", "it's lost"]);
/// assert!(LabelList::parse("[late] or lost").is_none());
/// ```
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct LabelList {
    /// In their order, [`composed`] and without the spaces around them.
    pub labels: Vec<String>,
    /// Whether any is in quotes.
    pub has_strings: bool,
}

impl LabelList {
    /// `None` if `text` is no such list, or has an item that is a list, an object or missing.
    pub fn parse(text: &str) -> Option<Self> {
        let mut rest = text.strip_prefix('[')?.strip_suffix(']')?.trim();
        let mut list = Self { labels: Vec::new(), has_strings: false };
        while !rest.is_empty() {
            let (label, after) = if rest.starts_with(['"', '\'']) {
                list.has_strings = true;
                split_off_string(rest)?
            } else {
                split_off_literal(rest)?
            };
            list.labels.push(composed(label.trim()).into());
            rest = after.trim_start();
            rest = rest.strip_prefix(',').unwrap_or(rest).trim_start();
        }
        Some(list)
    }
}

/// The content of the string that `text` starts with, and what follows it.
fn split_off_string(text: &str) -> Option<(String, &str)> {
    let mut characters = text.char_indices();
    let (_, quote) = characters.next()?;
    // The same string in JSON, whose parser then undoes the escapes.
    let mut json = String::from('"');
    while let Some((position, character)) = characters.next() {
        match character {
            _ if character == quote => {
                json.push('"');
                return Some((serde_json::from_str(&json).ok()?, &text[position + 1..]));
            }
            '"' => json.push_str("\\\""),
            '\\' => match characters.next()?.1 {
                '\'' => json.push('\''),
                'x' => json.push_str("\\u00"),
                escaped => json.extend(['\\', escaped]),
            },
            _ => json.push(character),
        }
    }
    None
}

/// The number or boolean that `text` starts with, and what follows it.
fn split_off_literal(text: &str) -> Option<(String, &str)> {
    let end = text.find(|c: char| c == ',' || c.is_whitespace()).unwrap_or(text.len());
    let (literal, after) = text.split_at(end);
    let is_boolean = ["true", "false", "True", "False"].contains(&literal);
    let is_number = literal.parse::<f64>().is_ok_and(f64::is_finite);
    if is_boolean || is_number { Some((literal.into(), after)) } else { None }
}

#[test]
fn lists_are_read_as_json_python_and_numpy_write_them() {
    let labels = |text| LabelList::parse(text).map(|list| list.labels.join("|"));
    assert_eq!(labels("[]").unwrap(), "");
    assert_eq!(labels(r#"[ "a,b" ,"\u00e9\"", 1.50]"#).unwrap(), "a,b|é\"|1.50");
    assert_eq!(labels(r#"['say "hi"', 'it\'s', 'a\xa0b']"#).unwrap(), "say \"hi\"|it's|a\u{a0}b");
    assert_eq!(labels("['a' 'b'\n 'c']").unwrap(), "a|b|c");
    for text in ["a", "[a]", "['a]", "[[1]]", "[null]", "[nan]", "[1,,2]", r#"[{"a": 1}]"#] {
        assert_eq!(labels(text), None, "{text}");
    }
}
