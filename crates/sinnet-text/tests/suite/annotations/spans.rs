//! Spans that need mending, and the unit of offsets.

use serde_json::{Value as Json, json};

use super::*;

fn record(text: &str, spans: Json) -> String {
    format!("{}\n", json!({"text": text, "entities": spans}))
}

#[test]
fn whitespace_and_repeats_are_mended() {
    let spans = json!([[1, 7, "X"], [3, 6, "X"], [1, 3, "X"], [8, 8, "X"], ["7", 8.0, "Y"]]);
    let gold = read(&record("a\n\u{a0}bcd e", spans));
    assert_eq!(entities(&gold.docs[0]), ["bcd/X", "e/Y"]);
    let expected = [
        "Spans that are empty or only whitespace: 2",
        r#"gold:1: "\n\u{a0}" (X)"#,
        r#"gold:1: "" (X)"#,
        "Spans that begin or end in whitespace: 1",
        r#"gold:1: "\n\u{a0}bcd " (X)"#,
        "Spans that repeat another: 1",
        r#"gold:1: "bcd" (X)"#,
    ];
    assert_eq!(notes(&gold), expected);
}

#[test]
fn the_longest_span_is_the_entity_and_a_group_has_all() {
    let spans = json!([[0, 4, "A"], [3, 8, "B"], [3, 8, "C"], [0, 2, "D"]]);
    let file =
        record("éé b c d", spans) + &record("a", json!([])) + r#"{"text": "a", "label": []}"#;
    let gold = read(&file);
    assert_eq!(entities(&gold.docs[0]), ["éé/D", "b c d/B"]);
    assert_eq!(notes(&gold)[0], "Spans that overlap a longer or equal one: 2");
    assert!(gold.docs[0].span_groups().is_empty());

    let gold = read_with(&file, &for_spancat()).unwrap();
    assert_eq!(group(&gold.docs[0]), ["éé b/A", "b c d/B", "b c d/C", "éé/D"]);
    assert!(group(&gold.docs[1]).is_empty() && group(&gold.docs[2]).is_empty());
    assert_eq!(gold.notes, [""; 0]);
}

#[test]
fn tokens_are_split_for_a_span_inside_them() {
    let gold = read(&record("xOslo/Rome, ok ", json!([[1, 5, "X"], [6, 10, "X"]])));
    let doc = &gold.docs[0];
    let words = Vec::from_iter(doc.tokens().map(|token| token.text()));
    assert_eq!(words, ["x", "Oslo", "/", "Rome", ",", "ok"]);
    assert_eq!(iob(doc), "OBOBOO");
    assert_eq!(doc.text(), "xOslo/Rome, ok ");
    assert_eq!(
        notes(&gold)[..2],
        ["Spans that miss token borders: 2", r#"gold:1: "Oslo" (X) in "xOslo/Rome""#]
    );
}

#[test]
fn all_cases_are_counted_and_ten_are_shown() {
    let gold = read(&record("a b", json!([[0, 2, "X"]])).repeat(25));
    assert_eq!(gold.notes.len(), 12);
    assert_eq!(notes(&gold)[0], "Spans that begin or end in whitespace: 25");
    assert_eq!(notes(&gold)[10..], [r#"gold:10: "a " (X)"#, "and 15 more"]);
}

#[test]
fn the_spans_show_what_their_offsets_count() {
    let own_text = |start, end| json!([{"start": start, "end": end, "label": "X", "text": "Oslo"}]);
    for (text, spans, is_utf16) in [
        ("🙂 Oslo now", json!([[2, 6, "X"]]), false),
        ("🙂 Oslo now", json!([[3, 7, "X"]]), true),
        ("🙂 Oslo", json!([[3, 7, "X"]]), true),
        ("Oslo 🙂", json!([[0, 4, "X"]]), false),
        ("🙂🙂🙂🙂🙂 Oslo Rome", own_text(6, 10), false),
        ("🙂🙂🙂🙂🙂 Oslo Rome", own_text(11, 15), true),
    ] {
        let gold = read(&record(text, spans));
        assert_eq!(entities(&gold.docs[0]), ["Oslo/X"], "{text}");
        let note = ["Records whose offsets count UTF-16 units: 1", r#"gold:1: "Oslo" (X)"#];
        assert_eq!(notes(&gold), if is_utf16 { &note[..] } else { &[] }, "{text}");
    }
}

#[test]
fn other_records_decide_an_unclear_unit_and_a_note_says_so() {
    let unclear = record("🙂🙂🙂🙂🙂 Oslo Rome", json!([[11, 15, "X"]]));
    let in_utf16 = record("🙂 a", json!([[3, 4, "X"]]));
    for (others, expected) in [("", "Rome"), (&in_utf16, "Oslo")] {
        let gold = read(&format!("{unclear}{others}"));
        assert_eq!(entities(&gold.docs[0]), [format!("{expected}/X")]);
        let heading = "Records whose offsets may count code points or UTF-16 units: 1";
        assert!(notes(&gold).ends_with(&[heading, &format!("gold:1: {expected:?} (X)")]));
    }
}

#[test]
fn a_span_must_have_its_own_text() {
    let span = |text| json!([{"start": 2, "end": 5, "label": "X", "text": text}]);
    assert_eq!(read(&record("a b\nc", span("b\\nc"))).notes, [""; 0]);

    let gold = read(&record("a\r\nbcd e", span("bcd")));
    assert_eq!(entities(&gold.docs[0]), ["bcd/X"]);
    assert!(gold.notes[0].ends_with("1. They are moved to it."));

    for text in ["a other", "bcd bcd"] {
        let error = error(&record(text, span("bcd")));
        assert!(error.starts_with(r#"gold:1: span 1: the span has the text "bcd""#), "{error}");
    }
}

#[test]
fn categories_that_look_alike_are_noted() {
    let gold =
        read("{\"text\": \"a\", \"label\": \"Sport\"}\n{\"text\": \"b\", \"label\": \"sport \"}");
    assert_eq!(notes(&gold)[1], r#"gold:2: "sport " beside "Sport" at gold:1"#);

    let gold = read(r#"{"text": "a", "label": ["caf\u00e9", "cafe\u0301"]}"#);
    assert_eq!(notes(&gold)[0], "Labels that look like another: 1");
}
