//! Reading annotations as people have them.

mod columns;
mod concatenate;
mod files;
mod layouts;
mod spans;

use sinnet_base::Result;
use sinnet_data::Lines;
use sinnet_text::formats::annotations::{self, Annotations, ReadOptions};
use sinnet_text::{Doc, Tokenizer, TokenizerRules};

use crate::samples::vocab;

fn tokenizer() -> Tokenizer {
    let rules = TokenizerRules { suffix_search: Some("[.,]$".into()), ..Default::default() };
    Tokenizer::new(vocab(), rules).unwrap()
}

fn read_with(text: &str, options: &ReadOptions) -> Result<Annotations> {
    annotations::read_lines(Lines::new(text.as_bytes(), "gold"), &tokenizer(), options)
}

fn read(text: &str) -> Annotations {
    read_with(text, &ReadOptions::default()).unwrap()
}

fn error(text: &str) -> String {
    read_with(text, &ReadOptions::default()).unwrap_err().to_string()
}

fn for_spancat() -> ReadOptions {
    let mut options = ReadOptions::default();
    options.spans_key = Some("sc".into());
    options.wants_entities = false;
    options
}

/// Each entity as `text/LABEL`.
fn entities(doc: &Doc) -> Vec<String> {
    doc.ents().iter().map(|entity| format!("{}/{}", entity.text(), entity.label())).collect()
}

/// The same for the spans of the only group.
fn group(doc: &Doc) -> Vec<String> {
    let [group] = doc.span_groups() else { panic!("{:?}", doc.span_groups()) };
    let spans = group.spans.iter().map(|range| doc.span_of(range));
    spans.map(|span| format!("{}/{}", span.text(), span.label())).collect()
}

/// A letter for each token's place in an entity, or `?` where that is unknown.
fn iob(doc: &Doc) -> String {
    doc.tokens().map(|token| token.ent_iob().letter().chars().next().unwrap_or('?')).collect()
}

fn cats(doc: &Doc) -> String {
    Vec::from_iter(doc.cats().iter().map(|(label, value)| format!("{label}={value}"))).join(" ")
}

/// The notes, with each heading cut after its count.
fn notes(gold: &Annotations) -> Vec<&str> {
    let lines = gold.notes.iter().map(|line| match line.strip_prefix("  ") {
        Some(case) => case,
        None => line.split_once(". ").unwrap().0,
    });
    lines.collect()
}

#[test]
fn the_examples_in_the_manual_are_read_as_it_says() {
    let page = include_str!("../../../../../docs/annotations.md");
    let blocks = page.split("```").skip(1).step_by(2);
    let blocks = Vec::from_iter(blocks.map(|block| block.split_once('\n').unwrap().1));
    let [examples @ .., bad_file, its_notes] = &blocks[..] else { panic!("too few examples") };
    assert_eq!(examples.len(), 6);
    for example in examples {
        let gold = read(example);
        assert_eq!(gold.notes, [""; 0], "{example}");
        for doc in &gold.docs {
            assert_eq!(entities(doc), ["Ada Berg/PERSON", "Oslo/CITY"], "{example}");
        }
        let has_category = gold.docs.iter().any(|doc| cats(doc) == "TRAVEL=1");
        assert_eq!(has_category, example.contains("TRAVEL"), "{example}");
    }
    let expected = its_notes.replace("train.jsonl", "gold");
    assert_eq!(read(bad_file).notes, Vec::from_iter(expected.lines()));
}
