//! Reading one token.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use sinnet_base::Result;

use super::{Annotation, Doc, Iob, Span, TokenData};
use crate::characters::lower;
use crate::morphology::NO_FEATURES;
use crate::vocab::{prefix, shape, suffix};
use crate::{Attribute, Label, string_id};

/// A view of one token of a [`Doc`].
#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub(super) doc: &'a Doc,
    pub(super) data: &'a TokenData,
    index: usize,
}

/// Its text and its place.
impl<'a> Token<'a> {
    pub(super) fn new(doc: &'a Doc, index: usize) -> Self {
        Self { doc, data: &doc.tokens[index], index }
    }

    /// Its index in the document.
    pub fn i(self) -> usize {
        self.index
    }

    /// Its text, without the space after it.
    pub fn text(self) -> &'a str {
        self.data.bytes.of(&self.doc.text)
    }

    /// The space after it, or nothing. Any other whitespace is a token of its own.
    pub fn whitespace(self) -> &'a str {
        let end = match self.doc.tokens.get(self.index + 1) {
            Some(next) => next.bytes.start as usize,
            None => self.doc.text.len(),
        };
        &self.doc.text[self.bytes().end..end]
    }

    /// Where it is in the document's text, in bytes.
    pub fn bytes(self) -> Range<usize> {
        self.data.bytes.start as usize..self.data.bytes.end as usize
    }

    /// Its offset in the text in code points, which is how spaCy and Python count.
    pub fn idx(self) -> usize {
        self.data.idx as usize
    }

    /// The offset of its end, in code points.
    pub fn end_idx(self) -> usize {
        self.idx() + self.text().chars().count()
    }

    /// The span of this token alone, which has its [`vector`](Span::vector) and its [`sent`](Span::sent).
    pub fn as_span(self) -> Span<'a> {
        self.doc.span(self.index..self.index + 1)
    }
}

/// What components have found.
impl<'a> Token<'a> {
    /// All its labels.
    pub fn annotation(self) -> &'a Annotation {
        &self.data.annotation
    }

    /// Its base form, or nothing if none is set.
    pub fn lemma(self) -> &'a str {
        self.data.lemma.of(&self.doc.strings)
    }

    /// Its fine-grained part of speech, such as `NNS`.
    pub fn tag(self) -> Label {
        self.annotation().tag
    }

    /// Its universal part of speech, such as `NOUN`.
    pub fn pos(self) -> Label {
        self.annotation().pos
    }

    /// Its features, such as `Number=Plur`, or nothing.
    pub fn morph(self) -> &'static str {
        match self.annotation().morph.as_str() {
            NO_FEATURES => "",
            features => features,
        }
    }

    /// The relation to its head.
    pub fn dep(self) -> Label {
        self.annotation().dep
    }

    /// The type of the entity that it is in.
    pub fn ent_type(self) -> Label {
        self.annotation().ent_type
    }

    /// Its place in that entity.
    pub fn ent_iob(self) -> Iob {
        self.annotation().ent_iob
    }

    /// Whether it starts a sentence, if that is known.
    pub fn is_sent_start(self) -> Option<bool> {
        self.annotation().sent_start
    }

    /// Whether it is the last token, or the next is known to start a sentence.
    pub(super) fn ends_sentence(self) -> bool {
        let next = self.doc.tokens.get(self.index + 1);
        next.is_none_or(|next| next.annotation.sent_start == Some(true))
    }
}

/// Any attribute.
impl<'a> Token<'a> {
    /// The value of an attribute [that is a string](Attribute::is_text), such as `SHAPE`.
    pub fn string(self, attribute: Attribute) -> Option<Cow<'a, str>> {
        let text = self.text();
        let string = match attribute {
            Attribute::Orth => text.into(),
            Attribute::Lower => lower(text),
            Attribute::Norm => match self.data.norm.of(&self.doc.strings) {
                "" => self.doc.vocab.norm(text, self.data.orth),
                own => own.into(),
            },
            Attribute::Prefix => prefix(text).into(),
            Attribute::Suffix => suffix(text).into(),
            Attribute::Shape => shape(text).into(),
            Attribute::Lemma => self.lemma().into(),
            _ => self.label(attribute)?.as_str().into(),
        };
        Some(string)
    }

    fn label(self, attribute: Attribute) -> Option<Label> {
        let annotation = self.annotation();
        match attribute {
            Attribute::Tag => Some(annotation.tag),
            Attribute::Pos => Some(annotation.pos),
            Attribute::Morph => Some(annotation.morph),
            Attribute::Dep => Some(annotation.dep),
            Attribute::EntType => Some(annotation.ent_type),
            Attribute::EntId => Some(annotation.ent_id),
            _ => None,
        }
    }

    /// Whether it is whitespace.
    pub fn is_space(self) -> bool {
        self.doc.vocab.flag(Attribute::IsSpace, self.text())
    }

    /// Whether it is punctuation.
    pub fn is_punct(self) -> bool {
        self.doc.vocab.flag(Attribute::IsPunct, self.text())
    }

    /// The value of a flag, such as `IS_STOP`. It fails as [`id`](Self::id) does.
    pub fn flag(self, attribute: Attribute) -> Result<bool> {
        Ok(self.id(attribute)? != 0)
    }

    /// The number that spaCy has for an attribute: the id of a string, 0 or 1 for a flag, or a length.
    /// It fails for the few that [Sinnet lacks](crate::Vocab::check_attribute) in some languages.
    pub fn id(self, attribute: Attribute) -> Result<u64> {
        self.doc.vocab.check_attribute(attribute)?;
        Ok(self.unchecked_id(attribute))
    }

    /// [`id`](Self::id), for a caller that has checked the attribute.
    pub(crate) fn unchecked_id(self, attribute: Attribute) -> u64 {
        if let Some(label) = self.label(attribute) {
            return label.id();
        }
        match attribute {
            Attribute::Orth => self.data.orth,
            Attribute::Length => self.text().chars().count() as u64,
            Attribute::Spacy => self.whitespace().len() as u64,
            Attribute::EntIob => self.ent_iob() as u64,
            Attribute::SentStart => match self.is_sent_start() {
                None => 0,
                Some(true) => 1,
                Some(false) => (-1i64).cast_unsigned(),
            },
            _ => match self.string(attribute) {
                // A word is often its own norm, its own lower case and its own suffix.
                Some(string) if string == self.text() => self.data.orth,
                Some(string) => string_id(&string),
                None => self.doc.vocab.flag(attribute, self.text()).into(),
            },
        }
    }
}

impl fmt::Debug for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Token({:?})", self.text())
    }
}
