//! The syntax of JSON Lines: an object on each line.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::io::{self, Write};

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use sinnet_base::text::{Line, Lines};
use sinnet_base::{Error, Result};

use super::row::{Row, skip_lines};

/// What Python writes for numbers that JSON lacks, each with a valid number of the same length.
const NON_FINITE: [(&str, &str); 2] = [("NaN", "0.0"), ("Infinity", "0.000000")];

/// The keys of an object, each with the JSON of its value. Unlike a map of parsed values, it keeps
/// a repeated key, and the digits of each number.
struct RawObject<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for RawObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RawObjectVisitor)
    }
}

struct RawObjectVisitor;

impl<'de> Visitor<'de> for RawObjectVisitor {
    type Value = RawObject<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one JSON object on each line")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        Ok(RawObject(entries))
    }
}

/// Whether the input is JSON Lines, going by its name or else by its first character.
pub(crate) fn is_json_lines(lines: &mut Lines<'_>) -> Result<bool> {
    if lines.has_extension(&[".jsonl", ".ndjson", ".json"]) {
        return Ok(true);
    }
    let first = lines.first_where(|line| !line.is_blank())?;
    Ok(first.is_some_and(|line| line.text.trim_start().starts_with('{')))
}

/// Reads the next object. Blank lines gather in `skipped` until a row takes them.
pub(super) fn read_row(lines: &mut Lines<'_>, skipped: &mut String) -> Result<Option<Row>> {
    while lines.peek_line(0)?.is_some_and(Line::is_blank) {
        skip_lines(lines, 1, skipped)?;
    }
    let Some(line) = lines.next_line()? else { return Ok(None) };
    let mut row = parse(&line).map_err(|error| lines.locate(line.number, error))?;
    row.skipped_before = std::mem::take(skipped);
    Ok(Some(row))
}

fn parse(line: &Line) -> Result<Row> {
    let valid_json = mask_non_finite(&line.text);
    let RawObject(entries) = serde_json::from_str(&valid_json).map_err(syntax_error)?;

    let mut row = Row { line: line.number, ending: line.ending, ..Row::default() };
    for (key, masked_value) in entries {
        // The value is a slice of `valid_json`. The same range of the line has it without the masks.
        let masked_value = masked_value.get();
        let start = masked_value.as_ptr().addr() - valid_json.as_ptr().addr();
        let value = &line.text[start..start + masked_value.len()];
        row.keys.push(key);
        row.cells.push(value.to_owned());
    }
    Ok(row)
}

/// The parser saw only one line, so its "at line 1" is dropped from the message.
fn syntax_error(error: serde_json::Error) -> Error {
    let message = error.to_string();
    let cause = match message.rsplit_once(" at line ") {
        Some((cause, _)) => cause,
        None => &message,
    };
    Error::invalid(cause).at(format!("column {}", error.column().max(1)))
}

/// The line with a number of the same length in place of each `NaN` and `Infinity` outside strings.
fn mask_non_finite(line: &str) -> String {
    let mut masked = line.to_owned();
    let mut is_in_string = false;
    let mut bytes = line.bytes().enumerate();
    while let Some((start, byte)) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => {
                // An escaped quote does not end a string.
                bytes.next();
            }
            b'N' | b'I' if !is_in_string => {
                for (word, number) in NON_FINITE {
                    if line[start..].starts_with(word) {
                        masked.replace_range(start..start + word.len(), number);
                    }
                }
            }
            _ => {}
        }
    }
    masked
}

pub(super) fn is_string(json: &str) -> bool {
    json.starts_with('"')
}

/// The text of a string, a number or a boolean. That of `null` and of `NaN` is empty.
pub(super) fn value_text(json: &str) -> Result<String> {
    if is_string(json) {
        return serde_json::from_str(json).map_err(Error::invalid);
    }
    if json.starts_with(['[', '{']) {
        return Err(Error::mismatch("text or a number", "a list or an object"));
    }
    // `NaN` is how Python writes a missing value, so it must not become a word or a label.
    if json == "null" || json == "NaN" {
        return Ok(String::new());
    }
    if NON_FINITE.iter().any(|(word, _)| json.contains(word)) {
        return Err(Error::mismatch("text or a finite number", json));
    }
    Ok(json.to_owned())
}

/// Whether labels can be written to JSON without quotes, and still be told apart: each is a
/// boolean or a number, and no two are the same number, as `1.1` and `1.10` are.
pub fn are_distinct_literals(labels: &[String]) -> bool {
    let mut seen_numbers = HashSet::new();
    labels.iter().all(|label| match label.parse() {
        Ok(Json::Bool(_)) => true,
        Ok(Json::Number(number)) => {
            // Most programs read JSON's numbers as floats. Adding zero turns -0 into 0.
            let bits = number.as_f64().map(|float| (float + 0.0).to_bits());
            seen_numbers.insert(bits)
        }
        _ => false,
    })
}

/// Writes an object with these keys, and the JSON of their values.
pub(super) fn write_object(
    keys: &[&str],
    values: &[Cow<'_, str>],
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut entries = Vec::new();
    for (&key, json) in keys.iter().zip(values) {
        entries.push(format!("{}: {json}", Json::from(key)));
    }
    write!(output, "{{{}}}", entries.join(", "))
}
