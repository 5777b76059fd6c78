//! The records of spaCy, Prodigy and doccano. Their keys do not clash, so one reader has them all.

use serde_json::Value as Json;
use sinnet_base::{Error, Result};

use super::record::{self, Categories, Coverage, Object, Record, get, unexpected};
use super::{label_studio, tokens};
use crate::formats::annotations::notes::{Notes, Problem, quote};

/// Annotations that are not read, and that should not be lost without a word.
const UNREAD_KEYS: [&str; 8] =
    ["relations", "tags", "pos", "morphs", "lemmas", "heads", "deps", "sent_starts"];

/// The most span groups in a record. A document finds a group by going through them all.
const MAX_GROUPS: usize = 1000;

/// The record in a value, unless it is to be left out.
pub(super) fn parse(value: &Json, place: &str, notes: &mut Notes) -> Result<Option<Record>> {
    let (text, object) = match (value, value.as_array().map(Vec::as_slice)) {
        (_, Some([Json::String(text), Json::Object(object)])) => (text.as_str(), object),
        (Json::Object(task), _) if label_studio::is_task(task) => {
            return label_studio::parse_task(task, place, notes);
        }
        (Json::Object(row), _) if label_studio::is_minimal(row) => {
            return label_studio::parse_minimal(row, place, notes);
        }
        (Json::Object(object), _) => {
            let text = record::require(object, &["text", "data"])?;
            (record::string(text).map_err(|error| error.at("text"))?, object)
        }
        _ => return Err(unexpected(r#"{"text": ...} or ["text", {...}]"#, value)),
    };

    let mut record = Record { text: text.into(), ..Record::default() };
    let answer = answer(object)?;
    // Above a list of options, Prodigy's `label` is only a heading.
    let has_options = object.contains_key("accept");
    if let Some(answer @ ("reject" | "ignore")) = answer {
        // Asked whether a text is in a category, Prodigy's user says no by rejecting it.
        if answer == "reject"
            && !has_options
            && let Some(label @ Json::String(_)) = get(object, "label")
        {
            record.categories = Categories::Values(vec![(record::label(label)?, 0.0)]);
            return Ok(Some(record));
        }
        notes.add(Problem::NotAccepted, place, || format!("{} ({answer})", quote(text)));
        return Ok(None);
    }

    let mut has_annotations = false;
    for (key, value) in object {
        if value.is_null() || (has_options && key == "label") {
            continue;
        }
        has_annotations |= read_key(key, value, &mut record).map_err(|error| error.at(key))?;
        if UNREAD_KEYS.contains(&key.as_str())
            && value.as_array().is_some_and(|all| !all.is_empty())
        {
            notes.add(Problem::UnreadPart, place, || quote(key));
        }
    }
    if answer.is_some() {
        read_as_accepted(object, &mut record, place, notes)?;
    } else if !has_annotations {
        let keys = || Vec::from_iter(object.keys().map(String::as_str)).join(", ");
        let describe = || format!("{} with the keys {}", quote(text), quote(&keys()));
        notes.add(Problem::Unannotated, place, describe);
    }
    Ok(Some(record))
}

/// Prodigy's answer. The key may mean something else in another file, such as one of questions.
fn answer(object: &Object) -> Result<Option<&str>> {
    let Some(value) = get(object, "answer") else { return Ok(None) };
    match value.as_str() {
        Some(answer @ ("accept" | "reject" | "ignore")) => Ok(Some(answer)),
        _ if object.contains_key("_task_hash") => {
            Err(unexpected("the answer accept, reject or ignore", value))
        }
        _ => Ok(None),
    }
}

/// Adds what one key says to `record`. Returns whether it is a key of annotations.
fn read_key(key: &str, value: &Json, record: &mut Record) -> Result<bool> {
    match (key, value) {
        ("spans", Json::Object(groups)) => {
            if groups.len() > MAX_GROUPS {
                return Err(Error::invalid(format!("the groups pass the limit of {MAX_GROUPS}")));
            }
            for (name, spans) in groups {
                record.groups.push((name.clone(), record::spans(spans)?));
            }
        }
        ("ents" | "entities" | "spans", _) => record.add_spans(value)?,
        ("label" | "labels" | "annotations", Json::Array(items)) => match items.first() {
            None => record.mark_as_seen(),
            Some(Json::Array(_) | Json::Object(_)) => record.add_spans(value)?,
            Some(_) => choose(record, value)?,
        },
        ("cats", Json::Object(values)) => {
            if !values.is_empty() {
                refuse_second_categories(record)?;
                record.categories = category_values(values)?;
            }
        }
        ("label" | "labels" | "cats" | "accept", _) => choose(record, value)?,
        ("sents", _) => {
            for sentence in record::list(value)? {
                let start = record::require(record::object(sentence)?, &["start"])?;
                record.sentence_starts.push(record::offset(start)?);
            }
        }
        ("tokens", _) => {
            record.tokens = tokens::parse(value)?;
            return Ok(!record.tokens.is_empty());
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn choose(record: &mut Record, labels: &Json) -> Result<()> {
    refuse_second_categories(record)?;
    record.choose(record::category_labels(labels)?);
    Ok(())
}

/// Two keys are seldom two halves of one list. More often one has names and the other numbers.
fn refuse_second_categories(record: &Record) -> Result<()> {
    match &record.categories {
        Categories::Unknown => Ok(()),
        Categories::Chosen(labels) if labels.is_empty() => Ok(()),
        _ => Err(Error::invalid("another key has categories too: remove one of them")),
    }
}

fn category_values(values: &Object) -> Result<Categories> {
    let mut categories = Vec::new();
    for (name, value) in values {
        let number = match value {
            Json::Null => continue,
            Json::Bool(is_member) => f64::from(*is_member),
            _ => value.as_f64().unwrap_or(f64::NAN),
        };
        if !(0.0..=1.0).contains(&number) {
            return Err(unexpected("a value from 0 to 1", value).at(quote(name)));
        }
        categories.push((record::label(&name.as_str().into())?, number as f32));
    }
    Ok(Categories::Values(categories))
}

/// What an accepted record of Prodigy means beyond its keys.
fn read_as_accepted(
    object: &Object,
    record: &mut Record,
    place: &str,
    notes: &mut Notes,
) -> Result<()> {
    // Spans that were merged from several questions each have an answer of their own.
    let mut is_partial = get(object, "_view_id").is_some_and(|view| view == "ner");
    if let Some(Json::Array(items)) = get(object, "spans")
        && items.iter().any(|item| item.get("answer").is_some_and(|answer| answer != "accept"))
    {
        is_partial = true;
        record.spans.clear();
        for item in items {
            if item.get("answer").is_none_or(|answer| answer == "accept") {
                record.spans.push(record::span(item)?);
            } else {
                let describe = || format!("a span in {}", quote(&record.text));
                notes.add(Problem::NotAccepted, place, describe);
            }
        }
    }

    if is_partial {
        record.coverage = Coverage::Unknown;
        notes.add(Problem::PartlyAnnotated, place, || quote(&record.text));
    } else if matches!(record.categories, Categories::Unknown) {
        // Prodigy leaves out `spans` where nothing was marked.
        record.coverage = Coverage::Complete;
    }
    Ok(())
}
