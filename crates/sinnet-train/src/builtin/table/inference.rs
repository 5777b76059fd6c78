//! Telling from a training file what its columns hold.

use sinnet_data::{fold_name, is_number, without_unit};

use super::word_column::{FEW_CATEGORIES, common_values, count_values};

const UNITS: [char; 6] = ['%', '$', '€', '£', '¥', '₹'];
/// So many different words among numbers may still be stray ones, such as `-` or `n.a.`.
const MAX_STRAY_WORDS: usize = 10;
/// Categories come up so many times each on average.
const MIN_REPEATS: usize = 3;
/// A column is of no use if fewer of its filled cells than this have a category.
const MIN_LEARNABLE_SHARE: f64 = 0.2;
/// A column of so many rows that counts from 0 or 1 does not do that by chance.
const MIN_COUNTED_ROWS: usize = 10;
/// The same from any start. Years are such a range too, but seldom one as long.
const MIN_COUNTED_ROWS_FROM_ANY_START: usize = 300;

/// The sign that all of some cells have before or after a number, as in `$1.50` or `53 %`.
pub(super) fn common_unit(cells: &[&str]) -> Option<char> {
    let mut filled = cells.iter().filter(|cell| !cell.is_empty()).peekable();
    let unit = filled.peek()?.chars().find(|character| UNITS.contains(character))?;
    let is_amount = |cell: &&&str| cell.contains(unit) && is_number(&without_unit(cell, unit));
    // A few stray cells are errors, as they are among bare numbers.
    let total = filled.clone().count();
    if 2 * filled.filter(is_amount).count() > total { Some(unit) } else { None }
}

/// Whether cells, of which missing ones are empty, are meant as numbers. That may be so even if a
/// few are not: those are then errors, since reading the column as words would lose its meaning.
pub(super) fn holds_numbers(cells: &[&str]) -> bool {
    let filled: Vec<&str> = cells.iter().copied().filter(|cell| !cell.is_empty()).collect();
    let words: Vec<&str> = filled.iter().copied().filter(|cell| !is_number(cell)).collect();
    if words.is_empty() {
        return true;
    }
    // Such as 0, 1, 2 and 3+.
    let distinct = count_values(&filled).len();
    let are_levels = distinct <= FEW_CATEGORIES && filled.len() >= MIN_REPEATS * distinct;
    if are_levels && words.len() > 1 {
        return false;
    }
    let max_stray = MAX_STRAY_WORDS.max(filled.len() / 20);
    2 * words.len() <= filled.len() && count_values(&words).len() <= max_stray
}

pub(super) enum Words {
    Categories,
    Text,
    /// Nearly every row has a value of its own, such as a code or a date.
    Unique,
}

pub(super) fn kind_of_words(cells: &[&str]) -> Words {
    let counts = count_values(cells);
    let filled: usize = counts.iter().map(|(_, count)| count).sum();
    if filled >= MIN_REPEATS * counts.len() && counts.len() <= FEW_CATEGORIES {
        return Words::Categories;
    }
    // A date with a time is not two words.
    let pieces = cells.iter().flat_map(|cell| cell.split_whitespace());
    let words = pieces.filter(|piece| piece.starts_with(char::is_alphabetic)).count();
    let repeats_much = filled >= 10 * counts.len();
    if words >= 2 * filled && !repeats_much {
        return Words::Text;
    }
    let is_all_distinct = filled == counts.len() && filled >= MIN_COUNTED_ROWS;
    let learnable: usize = common_values(cells).iter().map(|(_, count)| count).sum();
    if is_all_distinct || (learnable as f64) < MIN_LEARNABLE_SHARE * filled as f64 {
        return Words::Unique;
    }
    Words::Categories
}

/// Whether a column only tells the rows apart: it has a different whole number in each, and those
/// count the rows or its name says that it is an id.
pub(super) fn numbers_the_rows(name: &str, mut cells: Vec<f64>) -> bool {
    if cells.len() < 2 || cells.iter().any(|cell| cell.fract() != 0.0) {
        return false;
    }
    cells.sort_unstable_by(f64::total_cmp);
    if cells.windows(2).any(|pair| pair[0] == pair[1]) {
        return false;
    }
    let first = cells[0];
    let has_no_holes = cells[cells.len() - 1] - first == (cells.len() - 1) as f64;
    let min_rows = if first == 0.0 || first == 1.0 {
        MIN_COUNTED_ROWS
    } else {
        MIN_COUNTED_ROWS_FROM_ANY_START
    };
    is_named_like_an_id(name) || (has_no_holes && cells.len() >= min_rows)
}

fn is_named_like_an_id(name: &str) -> bool {
    const NAMES: [&str; 6] = ["index", "no", "row", "rownames", "rownumber", "unnamed: 0"];
    let folded = fold_name(name);
    let last_word = folded.rsplit(['_', ' ', '.', '-']).next();
    // As in `PassengerId` and `customerID`, but not `valid` or `PAID`.
    let stem = name.strip_suffix("Id").or(name.strip_suffix("ID"));
    let ends_in_id = stem.is_some_and(|stem| stem.ends_with(char::is_lowercase));
    last_word == Some("id") || ends_in_id || NAMES.contains(&folded.as_str())
}

#[test]
fn stray_words_leave_a_column_one_of_numbers() {
    let holds_numbers = |cells: &str| holds_numbers(&cells.split(' ').collect::<Vec<_>>());
    assert!(holds_numbers("1.5  2,5 true") && holds_numbers("1 2 3 4 - 5 6 - 7 8"));
    assert!(!holds_numbers("a b 1") && !holds_numbers("0 1 3+ 0 1 3+ 0 1 0"));
}

#[test]
fn ids_count_the_rows_or_are_named_so() {
    let range = |first: u32, count: u32| (first..first + count).rev().map(f64::from).collect();
    assert!(numbers_the_rows("n", range(1, 10)) && numbers_the_rows("n", range(892, 418)));
    assert!(!numbers_the_rows("n", range(1, 9)) && !numbers_the_rows("year", range(1900, 120)));
    for (name, is_id) in [("Id", true), ("customerID", true), ("row_id", true), ("PAID", false)] {
        assert_eq!(numbers_the_rows(name, vec![7.0, 90.0, 12.0]), is_id, "{name}");
    }
    assert!(!numbers_the_rows("store_id", vec![7.0, 90.0, 7.0]));
}
