//! Numbers as spreadsheets in different countries write them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Point,
    Comma,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Point => "decimal point",
            Self::Comma => "decimal comma",
        })
    }
}

/// What some text means under each mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    NoNumber,
    /// The same under both.
    Plain(f64),
    Only(Mark, f64),
    /// As in `1,234`: with a decimal point, and with a decimal comma.
    Either(f64, f64),
}

pub(crate) fn read(text: &str) -> Reading {
    match (parse(text, '.', ','), parse(text, ',', '.')) {
        (Some(point), Some(comma)) if point == comma => Reading::Plain(point),
        (Some(point), Some(comma)) => Reading::Either(point, comma),
        (Some(point), None) => Reading::Only(Mark::Point, point),
        (None, Some(comma)) => Reading::Only(Mark::Comma, comma),
        (None, None) if text.eq_ignore_ascii_case("true") => Reading::Plain(1.0),
        (None, None) if text.eq_ignore_ascii_case("false") => Reading::Plain(0.0),
        (None, None) => Reading::NoNumber,
    }
}

/// A number within the range of `f32`. Thousands may be set apart by `other`, spaces or apostrophes.
fn parse(text: &str, mark: char, other: char) -> Option<f64> {
    let (sign, digits) = match text.strip_prefix(['-', '\u{2212}']) {
        Some(digits) => (-1.0, digits),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    };
    let (whole, rest) = digits.split_at(digits.find([mark, 'e', 'E']).unwrap_or(digits.len()));
    let groups: Vec<&str> =
        whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !whole.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let has_exponent = rest.contains(['e', 'E']);
    let plain = groups.concat();
    if (groups.len() > 1 && (!is_grouped || has_exponent))
        || rest.contains(other)
        || !plain.bytes().all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let number: f64 = (plain + &rest.replace(mark, ".")).parse().ok()?;
    (number as f32).is_finite().then_some(sign * number)
}

#[test]
fn each_spelling_has_its_readings() {
    use {Mark::*, Reading::*};
    let cases = [
        ("-12", Plain(-12.0)),
        ("1e-3", Plain(0.001)),
        ("1 234", Plain(1234.0)),
        ("TRUE", Plain(1.0)),
        (".5", Only(Point, 0.5)),
        ("0.125", Only(Point, 0.125)),
        ("1.234E+02", Only(Point, 123.4)),
        ("1,234,567", Only(Point, 1234567.0)),
        ("1'234.5", Only(Point, 1234.5)),
        ("\u{2212}1,5", Only(Comma, -1.5)),
        ("1234,567", Only(Comma, 1234.567)),
        ("1.234,5", Only(Comma, 1234.5)),
        ("1,234", Either(1234.0, 1.234)),
        ("12.500", Either(12.5, 12500.0)),
    ];
    for (text, expected) in cases {
        assert_eq!(read(text), expected, "{text}");
    }
    for text in ["", "-", "--1", "NaN", "inf", "1e39", "1,2,3", "1.2.3", "1 2", "5%", "e5", "0x10"]
    {
        assert_eq!(read(text), NoNumber, "{text}");
    }
}
