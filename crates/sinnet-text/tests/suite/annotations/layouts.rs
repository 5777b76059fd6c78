//! The JSON of each tool.

use serde_json::{Value as Json, json};

use super::*;
use crate::samples::annotated;

fn each(gold: &Annotations, show: fn(&Doc) -> String) -> Vec<String> {
    gold.docs.iter().map(show).collect()
}

#[test]
fn a_document_comes_back_from_its_json() {
    let written = annotated().to_json();
    let gold = read_with(&written.to_string(), &for_spancat()).unwrap();
    assert_eq!(gold.docs[0].to_json(), written);
    assert_eq!(gold.notes, [""; 0]);

    for (path, value, message) in [
        ("/ents/0/end", json!(5), "misses the record's own tokens"),
        ("/tokens/1/start", json!(5), "token 2: it is empty, or does not follow"),
        ("/tokens/2/head", json!(0), "cycle"),
        ("/tokens/2/head", json!(70), "outside the document"),
        ("/text", json!("Zoë Marsh rows.\nTwo waves"), "the tokens end before the text does"),
    ] {
        let mut broken = written.clone();
        *broken.pointer_mut(path).unwrap() = value;
        let error = error(&broken.to_string());
        assert!(error.starts_with("gold:1: ") && error.contains(message), "{error}");
    }
}

#[test]
fn sentences_need_no_tokens() {
    let gold = read(r#"{"text": "Go.Run now", "sents": [{"start": 0}, {"start": 3}]}"#);
    let sentences = gold.docs[0].sents().unwrap();
    assert_eq!(Vec::from_iter(sentences.iter().map(|span| span.text())), ["Go.", "Run now"]);
}

#[test]
fn an_empty_list_means_none_and_no_key_means_unknown() {
    let gold = read(
        r#"{"text": "a", "entities": []}
           {"text": "a", "label": []}
           {"text": "a", "entities": null}
           {"text": "a U-turn", "Entities": [[0, 1, "X"]]}"#,
    );
    assert_eq!(each(&gold, iob), ["O", "O", "?", "??"]);
    assert_eq!(notes(&gold)[0], "Records without annotations: 2");
    assert_eq!(notes(&gold)[2], r#"gold:4: "a U-turn" with the keys "text, Entities""#);
}

#[test]
fn listed_categories_exclude_the_others() {
    let gold = read(
        r#"{"text": "a", "label": []}
           {"text": "a", "label": "B"}
           {"data": "a", "labels": ["B", "A"]}
           {"text": "a", "cats": {"A": true, "B": null}}
           {"text": "a", "label": 7}"#,
    );
    let expected = ["7=0 A=0 B=0", "7=0 A=0 B=1", "7=0 A=1 B=1", "A=1", "7=1 A=0 B=0"];
    assert_eq!(each(&gold, cats), expected);
    assert_eq!(each(&gold, iob), ["?"; 5]);
}

#[test]
fn prodigys_answers_are_followed() {
    let span = r#""start": 0, "end": 1, "label": "X""#;
    let gold = read(&format!(
        r#"{{"text": "a b", "spans": [{{{span}}}], "answer": "reject"}}
           {{"text": "a b", "answer": "ignore"}}
           {{"text": "a b", "tokens": [{{"text": "a b", "start": 0, "end": 3}}], "answer": "accept"}}
           {{"text": "a b", "spans": [{{{span}}}], "_view_id": "ner", "answer": "accept"}}
           {{"text": "a b", "spans": [{{{span}, "answer": "reject"}}], "answer": "accept"}}
           {{"text": "a b", "label": "Pick one", "accept": ["A"], "answer": "accept"}}
           {{"text": "a b", "label": "B", "answer": "reject"}}"#
    ));
    assert_eq!(each(&gold, iob), ["OO", "B?", "??", "??", "??"]);
    assert_eq!(each(&gold, cats), ["", "", "", "A=1 B=0", "B=0"]);
    assert_eq!(gold.places[0], "gold:3");
    let expected = ["Answers of reject or ignore: 3", r#"gold:1: "a b" (reject)"#];
    assert_eq!(notes(&gold)[..2], expected);
    assert!(error(r#"{"text": "a", "answer": "ignore"}"#).contains("no annotated texts. Answers"));
}

fn results(label: &str) -> Json {
    json!([{"type": "labels", "to_name": "body", "value": {"start": 0, "end": 1, "labels": [label]}}])
}

#[test]
fn one_annotation_of_each_task_is_read() {
    let data = json!({"title": "Title", "body": "a b"});
    let tasks = json!([
        {"data": data, "annotations": [
            {"result": results("LATEST"), "updated_at": "2024-02-01T00:00:00Z"},
            {"result": results("OLD"), "updated_at": "2024-01-01T00:00:00Z"},
        ]},
        {"data": data, "annotations": [
            {"result": results("TRUTH"), "ground_truth": true},
            {"result": results("OTHER")},
        ]},
        {"data": {"body": "a b"}, "annotations": [{"result": results("X"), "was_cancelled": true}]},
        {"data": {"body": "a b"}, "annotations": [], "predictions": [{"result": results("X")}]},
        {"data": {"body": "a b"}, "annotations": [{"result": [{"type": "relation"}]}]},
    ]);
    let gold = read(&tasks.to_string());
    assert_eq!(each(&gold, |doc| entities(doc).concat()), ["a/LATEST", "a/TRUTH", "", ""]);
    assert_eq!(each(&gold, iob), ["BO", "BO", "??", "OO"]);
    assert_eq!(gold.places[2], "gold:1, record 4");
    let headings =
        Vec::from_iter(notes(&gold).into_iter().filter(|line| !line.starts_with("gold")));
    let expected = [
        "Cancelled annotations: 1",
        "Tasks with several annotations: 2",
        "Records without annotations: 1",
        "Annotations of other kinds: 1",
    ];
    assert_eq!(headings, expected);
}

#[test]
fn the_choices_of_json_min_are_told_from_imported_fields() {
    let gold = read(
        r#"[{"text": "a", "source": "web", "id": 1, "mood": "A", "annotator": 1, "annotation_id": 1},
            {"review": "a", "id": 2, "mood": {"choices": ["A", "B"]}, "annotator": 1, "annotation_id": 2},
            {"annotation_id": 3, "annotator": 1, "id": 3, "sentiment": "B", "source": "web", "text": "a"},
            {"text": "a", "id": 4, "annotator": "", "annotation_id": ""}]"#,
    );
    assert_eq!(each(&gold, cats), ["A=1 B=0", "A=1 B=1", "A=0 B=1", ""]);
    assert_eq!(each(&gold, iob), ["?"; 4]);
    assert_eq!(gold.places[3], "gold:4, record 4");
    let guesses = [
        r#"gold:1, record 1: "mood" is read as a category"#,
        r#"gold:3, record 3: "source" is not read as a category"#,
    ];
    assert_eq!(notes(&gold)[3..], guesses);
}

#[test]
fn bad_records_are_errors_with_their_line() {
    let nested = format!(r#"{{"text": "a", "meta": {}{}}}"#, "[".repeat(9999), "]".repeat(9999));
    let mut failures = Vec::new();
    for (record, message) in [
        (r#"{"text": "ab", "entities": [[0, 3, "X"]]}"#, "span 1: the offset 3 is outside"),
        (r#"{"text": "ab", "entities": [[0, 1e300, "X"]]}"#, "is outside"),
        (r#"{"text": "ab", "entities": [[2, 1, "X"]]}"#, "starts at 2, after its end"),
        (r#"{"text": "ab", "entities": [[-1, 1, "X"]]}"#, "a whole number"),
        (r#"{"text": "ab", "entities": [[0, 1.5, "X"]]}"#, "a whole number"),
        (r#"{"text": "ab", "entities": [[0, 1, " "]]}"#, "the label is empty"),
        (r#"{"text": "ab", "entities": ["U-X"]}"#, "[start, end, label]"),
        (r#"{"text": "ab", "spans": [{"start": 0, "end": 1}]}"#, r#""label" is missing"#),
        (r#"{"text": "ab", "label": [0, 1, "X"]}"#, "distinct categories"),
        (r#"{"text": "ab", "labels": [0, 1, 0]}"#, "distinct categories"),
        (r#"{"text": "ab", "label": 1, "cats": ["A"]}"#, "another key has categories"),
        (r#"{"text": "ab", "cats": {"A": 2}}"#, "from 0 to 1"),
        (r#"{"txt": "ab"}"#, r#"is "txt" misspelt"#),
        (r#"{"text": null}"#, "text: expected a string"),
        (r#"{"text": "ab", "entities": []"#, "the JSON is not valid"),
        (r#"{'text': 'ab'}"#, "column 2: the JSON is not valid"),
        (&nested, "recursion limit"),
    ] {
        let error = error(&format!("{{\"text\": \"a\"}}\n\n{record}\n{{\"text\": \"a\"}}\n"));
        if !error.starts_with("gold:3: ") || !error.contains(message) {
            failures.push(error);
        }
    }
    assert_eq!(failures, [""; 0]);
}
