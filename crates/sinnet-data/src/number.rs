//! Numbers as spreadsheets in different countries write them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Spaces and apostrophes, which may separate thousands whatever the decimal mark is.
const SPACES_AND_APOSTROPHES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
/// The hyphen, and Unicode's own minus sign.
const MINUS_SIGNS: [char; 2] = ['-', '\u{2212}'];

/// The decimal mark of a number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

impl DecimalMark {
    fn character(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    fn thousands_separator(self) -> char {
        match self {
            Self::Point => ',',
            Self::Comma => '.',
        }
    }
}

impl fmt::Display for DecimalMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Point => "decimal point",
            Self::Comma => "decimal comma",
        })
    }
}

/// What some text means as a number, before the file's decimal mark is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    NotANumber,
    /// The same number with either mark, such as `12`.
    Plain(f64),
    /// A number with this mark alone, such as `0,5`.
    Only(DecimalMark, f64),
    /// A different number with each mark, such as `1,234`.
    Ambiguous {
        with_point: f64,
        with_comma: f64,
    },
}

impl Reading {
    pub(crate) fn of(text: &str) -> Self {
        match (parse(text, DecimalMark::Point), parse(text, DecimalMark::Comma)) {
            (Some(with_point), Some(with_comma)) if with_point == with_comma => {
                Self::Plain(with_point)
            }
            (Some(with_point), Some(with_comma)) => Self::Ambiguous { with_point, with_comma },
            (Some(value), None) => Self::Only(DecimalMark::Point, value),
            (None, Some(value)) => Self::Only(DecimalMark::Comma, value),
            (None, None) if text.eq_ignore_ascii_case("true") => Self::Plain(1.0),
            (None, None) if text.eq_ignore_ascii_case("false") => Self::Plain(0.0),
            (None, None) => Self::NotANumber,
        }
    }
}

/// Whether `text` is a number with either decimal mark, or is `true` or `false`.
pub fn is_number(text: &str) -> bool {
    Reading::of(text) != Reading::NotANumber
}

/// A cell such as `-$1.50` or `53 %` without its unit. Any other stays as it is.
pub fn without_unit(text: &str, unit: char) -> String {
    match text.split_once(unit) {
        Some((number, "")) => number.trim_end().into(),
        Some((sign @ ("" | "-"), number)) => format!("{sign}{}", number.trim_start()),
        _ => text.into(),
    }
}

/// The value of `text`, if it is a number with this decimal mark and is within the range of `f32`.
fn parse(text: &str, mark: DecimalMark) -> Option<f64> {
    let (sign, unsigned) = match text.strip_prefix(MINUS_SIGNS) {
        Some(unsigned) => (-1.0, unsigned),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    };
    let integer_end = unsigned.find([mark.character(), 'e', 'E']).unwrap_or(unsigned.len());
    let (integer, fraction_and_exponent) = unsigned.split_at(integer_end);
    if fraction_and_exponent.contains(mark.thousands_separator()) {
        return None;
    }

    let is_separator = |c| c == mark.thousands_separator() || SPACES_AND_APOSTROPHES.contains(&c);
    let groups: Vec<&str> = integer.split(is_separator).collect();
    let has_exponent = fraction_and_exponent.contains(['e', 'E']);
    if groups.len() > 1 && (has_exponent || !are_thousands(&groups)) {
        return None;
    }
    let digits = groups.concat();
    // Rust would also parse words such as `inf`.
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }

    let standard = digits + &fraction_and_exponent.replace(mark.character(), ".");
    let magnitude: f64 = standard.parse().ok()?;
    if (magnitude as f32).is_finite() { Some(sign * magnitude) } else { None }
}

/// Whether digits are grouped as in `12 345 678`.
fn are_thousands(groups: &[&str]) -> bool {
    let Some((first, later)) = groups.split_first() else { return false };
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && later.iter().all(|group| group.len() == 3)
}

#[test]
fn each_spelling_has_its_readings() {
    use {DecimalMark::*, Reading::*};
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
        ("1,234", Ambiguous { with_point: 1234.0, with_comma: 1.234 }),
        ("12.500", Ambiguous { with_point: 12.5, with_comma: 12500.0 }),
    ];
    for (text, expected) in cases {
        assert_eq!(Reading::of(text), expected, "{text}");
    }
    for text in ["", "-", "--1", "NaN", "inf", "1e39", "1,2,3", "1.2.3", "1 2", "5%", "e5", "0x10"]
    {
        assert_eq!(Reading::of(text), NotANumber, "{text}");
    }
}
