//! Python's tests of characters and strings, on which spaCy's features depend.
//!
//! Rust's differ. For one, its `is_alphabetic` includes combining marks.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// A kind of character. Its number is its bit in the table.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Letter,
    /// A decimal digit, or one such as `²`.
    Digit,
    Decimal,
    Alphanumeric,
    Space,
    Upper,
    Lower,
    /// A pair of letters of which the first is a capital, such as `ǅ`.
    Title,
    Punctuation,
    Currency,
}

struct Table {
    /// The first code point and the bits of each run of characters that have the same bits.
    runs: Vec<(u32, u16)>,
    /// The bits of the first 256 characters, which need no search.
    latin: [u16; 256],
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let runs: Vec<(u32, u16)> = serde_json::from_str(include_str!("../../tables/characters.json"))
        .expect("the table of characters is valid");
    let latin = std::array::from_fn(|code| search(&runs, code as u32));
    Table { runs, latin }
});

fn search(runs: &[(u32, u16)], code: u32) -> u16 {
    let runs_up_to_code = runs.partition_point(|&(first, _)| first <= code);
    runs[runs_up_to_code - 1].1
}

impl Kind {
    fn bit(self) -> u16 {
        1 << self as u16
    }

    pub(crate) fn contains(self, character: char) -> bool {
        let table = &*TABLE;
        let bits = match table.latin.get(character as usize) {
            Some(&bits) => bits,
            None => search(&table.runs, character.into()),
        };
        bits & self.bit() != 0
    }

    /// Whether `text` is not empty, and has only characters of this kind.
    pub(crate) fn fills(self, text: &str) -> bool {
        !text.is_empty() && text.chars().all(|character| self.contains(character))
    }

    /// The code points of this kind, in order.
    pub(crate) fn ranges(self) -> impl Iterator<Item = RangeInclusive<u32>> {
        // The last run is of unassigned characters, which are of no kind.
        let pairs = TABLE.runs.windows(2).filter(move |pair| pair[0].1 & self.bit() != 0);
        pairs.map(|pair| pair[0].0..=pair[1].0 - 1)
    }
}

/// Python's `str.isalpha`.
pub fn is_alpha(text: &str) -> bool {
    Kind::Letter.fills(text)
}

/// Python's `str.lower`.
pub fn lower(text: &str) -> Cow<'_, str> {
    let is_lower_already = text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_lower_already { Cow::Borrowed(text) } else { Cow::Owned(text.to_lowercase()) }
}

/// Python's `str.islower` or `str.isupper`: there are letters with case, and all are of this one.
pub(super) fn has_only_case(text: &str, case: Kind) -> bool {
    let has_case = |&character: &char| {
        [Kind::Lower, Kind::Upper, Kind::Title].iter().any(|kind| kind.contains(character))
    };
    let mut cased = text.chars().filter(has_case).peekable();
    cased.peek().is_some() && cased.all(|character| case.contains(character))
}

/// Python's `str.istitle`: each run of letters with case starts with its only capital.
pub(super) fn is_title(text: &str) -> bool {
    let mut has_capital = false;
    let mut is_in_run = false;
    for character in text.chars() {
        let is_capital = Kind::Upper.contains(character) || Kind::Title.contains(character);
        let is_small = Kind::Lower.contains(character);
        if (is_capital && is_in_run) || (is_small && !is_in_run) {
            return false;
        }
        has_capital |= is_capital;
        is_in_run = is_capital || is_small;
    }
    has_capital
}
