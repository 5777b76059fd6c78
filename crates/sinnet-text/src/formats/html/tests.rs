use super::layout::stack_arcs;
use super::*;
use crate::{Label, SpanGroup, TokenRange, Vocab};

/// A document in which every word and every label is `text`.
fn parsed(text: &str, heads: &[usize]) -> Doc {
    let words = heads.iter().map(|_| (text, true));
    let mut doc = Doc::from_words(Vocab::blank("en").unwrap(), words).unwrap();
    let label = Label::new(text);
    for index in 0..doc.len() {
        doc.annotation_mut(index).dep = label;
        doc.annotation_mut(index).tag = label;
    }
    doc.set_heads(heads).unwrap();
    doc
}

#[test]
fn every_text_and_label_stays_text() {
    let text = "<i>&\"\u{1}";
    let label = Label::new(text);
    let mut doc = parsed(text, &[1, 1, 1]);
    let spans = vec![TokenRange::new(0..2, label)];
    doc.set_ents(&spans).unwrap();
    doc.set_span_group(SpanGroup { name: text.into(), spans, scores: vec![0.5] }).unwrap();
    doc.set_cats([(label, 0.25)]);

    let escaped = "&lt;i&gt;&amp;\"\u{fffd}";
    // Three words, three tags, two arcs and an entity.
    assert_eq!(picture(&doc).matches(escaped).count(), 9);
    // Also the title twice, the caption, the paragraph's four, the category, and the group's four.
    let page = page_start(text) + &page_entry(&doc, text);
    assert_eq!(page.matches(escaped).count(), 9 + 12);
    assert!(!page.contains("<i>") && !fragment(&doc).contains("<style"));
}

#[test]
fn arcs_that_overlap_have_different_levels() {
    let levels = |heads: &[usize]| {
        let doc = parsed("a", heads);
        Vec::from_iter(stack_arcs(doc.as_span()).iter().map(|arc| (arc.dependent, arc.level)))
    };
    assert_eq!(levels(&[1, 1, 3, 1]), [(0, 1), (2, 1), (3, 2)]);
    // The arcs over 0..2 and 1..3 cross.
    assert_eq!(levels(&[2, 3, 2, 2]), [(0, 1), (3, 1), (1, 2)]);
}

#[test]
fn the_size_is_linear_even_if_all_arcs_and_spans_nest() {
    let size = |count: usize| {
        let mut doc = parsed("word", &vec![0; count]);
        let spans = (1..count).map(|end| TokenRange::new(0..end, Label::new("X"))).collect();
        doc.set_span_group(SpanGroup { name: "sc".into(), spans, scores: Vec::new() }).unwrap();
        fragment(&doc).len()
    };
    assert!(size(10_000) < 11 * size(1000));
}

#[test]
fn a_bound_cuts_sentences_and_entities_and_says_so() {
    let mut doc = parsed("word", &[3, 0, 3, 3, 4]);
    doc.set_ents(&[TokenRange::new(1..5, Label::new("ORG"))]).unwrap();
    let html = fragment_up_to(&doc, 2);
    assert!(html.contains("Only the first 2 of 5 tokens are shown."));
    assert_eq!(html.matches("<svg").count(), 1);
    assert_eq!(html.matches(">ORG<").count(), 2);
    assert!(fragment_up_to(&doc, 0).contains("first 0 of 5"));

    // The entity is in the text, and in both sentences.
    assert_eq!(fragment(&doc).matches(">ORG<").count(), 3);
    assert_eq!(preview(&doc), fragment(&doc));
    assert!(!fragment(&parsed("word", &[])).contains("<svg"));
}
