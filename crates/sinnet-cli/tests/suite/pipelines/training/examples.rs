//! What becomes of a file's examples: which are held out, which are refused, and what the folder keeps.

use std::collections::BTreeSet;

use serde_json::json;

use super::workspace;
use crate::Workspace;

/// One step of a tiny entity recognizer on `train.jsonl`.
const TRAIN_NER: &str = r#"train tiny.cfg --output model --nlp.pipeline ["tok2vec","ner"]
    --paths.train train.jsonl --paths.dev null --training.max_steps 1"#;

/// A line of JSON in which the text's first word has this label.
fn marked(text: &str, label: &str) -> String {
    let end = text.find(' ').unwrap();
    format!("{}\n", json!({"text": text, "entities": [[0, end, label]]}))
}

/// So many different texts with one label.
fn many_marked(count: usize, label: &str) -> String {
    (0..count).map(|number| marked(&format!("{label}{number} is here"), label)).collect()
}

/// So many different texts without entities.
fn many_unmarked(count: usize) -> String {
    let line = |number| format!("{}\n", json!({"text": format!("page {number}"), "entities": []}));
    (0..count).map(line).collect()
}

/// The reports of runs that each hold out other examples of `lines`.
fn reports_by_seed(workspace: &Workspace, lines: &str, dev_fraction: f64) -> Vec<String> {
    workspace.write("train.jsonl", lines);
    let train = format!("{TRAIN_NER} --training.dev_fraction {dev_fraction}");
    (0..6).map(|seed| workspace.ok(&format!("{train} --system.seed {seed}"))).collect()
}

#[test]
fn a_labels_only_example_is_never_held_out() {
    let workspace = workspace();
    let lines = many_marked(9, "CITY") + &many_marked(1, "RIVER");
    for report in reports_by_seed(&workspace, &lines, 0.7) {
        assert!(report.contains("ner: 2 labels: CITY (2), RIVER (1)."), "{report}");
    }

    workspace.write("train.jsonl", many_marked(1, "CITY") + &many_marked(1, "RIVER"));
    workspace.refuses(TRAIN_NER, "none of 2 examples can be held out without losing a label");
}

#[test]
fn equal_texts_are_held_out_together() {
    // Each label has two texts, three times each, so one of the two must go as a whole.
    let lines = ["A", "B", "C"].map(|label| many_marked(2, label)).concat().repeat(3);
    for report in reports_by_seed(&workspace(), &lines, 0.4) {
        assert!(report.contains("ner: 3 labels: A (3), B (3), C (3)."), "{report}");
    }
}

#[test]
fn some_entity_is_held_out_even_if_few_texts_have_one() {
    let lines = many_marked(2, "CITY") + &many_unmarked(38);
    for report in reports_by_seed(&workspace(), &lines, 0.1) {
        assert!(report.contains("Training on 36 examples, evaluating on 4."), "{report}");
        assert!(report.contains("ner: 1 label: CITY (1)."), "{report}");
    }
}

#[test]
fn a_development_file_must_have_entities_and_its_own_labels_are_named() {
    let workspace = workspace();
    workspace.write("train.jsonl", many_marked(4, "CITY"));
    let train = format!("{TRAIN_NER} --paths.dev dev.jsonl");

    workspace.write("dev.jsonl", many_unmarked(3));
    workspace.refuses(&train, "error: the development examples have no answers for ents_f");
    assert!(!workspace.path("model").exists());

    workspace
        .write("dev.jsonl", ["TOWN", "CITY", "LAKE"].map(|label| many_marked(2, label)).concat());
    let report = workspace.ok(&train);
    let note = "Only the development examples have these labels: LAKE, TOWN.";
    assert!(report.contains(note), "{report}");
}

#[test]
fn the_folder_lists_no_word_of_a_single_text() {
    let workspace = workspace();
    let repeated = marked("Oslo has account 4471 and again 4471", "CITY").repeat(2);
    workspace.write("train.jsonl", repeated + &marked("Rome has rain", "CITY"));
    workspace.ok(&format!("{TRAIN_NER} --training.dev_fraction 0"));
    let strings: BTreeSet<String> =
        serde_json::from_str(&workspace.text("model/vocab/strings.json")).unwrap();
    assert!(strings.contains("has"), "{strings:?}");
    for word in ["Oslo", "account", "4471", "Rome", "rain"] {
        assert!(!strings.contains(word), "{strings:?}");
    }
}

#[test]
fn a_span_cannot_be_both_an_entity_and_incorrect() {
    let workspace = workspace();
    let write = |incorrect_label: &str| {
        let span = |label: &str| json!([{"start": 0, "end": 4, "label": label}]);
        let spans = json!({"wrong": span(incorrect_label)});
        let line = json!({"text": "Oslo is here", "ents": span("CITY"), "spans": spans});
        workspace.write("train.jsonl", format!("{}{line}\n", many_marked(2, "RIVER")));
    };
    let train =
        format!("{TRAIN_NER} --training.dev_fraction 0 --components.ner.incorrect_spans_key wrong");

    write("CITY");
    workspace
        .refuses(&train, "train.jsonl:3: the entity \"Oslo\" is among the incorrect spans too");
    write("RIVER");
    workspace.ok(&train);
}

#[test]
fn spacys_weights_for_the_key_sc_do_not_stop_spans_of_another_key() {
    let workspace = workspace();
    workspace.write("train.jsonl", many_marked(5, "CITY"));
    let config = r#"
[nlp]
lang = "en"
pipeline = ["spancat"]

[components]

[components.spancat]
factory = "spancat"
spans_key = "places"

[training]
max_steps = 1

[training.score_weights]
spans_sc_f = 1.0
spans_sc_p = 0.0
spans_sc_r = 0.0
"#;
    workspace.write("spans.cfg", config);
    let report = workspace.ok("train spans.cfg --output model --paths.train train.jsonl");
    assert!(report.contains("dev spans_places_f"), "{report}");
    assert_eq!(workspace.meta("model")["labels"]["spancat"], json!(["CITY"]));
}
