//! Label Studio's two exports: JSON, which has whole tasks, and JSON-MIN, which has flat rows.

use serde_json::Value as Json;
use sinnet_base::{Error, Result};

use super::record::{self, Coverage, Object, Record, get};
use crate::formats::annotations::notes::{Notes, Problem, quote};

/// The keys that Label Studio adds to each row of JSON-MIN.
const OWN_KEYS: [&str; 8] = [
    "id",
    "annotator",
    "annotation_id",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
    "was_cancelled",
];

/// The usual names of a project's choices.
const CHOICE_KEYS: [&str; 3] = ["label", "choice", "sentiment"];

pub(super) fn is_task(object: &Object) -> bool {
    object.get("data").is_some_and(Json::is_object) && !object.contains_key("text")
}

pub(super) fn is_minimal(object: &Object) -> bool {
    object.contains_key("annotation_id") && object.contains_key("annotator")
}

fn is_set(object: &Object, key: &str) -> bool {
    object.get(key).is_some_and(|value| value == true)
}

/// The record of a task, unless all its annotations were cancelled. Predictions are not read.
pub(super) fn parse_task(task: &Object, place: &str, notes: &mut Notes) -> Result<Option<Record>> {
    let data = record::object(&task["data"])?;
    let listed = get(task, "annotations").or(get(task, "completions"));
    let mut annotations = Vec::new();
    let mut has_cancelled = false;
    for annotation in listed.map_or(Ok(&[][..]), record::list)? {
        let annotation = record::object(annotation).map_err(|error| error.at("annotations"))?;
        if is_set(annotation, "was_cancelled") || is_set(annotation, "skipped") {
            has_cancelled = true;
            notes.add(Problem::Cancelled, place, || quote(text_in(data, None).unwrap_or("")));
        } else {
            annotations.push(annotation);
        }
    }

    // Times are in ISO 8601, so they sort as strings. Of equal ones, the last is taken.
    let best = annotations.iter().max_by_key(|annotation| {
        (is_set(annotation, "ground_truth"), annotation.get("updated_at").and_then(Json::as_str))
    });
    let Some(annotation) = best else {
        if has_cancelled {
            return Ok(None);
        }
        return Ok(Some(unannotated(text_in(data, None)?, place, notes)));
    };
    let results = record::list(record::require(annotation, &["result"])?)?;
    let record = parse_results(results, data, place, notes)?;
    if annotations.len() > 1 {
        notes.add(Problem::SeveralAnnotations, place, || quote(&record.text));
    }
    Ok(Some(record))
}

fn unannotated(text: &str, place: &str, notes: &mut Notes) -> Record {
    notes.add(Problem::Unannotated, place, || quote(text));
    Record { text: text.into(), ..Record::default() }
}

fn parse_results(
    results: &[Json],
    data: &Object,
    place: &str,
    notes: &mut Notes,
) -> Result<Record> {
    let mut record = Record::default();
    // The name of the text in the project's layout, which is often its key in `data` too.
    let mut target = None;
    for (number, result) in (1..).zip(results) {
        let locate = |error: Error| error.at(format!("result {number}"));
        let value = &result["value"];
        match result["type"].as_str() {
            Some("labels") => {
                record.spans.push(record::span(value).map_err(locate)?);
                record.coverage = Coverage::Complete;
                let own_target = result["to_name"].as_str();
                if record.spans.len() > 1 && own_target != target {
                    return Err(locate(Error::invalid("the task has spans in several texts")));
                }
                target = own_target;
            }
            // Choices with offsets are about one span.
            Some("choices") if value.get("start").is_none() => {
                record.choose(record::category_labels(&value["choices"]).map_err(locate)?);
            }
            kind => notes.add(Problem::UnreadPart, place, || {
                format!("result {number}, of the type {}", quote(kind.unwrap_or_default()))
            }),
        }
    }
    record.text = text_in(data, target)?.into();
    record.mark_as_seen();
    Ok(record)
}

/// The annotated text among the fields that were imported. A project may give it any name.
fn text_in<'a>(
    fields: impl IntoIterator<Item = (&'a String, &'a Json)>,
    name: Option<&str>,
) -> Result<&'a str> {
    let strings: Vec<(&str, &str)> = fields
        .into_iter()
        .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
        .collect();
    for wanted in name.into_iter().chain(["text"]) {
        if let Some((_, text)) = strings.iter().find(|(key, _)| *key == wanted) {
            return Ok(text);
        }
    }
    match strings[..] {
        [(_, text)] => Ok(text),
        _ => Err(Error::missing("the key", "text", strings.iter().map(|(key, _)| key))),
    }
}

/// The record of a row of JSON-MIN, which is one annotation.
pub(super) fn parse_minimal(
    row: &Object,
    place: &str,
    notes: &mut Notes,
) -> Result<Option<Record>> {
    let Row { imported, results, doubtful } = split_row(row);
    let text = text_in(imported, None)?;
    if is_set(row, "was_cancelled") {
        notes.add(Problem::Cancelled, place, || quote(text));
        return Ok(None);
    }
    if get(row, "annotation_id").is_none_or(|id| id == "") {
        return Ok(Some(unannotated(text, place, notes)));
    }

    let mut record = Record { text: text.into(), ..Record::default() };
    for (key, guess) in doubtful {
        notes.add(Problem::GuessedChoice, place, || format!("{} is {guess}", quote(key)));
    }
    for (key, value) in results {
        let locate = |error: Error| error.at(quote(key));
        if value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty) {
            continue;
        }
        if has_spans(value) {
            record.add_spans(value).map_err(locate)?;
        } else if value.is_string() {
            record.choose(vec![record::label(value).map_err(locate)?]);
        } else if let Some(choices) = value.get("choices")
            && value.get("start").is_none()
        {
            record.choose(record::category_labels(choices).map_err(locate)?);
        } else {
            notes.add(Problem::UnreadPart, place, || quote(key));
        }
    }
    record.mark_as_seen();
    Ok(Some(record))
}

fn has_spans(value: &Json) -> bool {
    value[0].get("labels").is_some()
}

/// The fields of a row of JSON-MIN, but for Label Studio's own.
#[derive(Default)]
struct Row<'a> {
    imported: Vec<(&'a String, &'a Json)>,
    results: Vec<(&'a String, &'a Json)>,
    /// The keys that may be of either kind, each with what it is taken for.
    doubtful: Vec<(&'a str, &'static str)>,
}

/// A single choice is a string like any imported one. But a row has the imported fields first, then
/// `id`, the results and `annotator`. Where a program has sorted the keys, the name must tell.
fn split_row(row: &Object) -> Row<'_> {
    let position = |wanted: &str| row.keys().position(|key| key == wanted);
    let last_imported = position("id").max(position("text"));
    let is_ordered = last_imported.is_some() && last_imported < position("annotator");

    let mut fields = Row::default();
    for (index, (key, value)) in row.iter().enumerate() {
        if OWN_KEYS.contains(&key.as_str()) {
            continue;
        }
        let has_usual_name = CHOICE_KEYS.contains(&key.as_str());
        let is_result = if is_ordered {
            Some(index) > last_imported
        } else {
            has_usual_name || value.get("choices").is_some()
        };
        if is_result || has_spans(value) {
            fields.results.push((key, value));
        } else {
            fields.imported.push((key, value));
        }
        if value.is_string() && !has_usual_name && key != "text" {
            if is_result {
                fields.doubtful.push((key, "read as a category"));
            } else if !is_ordered {
                fields.doubtful.push((key, "not read as a category"));
            }
        }
    }
    fields
}
