//! Cutting a file into its records: values one after another, or the items of an array.

use serde_json::Value as Json;
use serde_json::value::RawValue;
use sinnet_base::text::MAX_RECORD_BYTES;
use sinnet_base::{Error, Result};
use sinnet_data::Lines;

/// The most text in one file.
pub(crate) const MAX_BYTES: usize = 1 << 30;

/// All lines, each ended by `\n`.
pub(crate) fn whole_text(mut lines: Lines<'_>) -> Result<String> {
    let mut text = String::new();
    while let Some(line) = lines.next_line()? {
        if text.len() + line.text.len() > MAX_BYTES {
            let problem = "the file passes the limit of 1 GiB: split it into a folder of files";
            return Err(lines.locate(line.number, Error::invalid(problem)));
        }
        text.push_str(&line.text);
        text.push('\n');
    }
    Ok(text)
}

/// Calls `visit` with each record and its place. Its errors get that place.
pub(super) fn for_each_value(
    text: &str,
    name: &str,
    mut visit: impl FnMut(Json, &str) -> Result<()>,
) -> Result<()> {
    let mut visit_raw = |raw: &RawValue, place: String| {
        parse(raw).and_then(|value| visit(value, &place)).map_err(|error| error.at(&place))
    };
    let mut counter = LineCounter { text, offset: 0, line: 1 };
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    loop {
        let rest = text[values.byte_offset()..].trim_ascii_start();
        let line = counter.line_of(rest);
        let Some(value) = values.next() else { return Ok(()) };
        let value = value.map_err(|error| syntax_error(&error, name, line, rest))?;
        if !is_list_of_records(value.get()) {
            visit_raw(value, format!("{name}:{line}"))?;
            continue;
        }
        let items: Vec<&RawValue> = serde_json::from_str(value.get()).map_err(Error::invalid)?;
        // The whole array may be on one line, so its records are numbered too.
        for (number, item) in (1..).zip(items) {
            visit_raw(item, format!("{name}:{}, record {number}", counter.line_of(item.get())))?;
        }
    }
}

/// Whether JSON starts as an array, but not as the record `["text", {...}]`.
fn is_list_of_records(json: &str) -> bool {
    json.strip_prefix('[').is_some_and(|items| !items.trim_ascii_start().starts_with('"'))
}

/// The parser refuses more than 127 levels of nesting.
fn parse(raw: &RawValue) -> Result<Json> {
    if raw.get().len() > MAX_RECORD_BYTES {
        let problem = format!("the record is longer than the limit of {MAX_RECORD_BYTES} bytes");
        return Err(Error::invalid(problem));
    }
    serde_json::from_str(raw.get()).map_err(|error| Error::invalid(cause(&error)))
}

/// The parser's message without its place.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    format!("the JSON is not valid: {cause}")
}

/// An error in the value with which `rest` begins, on `first_line`.
fn syntax_error(error: &serde_json::Error, name: &str, first_line: usize, rest: &str) -> Error {
    let column = error.column().max(1);
    if error.line() == first_line || is_list_of_records(rest) {
        let place = format!("{name}:{}", error.line());
        return Error::invalid(cause(error)).at(format!("column {column}")).at(place);
    }
    // A line that was cut short fails only on the next.
    let problem = format!("{} at line {}, column {column}", cause(error), error.line());
    Error::invalid(problem).at(format!("{name}:{first_line}"))
}

/// Counts the lines of a text in one pass.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl LineCounter<'_> {
    /// The line on which `part` starts. It is a slice of the text, and not before the last one.
    fn line_of(&mut self, part: &str) -> usize {
        let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}
