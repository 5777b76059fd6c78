//! `evaluate` on each format of annotations, and its page of mistakes.

use super::options::squeezed;
use super::with_rules;

/// The pipeline finds Oslo twice, once with the wrong label, and misses Bergen.
const JSON_LINES: &str = r#"{"text": "We left Oslo.", "entities": [[8, 12, "GPE"]]}

{"text": "Oslo beat Bergen", "entities": [[0, 4, "ORG"], [10, 16, "ORG"]]}
"#;
const COLUMNS: &str =
    "We O\nleft O\nOslo B-GPE\n. O\n\nOslo B-ORG\nbeat O\nBergen B-ORG\n\nGo O\n! O\n";

#[test]
fn each_format_is_scored_and_its_mistakes_have_their_lines() {
    let workspace = with_rules();
    workspace.write("gold.jsonl", JSON_LINES);
    workspace.write("gold.conll", COLUMNS);
    for (file, place) in [("gold.jsonl", ">gold.jsonl:3<"), ("gold.conll", ">gold.conll:6<")] {
        let printed = workspace.ok(&format!("evaluate rules {file} --mistakes page.html"));
        assert_eq!(printed, workspace.ok(&format!("evaluate rules {file}")));
        let rows = "ents_per_type precision recall F1 gold\n\
            GPE 50.00% 100.00% 66.67% 1\nORG 0.00% 0.00% 0.00% 2\n";
        assert!(squeezed(&printed).contains(rows), "{printed}");

        let page = workspace.text("page.html");
        assert!(page.contains("Missed (1)") && page.contains("Wrong label (1)"), "{page}");
        assert_eq!(page.matches(place).count(), 2, "{page}");
    }
}

#[test]
fn joined_sentences_must_be_found_and_keep_their_lines() {
    let workspace = with_rules();
    workspace.write("gold.conll", COLUMNS);
    assert_eq!(workspace.score("rules", "gold.conll", "sents_r"), 1.0);
    // The second sentence has no full stop, so the pipeline joins it to the third.
    let joined = "gold.conll --sentences-per-doc 3 --mistakes page.html";
    assert_eq!(workspace.score("rules", joined, "sents_r"), 1.0 / 3.0);
    let page = workspace.text("page.html");
    assert_eq!(page.matches(">gold.conll:6<").count(), 3, "{page}");
    assert!(
        workspace.ok("evaluate rules gold.conll --sentences-per-doc 2").starts_with("2 documents")
    );

    workspace.write("gold.jsonl", JSON_LINES);
    workspace.refuses("evaluate rules gold.jsonl --sentences-per-doc 2", "has whole documents");
}

#[test]
fn a_span_that_misses_the_tokens_is_noted_on_standard_error() {
    let workspace = with_rules();
    let bad_span = r#"{"text": "Osloer Haus", "entities": [[0, 4, "GPE"]]}"#;
    workspace.write("gold.jsonl", format!("{JSON_LINES}{bad_span}\n"));
    let output = workspace.run("evaluate rules gold.jsonl --json", b"");
    let notes = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && notes.contains("gold.jsonl:4"), "{notes}");
    assert!(serde_json::from_slice::<serde_json::Value>(&output.stdout).is_ok());
}

#[test]
fn the_page_replaces_only_an_earlier_one_and_only_on_success() {
    let workspace = with_rules();
    workspace.write("gold.jsonl", JSON_LINES);
    workspace.write("mine.html", "<!DOCTYPE html>\n");
    workspace.write("broken.jsonl", format!("{JSON_LINES}{{\n"));
    workspace.pipe("predict rules -o predicted.html", "Oslo");
    workspace.ok("evaluate rules gold.jsonl --mistakes page.html");
    let before = workspace.files(".");

    for name in ["gold.jsonl", "mine.html", "predicted.html"] {
        workspace
            .refuses(&format!("evaluate rules gold.jsonl --mistakes {name}"), "this file exists");
    }
    workspace.refuses("predict rules -o page.html", "this file exists");
    workspace.refuses("evaluate rules gold.jsonl --mistakes rules", "this is a folder");
    workspace.refuses("evaluate rules gold.jsonl --mistakes no/page.html", "does not exist");
    workspace.refuses("evaluate rules broken.jsonl --mistakes page.html", "broken.jsonl:4");
    workspace.refuses("evaluate rules broken.jsonl --mistakes new.html", "broken.jsonl:4");
    assert!(workspace.files(".") == before);
}
