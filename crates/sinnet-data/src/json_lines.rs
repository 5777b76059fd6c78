//! The syntax of JSON Lines: an object on each line.

use std::collections::HashSet;
use std::fmt;
use std::io::{self, Write};

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use sinnet_base::text::Lines;
use sinnet_base::{Error, Result};

use crate::row::{Row, skip_lines};

/// What Python writes for numbers that JSON lacks, and for each a number of the same length.
const NON_FINITE: [(&str, &str); 2] = [("NaN", "0.0"), ("Infinity", "0.000000")];

/// Keys and the text of their values. Unlike a map, it keeps a repeated key and each number's digits.
struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one JSON object on each line")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

/// Reads the next object, and moves the lines before it from `blanks` to it.
pub(crate) fn read_row(lines: &mut Lines<'_>, blanks: &mut String) -> Result<Option<Row>> {
    while lines.peek_line(0)?.is_some_and(|line| line.is_blank()) {
        skip_lines(lines, 1, blanks)?;
    }
    let Some(line) = lines.next_line()? else { return Ok(None) };
    let (keys, cells) = parse(&line.text).map_err(|error| lines.locate(line.number, error))?;
    let above = std::mem::take(blanks);
    Ok(Some(Row { line: line.number, cells, keys, above, ending: line.ending, ..Row::default() }))
}

/// The keys of an object, and its values as they are written.
fn parse(line: &str) -> Result<(Vec<String>, Vec<String>)> {
    let standard = without_non_finite(line);
    let Object(entries) = serde_json::from_str(&standard).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&message[..], |(cause, _)| cause);
        Error::invalid(cause).at(format!("column {}", error.column().max(1)))
    })?;
    let mut keys = Vec::new();
    let mut values = Vec::new();
    for (key, value) in entries {
        // Each value is a slice of `standard`, and has the same place in `line`.
        let start = value.get().as_ptr().addr() - standard.as_ptr().addr();
        values.push(line[start..start + value.get().len()].to_owned());
        keys.push(key);
    }
    Ok((keys, values))
}

/// The line with a number of the same length in place of each `NaN` and `Infinity` outside strings.
fn without_non_finite(line: &str) -> String {
    let mut standard = line.to_owned();
    let mut is_in_string = false;
    let mut bytes = line.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b'N' | b'I' if !is_in_string => {
                for (word, number) in NON_FINITE {
                    if line[at..].starts_with(word) {
                        standard.replace_range(at..at + word.len(), number);
                    }
                }
            }
            _ => {}
        }
    }
    standard
}

pub(crate) fn is_string(json: &str) -> bool {
    json.starts_with('"')
}

/// The text of a string, a number or a boolean. `null` is empty.
pub(crate) fn text(json: &str) -> Result<String> {
    if is_string(json) {
        return serde_json::from_str(json).map_err(Error::invalid);
    }
    if json.starts_with(['[', '{']) {
        return Err(Error::mismatch("text or a number", "a list or an object"));
    }
    // `NaN` is how pandas writes a missing value, so it must not become a word or a label.
    if NON_FINITE.iter().any(|(word, _)| json.contains(word)) {
        return Err(Error::mismatch("text or a finite number", json));
    }
    Ok(if json == "null" { String::new() } else { json.to_owned() })
}

/// Whether all labels are numbers or booleans of JSON, which a reader can tell apart without quotes.
pub fn are_distinct_literals(labels: &[String]) -> bool {
    let mut numbers = HashSet::new();
    labels.iter().all(|label| match label.parse() {
        Ok(Json::Bool(_)) => true,
        // Most readers make floats of them. Adding zero turns -0 into 0.
        Ok(Json::Number(number)) => numbers.insert(number.as_f64().map(|x| (x + 0.0).to_bits())),
        _ => false,
    })
}

/// Writes the object with the JSON `value` at `position`, or else under `key` at its end.
pub(crate) fn write(
    row: &Row,
    position: Option<usize>,
    key: &str,
    value: &str,
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut entries: Vec<(&str, &str)> =
        row.keys.iter().zip(&row.cells).map(|(key, cell)| (&key[..], &cell[..])).collect();
    match position {
        Some(position) => entries[position].1 = value,
        None => entries.push((key, value)),
    }
    let entries: Vec<String> =
        entries.into_iter().map(|(key, value)| format!("{}: {value}", Json::from(key))).collect();
    write!(output, "{{{}}}", entries.join(", "))
}
