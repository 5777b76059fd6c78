//! Sets of characters, such as `[a-z]` and `\w`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use crate::characters::Kind;

pub(super) const MAX_CODE_POINT: u32 = char::MAX as u32;

/// Code points. They are not `char`s, since a Python pattern can name surrogates.
pub(super) type Ranges = Vec<RangeInclusive<u32>>;

pub(super) struct CharSet {
    /// Sorted, and with a gap between any two.
    ranges: Ranges,
    /// A bit for each ASCII character.
    pub(super) ascii: u128,
}

impl CharSet {
    pub(super) fn new(mut ranges: Ranges) -> Self {
        ranges.sort_unstable_by_key(|range| *range.start());
        let mut merged = Ranges::new();
        for range in ranges {
            match merged.last_mut() {
                Some(last) if *range.start() <= last.end() + 1 => {
                    *last = *last.start()..=*last.end().max(range.end());
                }
                _ => merged.push(range),
            }
        }
        let mut ascii = 0;
        for range in &merged {
            for code in *range.start()..=*range.end().min(&127) {
                ascii |= 1 << code;
            }
        }
        Self { ranges: merged, ascii }
    }

    pub(super) fn contains(&self, character: char) -> bool {
        let code = u32::from(character);
        if character.is_ascii() {
            return self.ascii & (1 << code) != 0;
        }
        let position = self.ranges.partition_point(|range| *range.end() < code);
        self.ranges.get(position).is_some_and(|range| range.contains(&code))
    }

    pub(super) fn has_non_ascii(&self) -> bool {
        self.ranges.last().is_some_and(|range| *range.end() > 127)
    }

    /// All other code points.
    pub(super) fn complement(&self) -> Ranges {
        let mut gaps = Ranges::new();
        let mut next = 0;
        for range in &self.ranges {
            if *range.start() > next {
                gaps.push(next..=range.start() - 1);
            }
            next = range.end() + 1;
        }
        if next <= MAX_CODE_POINT {
            gaps.push(next..=MAX_CODE_POINT);
        }
        gaps
    }

    /// This set, with the other cases of its letters.
    pub(super) fn in_any_case(self) -> Ranges {
        let mut ranges = self.ranges.clone();
        for group in CASE_GROUPS.iter() {
            if group.iter().any(|&letter| self.contains(letter)) {
                ranges.extend(group.iter().map(|&letter| letter.into()..=letter.into()));
            }
        }
        ranges
    }
}

/// The groups of letters that differ only in case, such as `s`, `S` and `ſ`.
static CASE_GROUPS: LazyLock<Vec<Vec<char>>> = LazyLock::new(|| {
    let mut groups: BTreeMap<String, Vec<char>> = BTreeMap::new();
    let cased = [Kind::Lower, Kind::Upper, Kind::Title].into_iter().flat_map(Kind::ranges);
    for letter in cased.flatten().filter_map(char::from_u32) {
        // Only the lower case of `İ` has a second character, which Python's patterns leave out.
        let lower = letter.to_lowercase().next().unwrap_or(letter);
        groups.entry(lower.to_uppercase().collect()).or_default().push(letter);
    }
    groups.into_values().filter(|group| group.len() > 1).collect()
});

/// The characters of `\d`, `\s` or `\w`, or of their capitals' opposites.
pub(super) fn category(letter: char) -> Option<Ranges> {
    let ranges: Ranges = match letter.to_ascii_lowercase() {
        'd' => Kind::Decimal.ranges().collect(),
        's' => Kind::Space.ranges().collect(),
        'w' => Kind::Alphanumeric.ranges().chain(['_'.into()..='_'.into()]).collect(),
        _ => return None,
    };
    if letter.is_ascii_uppercase() { Some(CharSet::new(ranges).complement()) } else { Some(ranges) }
}
