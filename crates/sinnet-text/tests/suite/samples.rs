//! Documents that several tests use.

use std::sync::Arc;

use sinnet_text::morphology::normalize;
use sinnet_text::{Doc, Label, SpanGroup, TokenRange, Vocab};

pub fn vocab() -> Arc<Vocab> {
    Vocab::blank("en").unwrap()
}

/// A document whose tokens end at each `|`. A token's last space is the one after it.
pub fn doc_of(tokens: &str) -> Doc {
    let words = tokens.split_terminator('|').map(|token| match token.strip_suffix(' ') {
        Some(word) if !word.is_empty() => (word, true),
        _ => (token, false),
    });
    Doc::from_words(vocab(), words).unwrap()
}

/// Gives each token a head and a relation.
pub fn parse(doc: &mut Doc, arcs: &[(usize, &str)]) {
    for (index, (_, relation)) in arcs.iter().enumerate() {
        doc.annotation_mut(index).dep = Label::new(relation);
    }
    doc.set_heads(&Vec::from_iter(arcs.iter().map(|&(head, _)| head))).unwrap();
}

/// Two sentences with every kind of annotation.
pub fn annotated() -> Doc {
    let mut doc = doc_of("Zoë |Marsh |rows|.|\n|Two |wave");
    let arcs = [(1, "compound"), (2, "nsubj"), (2, "ROOT"), (2, "punct"), (3, "dep")];
    parse(&mut doc, &[&arcs[..], &[(6, "nsubj"), (6, "ROOT")]].concat());
    for (index, pos) in
        ["PROPN", "PROPN", "VERB", "PUNCT", "SPACE", "NUM", "VERB"].iter().enumerate()
    {
        let lemma = doc.token(index).text().to_lowercase();
        doc.set_lemma(index, &lemma).unwrap();
        let annotation = doc.annotation_mut(index);
        annotation.pos = Label::new(pos);
        annotation.tag = Label::new(&pos[..2]);
        annotation.morph = normalize("").unwrap();
    }
    doc.annotation_mut(5).morph = normalize("NumType=Card|Number=Plur").unwrap();
    doc.set_norm(5, "2").unwrap();

    let person = TokenRange { tokens: 0..2, label: Label::new("PERSON"), id: Label::new("zoe") };
    doc.set_ents(std::slice::from_ref(&person)).unwrap();
    doc.set_cats([(Label::new("SPORT"), 0.75), (Label::new("FOOD"), 0.0)]);
    let spans = vec![person, TokenRange::new(1..3, Label::new("ACT"))];
    doc.set_span_group(SpanGroup { name: "sc".into(), spans, scores: vec![0.5, 0.25] }).unwrap();
    doc.set_span_group(SpanGroup { name: "none".into(), ..SpanGroup::default() }).unwrap();
    doc
}
