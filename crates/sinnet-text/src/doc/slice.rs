//! Making a document of a part of another.

use sinnet_base::Result;

use super::{Annotation, Doc, Iob, Span, SpanGroup, TokenRange};
use crate::Label;

impl Span<'_> {
    /// Its tokens as a document of their own, with their annotations and the categories of the text.
    ///
    /// What reaches beyond it becomes unknown: a token's relation to a head outside, and the part
    /// of an entity that it cuts. Only the spans that lie wholly in it are kept.
    pub fn to_doc(self) -> Result<Doc> {
        let whole = self.doc;
        let words = self.tokens().map(|token| (token.text(), !token.whitespace().is_empty()));
        let mut doc = Doc::from_words(whole.vocab.clone(), words)?;
        doc.has_unknown_spaces = whole.has_unknown_spaces;
        doc.cats = whole.cats.clone();

        let mut heads = Vec::with_capacity(self.len());
        let mut annotations: Vec<Annotation> = Vec::with_capacity(self.len());
        for (index, token) in self.tokens().enumerate() {
            doc.set_lemma(index, token.lemma())?;
            doc.set_norm(index, token.data.norm.of(&whole.strings))?;
            annotations.push(*token.annotation());
            if (self.start()..self.end()).contains(&token.head().i()) {
                heads.push(token.head().i() - self.start());
            } else {
                heads.push(index);
                annotations[index].dep = Label::NONE;
            }
        }
        self.forget_cut_entities(&mut annotations);
        if let Some(first) = annotations.first_mut() {
            first.sent_start = Some(true);
        }
        // This comes first, since it would replace the starts of sentences.
        doc.set_heads(&heads)?;
        for (token, annotation) in doc.tokens.iter_mut().zip(annotations) {
            token.annotation = annotation;
        }

        for group in &whole.span_groups {
            let is_within = |span: &&TokenRange| {
                self.start() <= span.tokens.start && span.tokens.end <= self.end()
            };
            let shifted = |span: &TokenRange| TokenRange {
                tokens: span.tokens.start - self.start()..span.tokens.end - self.start(),
                ..*span
            };
            let spans = group.spans.iter().filter(is_within).map(shifted).collect();
            doc.span_groups.push(SpanGroup { name: group.name.clone(), spans, scores: Vec::new() });
        }
        Ok(doc)
    }

    fn forget_cut_entities(self, annotations: &mut [Annotation]) {
        let goes_on = |annotation: &Annotation| annotation.ent_iob == Iob::Inside;
        let first_whole = annotations.iter().take_while(|annotation| goes_on(annotation)).count();
        let mut end_of_whole = annotations.len();
        if self.doc.tokens.get(self.end()).is_some_and(|next| goes_on(&next.annotation)) {
            end_of_whole =
                annotations.iter().rposition(|annotation| !goes_on(annotation)).unwrap_or(0);
        }
        for (index, annotation) in annotations.iter_mut().enumerate() {
            if !(first_whole..end_of_whole).contains(&index) {
                annotation.ent_iob = Iob::Unset;
                annotation.ent_type = Label::NONE;
            }
        }
    }
}

#[test]
fn what_reaches_beyond_a_span_becomes_unknown() -> Result<()> {
    let words = ["New", "York", "and", "Rome", "or", "Los", "Angeles"];
    let mut doc = Doc::from_words(crate::Vocab::blank("en")?, words.map(|word| (word, true)))?;
    let place = Label::new("GPE");
    doc.set_ents(&[0..2, 3..4, 5..7].map(|tokens| TokenRange::new(tokens, place)))?;
    for index in 0..doc.len() {
        doc.annotation_mut(index).dep = Label::new("dep");
    }
    doc.set_heads(&[1, 1, 3, 1, 6, 6, 3])?;

    let part = doc.span(1..6).to_doc()?;
    assert_eq!(part.text(), "York and Rome or Los ");
    let letters: Vec<&str> = part.tokens().map(|token| token.ent_iob().letter()).collect();
    assert_eq!(letters, ["", "O", "B", "O", ""]);
    let arcs: Vec<_> =
        part.tokens().map(|token| (token.head().i(), token.dep().is_set())).collect();
    assert_eq!(arcs, [(0, true), (2, true), (0, true), (3, false), (4, false)]);
    Ok(())
}
