//! The syntax of JSON Lines: an object on each line.

use std::fmt;
use std::io::{self, Write};

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use sinnet::config::Json;
use sinnet::text::Lines;
use sinnet::{Error, Result};

use super::table::Row;

/// Keys and the text of their values. Unlike a map, it keeps a repeated key and each number's digits.
struct Object(Vec<(String, Box<RawValue>)>);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object {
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

/// The next object. Its cells are the JSON of its values. `blanks` gathers the lines before it.
pub(super) fn read_row(lines: &mut Lines<'_>, blanks: &mut String) -> Result<Option<Row>> {
    while let Some(line) = lines.next_line()? {
        if line.is_blank() {
            Row::keep(blanks, &line);
            continue;
        }
        let Object(entries) = serde_json::from_str(&line.text).map_err(|error| {
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&message[..], |(cause, _)| cause);
            lines.locate(
                line.number,
                Error::invalid(cause).at(format!("column {}", error.column().max(1))),
            )
        })?;
        let (keys, cells) =
            entries.into_iter().map(|(key, value)| (key, value.get().to_owned())).unzip();
        return Ok(Some(Row {
            line: line.number,
            cells,
            keys,
            above: std::mem::take(blanks),
            ending: line.ending,
        }));
    }
    Ok(None)
}

/// The text of a string, a number or a boolean. `null` is empty.
pub(super) fn text(json: &str) -> Result<String> {
    match json.as_bytes() {
        [b'"', ..] => serde_json::from_str(json).map_err(Error::invalid),
        [b'[' | b'{', ..] => Err(Error::mismatch("text or a number", "a list or an object")),
        b"null" => Ok(String::new()),
        _ => Ok(json.to_owned()),
    }
}

/// Writes the object with `value` at `position`, or else under `key` at its end.
pub(super) fn write(
    row: &Row,
    position: Option<usize>,
    key: &str,
    value: &str,
    output: &mut dyn Write,
) -> io::Result<()> {
    // A label such as 3 or true comes back as that, unless it replaces text.
    let replaces_text = position.is_some_and(|position| row.cells[position].starts_with('"'));
    let is_bare = !replaces_text && matches!(value.parse(), Ok(Json::Number(_) | Json::Bool(_)));
    let value = if is_bare { value.to_owned() } else { Json::from(value).to_string() };
    let mut entries: Vec<(&str, &str)> =
        row.keys.iter().zip(&row.cells).map(|(key, cell)| (&key[..], &cell[..])).collect();
    match position {
        Some(position) => entries[position].1 = &value,
        None => entries.push((key, &value)),
    }
    let entries: Vec<String> =
        entries.into_iter().map(|(key, value)| format!("{}: {value}", Json::from(key))).collect();
    write!(output, "{{{}}}", entries.join(", "))
}
