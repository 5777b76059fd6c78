//! What `train` says of how it reads each column.

use super::choices::LeftOut;
use super::features::{Features, word_cells};
use crate::builtin::item::Item;

/// Columns that are simply numbers share a line, which names at most so many.
const MAX_LISTED_NUMBERS: usize = 20;

pub(super) fn describe(features: &Features, left_out: &[LeftOut], train: &[&Item]) -> Vec<String> {
    let mut plain_numbers = Vec::new();
    let mut notes = Vec::new();
    for (index, column) in features.numbers.iter().enumerate() {
        let gaps = train.iter().filter(|item| item.numbers[index].is_nan()).count();
        if gaps == 0 && column.unit.is_none() {
            plain_numbers.push(column.name.as_str());
            continue;
        }
        let unit = column.unit.map_or(String::new(), |unit| format!(" in {unit}"));
        notes.push(format!("Column {}: numbers{unit}{}", column.name, describe_gaps(gaps)));
    }
    if !plain_numbers.is_empty() {
        notes.insert(0, describe_plain_numbers(&plain_numbers));
    }

    for (index, column) in features.words.iter().enumerate() {
        let cells = word_cells(train, index);
        let gaps = describe_gaps(cells.iter().filter(|cell| cell.is_empty()).count());
        notes.push(format!("Column {}: {}{gaps}", column.name, column.describe(&cells)));
    }
    for LeftOut { name, reason } in left_out {
        notes.push(format!("Column {name}: left out, since {reason}"));
    }
    notes
}

fn describe_plain_numbers(names: &[&str]) -> String {
    let listed = names[..names.len().min(MAX_LISTED_NUMBERS)].join(", ");
    match names.len() {
        1 => format!("Column {listed}: numbers"),
        ..=MAX_LISTED_NUMBERS => format!("Columns {listed}: numbers"),
        count => format!("Columns {listed} and {} more: numbers", count - MAX_LISTED_NUMBERS),
    }
}

fn describe_gaps(count: usize) -> String {
    if count == 0 { String::new() } else { format!("; {count} missing") }
}
