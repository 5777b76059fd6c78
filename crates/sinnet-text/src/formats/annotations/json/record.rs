//! A text with its annotations, whichever tool wrote it, and the values that all tools share.

use foldhash::{HashSet, HashSetExt};
use serde_json::{Map, Value as Json};
use sinnet_base::text::shortened;
use sinnet_base::{Error, Result};

use super::tokens::RawToken;
use crate::Label;

pub(super) type Object = Map<String, Json>;

/// One annotated text. Its offsets are as the file has them.
#[derive(Default)]
pub(super) struct Record {
    pub(super) text: String,
    /// The spans that become entities.
    pub(super) spans: Vec<RawSpan>,
    pub(super) coverage: Coverage,
    /// The groups of spans, each with its name.
    pub(super) groups: Vec<(String, Vec<RawSpan>)>,
    /// The offset at which each sentence starts.
    pub(super) sentence_starts: Vec<usize>,
    /// Its own tokens, if they have tags, lemmas or a parse.
    pub(super) tokens: Vec<RawToken>,
    pub(super) categories: Categories,
}

impl Record {
    pub(super) fn has_group(&self, name: &str) -> bool {
        self.groups.iter().any(|(own, _)| own == name)
    }

    /// Adds the spans of a list, which says that the text has no others.
    pub(super) fn add_spans(&mut self, list: &Json) -> Result<()> {
        self.spans.extend(spans(list)?);
        self.coverage = Coverage::Complete;
        Ok(())
    }

    /// Adds categories that the text is in, which says that it is in no others.
    pub(super) fn choose(&mut self, labels: Vec<Label>) {
        match &mut self.categories {
            Categories::Chosen(earlier) => earlier.extend(labels),
            _ => self.categories = Categories::Chosen(labels),
        }
    }

    /// Says that the text was looked at, so that what it lacks, it does not have.
    pub(super) fn mark_as_seen(&mut self) {
        if self.coverage == Coverage::Unknown {
            self.coverage = Coverage::NoneIfAnnotated;
        }
        if matches!(self.categories, Categories::Unknown) {
            self.choose(Vec::new());
        }
    }
}

/// What a record says about the text outside its spans.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Coverage {
    /// Nothing.
    #[default]
    Unknown,
    /// It has no entities.
    Complete,
    /// It has no entities, provided that the project was about entities.
    NoneIfAnnotated,
}

#[derive(Default)]
pub(super) enum Categories {
    #[default]
    Unknown,
    /// The text is in these, and in no others.
    Chosen(Vec<Label>),
    /// These have a value, and the others are unknown.
    Values(Vec<(Label, f32)>),
}

pub(super) struct RawSpan {
    pub(super) start: usize,
    pub(super) end: usize,
    /// Label Studio lets a span have several.
    pub(super) labels: Vec<Label>,
    /// What the tool says is between the offsets.
    pub(super) own_text: Option<String>,
}

/// An error for a value that is not what was `expected`.
pub(super) fn unexpected(expected: &str, value: &Json) -> Error {
    Error::mismatch(expected, shortened(&value.to_string(), 60, "..."))
}

/// The value of a key. `null` counts as none.
pub(super) fn get<'a>(object: &'a Object, key: &str) -> Option<&'a Json> {
    object.get(key).filter(|value| !value.is_null())
}

/// The value of the first of these keys that there is. One is needed.
pub(super) fn require<'a>(object: &'a Object, keys: &[&str]) -> Result<&'a Json> {
    match keys.iter().find_map(|key| object.get(*key)) {
        Some(value) => Ok(value),
        None => Err(Error::missing("the key", keys[0], object.keys())),
    }
}

pub(super) fn object(value: &Json) -> Result<&Object> {
    value.as_object().ok_or_else(|| unexpected("an object", value))
}

pub(super) fn list(value: &Json) -> Result<&[Json]> {
    value.as_array().map(Vec::as_slice).ok_or_else(|| unexpected("a list", value))
}

pub(super) fn string(value: &Json) -> Result<&str> {
    value.as_str().ok_or_else(|| unexpected("a string", value))
}

/// An offset or an index. Tables make `5.0` or `"5"` of 5.
pub(super) fn offset(value: &Json) -> Result<usize> {
    let number = match value {
        Json::String(digits) => digits.parse().ok(),
        _ => value.as_f64(),
    };
    match number {
        Some(number) if number >= 0.0 && number.fract() == 0.0 => Ok(number as usize),
        _ => Err(unexpected("a whole number from 0 up", value)),
    }
}

/// A label. Some tools write the number that it has in their project.
pub(super) fn label(value: &Json) -> Result<Label> {
    match value {
        Json::String(text) if text.trim().is_empty() => Err(Error::invalid("the label is empty")),
        Json::String(text) => Ok(Label::new(text)),
        Json::Number(_) | Json::Bool(_) => Ok(Label::new(&value.to_string())),
        _ => Err(unexpected("a label", value)),
    }
}

/// The categories in a list of them, or a single one.
pub(super) fn category_labels(value: &Json) -> Result<Vec<Label>> {
    let Json::Array(items) = value else { return Ok(vec![label(value)?]) };
    let mut labels = Vec::new();
    let mut seen = HashSet::new();
    for item in items {
        let label = label(item)?;
        // These would be misread: a flag for each category, a tag for each word, and one bare span.
        if !seen.insert(label) || item.is_string() != items[0].is_string() {
            return Err(unexpected("a list of spans, or of distinct categories", value));
        }
        labels.push(label);
    }
    Ok(labels)
}

/// The spans in a list of them.
pub(super) fn spans(value: &Json) -> Result<Vec<RawSpan>> {
    let mut spans = Vec::new();
    for (number, item) in (1..).zip(list(value)?) {
        spans.push(span(item).map_err(|error| error.at(format!("span {number}")))?);
    }
    Ok(spans)
}

pub(super) fn span(value: &Json) -> Result<RawSpan> {
    let mut own_text = None;
    let [start, end, labels] = match value {
        Json::Array(items) if items.len() == 3 => [&items[0], &items[1], &items[2]],
        Json::Object(object) => {
            own_text = object.get("text").and_then(Json::as_str).filter(|text| !text.is_empty());
            [
                require(object, &["start", "start_offset"])?,
                require(object, &["end", "end_offset"])?,
                require(object, &["label", "labels"])?,
            ]
        }
        _ => return Err(unexpected("[start, end, label], or an object with those keys", value)),
    };
    let start = offset(start)?;
    let end = offset(end)?;
    if start > end {
        return Err(Error::invalid(format!("it starts at {start}, after its end at {end}")));
    }
    let labels = labels.as_array().map_or(std::slice::from_ref(labels), Vec::as_slice);
    if labels.is_empty() {
        return Err(Error::invalid("the label is empty"));
    }
    let labels = labels.iter().map(label).collect::<Result<_>>()?;
    Ok(RawSpan { start, end, labels, own_text: own_text.map(String::from) })
}
