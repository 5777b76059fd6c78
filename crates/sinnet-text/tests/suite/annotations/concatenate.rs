//! Joining sentences into longer documents.

use sinnet_text::Attribute;

use super::*;
use crate::samples::{annotated, doc_of};

#[test]
fn every_annotation_of_tokens_and_spans_is_kept() {
    let part = annotated();
    let whole = Doc::concatenate(&[part.clone(), doc_of(""), part.clone()]).unwrap();
    assert_eq!(whole.text(), format!("{0} {0}", part.text()));
    for token in whole.tokens() {
        let source = part.token(token.i() % part.len());
        let offset = token.i() - source.i();
        assert_eq!(token.annotation(), source.annotation());
        assert_eq!(token.lemma(), source.lemma());
        assert_eq!(token.string(Attribute::Norm), source.string(Attribute::Norm));
        assert_eq!(token.head().i(), source.head().i() + offset);
        assert_eq!(token.left_edge().i(), source.left_edge().i() + offset);
        assert_eq!(token.right_edge().i(), source.right_edge().i() + offset);
    }
    let [spans, none] = whole.span_groups() else { panic!("{:?}", whole.span_groups()) };
    let ranges = Vec::from_iter(spans.spans.iter().map(|span| span.tokens.clone()));
    assert_eq!(ranges, [0..2, 1..3, 7..9, 8..10]);
    assert_eq!(spans.scores, [0.5, 0.25, 0.5, 0.25]);
    assert!(none.spans.is_empty());
}

#[test]
fn a_space_is_added_only_where_there_is_no_whitespace() {
    let whole = Doc::concatenate(&["a", "b ", "c|\n", "d"].map(doc_of)).unwrap();
    assert_eq!(whole.text(), "a b c\nd");
    assert_eq!(whole.sents().unwrap().len(), 4);
    assert!(!whole.has_unknown_spaces());
    assert!(Doc::concatenate(&[]).is_err());
}

#[test]
fn entities_of_two_sentences_stay_apart() {
    let whole = Doc::concatenate(&read("a I-X\n\nb I-X\n").docs).unwrap();
    assert_eq!(entities(&whole), ["a/X", "b/X"]);
    assert!(whole.has_unknown_spaces());
}
