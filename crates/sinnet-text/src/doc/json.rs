//! A document as the JSON that spaCy's `Doc.to_json` gives.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{Doc, Span, Token};
use crate::{Attribute, Label};

/// The attributes that a token's object has, if any token of the document has them.
const OPTIONAL_KEYS: [(&str, Attribute); 5] = [
    ("tag", Attribute::Tag),
    ("pos", Attribute::Pos),
    ("morph", Attribute::Morph),
    ("lemma", Attribute::Lemma),
    ("dep", Attribute::Dep),
];

impl Doc {
    /// What spaCy's `to_json` gives. Offsets count code points.
    ///
    /// A `Doc` serializes as the same, so `serde_json::to_writer` writes it without this copy.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self).expect("a document's keys are strings")
    }
}

impl Serialize for Doc {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("text", self.text())?;
        if self.has_annotation(Attribute::EntIob) {
            let entities = self.ents().into_iter().map(SpanObject::with_label);
            object.serialize_entry("ents", &List(entities))?;
        }
        if let Ok(sentences) = self.sents() {
            object.serialize_entry("sents", &List(sentences.into_iter().map(SpanObject::new)))?;
        }
        if !self.cats.is_empty() {
            object.serialize_entry("cats", &Map(self.cats.iter().copied()))?;
        }

        let mut keys = OPTIONAL_KEYS.to_vec();
        keys.retain(|&(_, attribute)| self.has_annotation(attribute));
        let tokens = self.tokens().map(|token| TokenObject { token, keys: &keys });
        object.serialize_entry("tokens", &List(tokens))?;

        if !self.span_groups.is_empty() {
            let groups = self.span_groups.iter().map(|group| {
                let spans = group.spans.iter().map(|span| SpanObject::in_group(self.span_of(span)));
                (&group.name, List(spans))
            });
            object.serialize_entry("spans", &Map(groups))?;
        }
        object.end()
    }
}

/// The items of an iterator, as an array.
struct List<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// The pairs of an iterator, as an object.
struct Map<I>(I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Map<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.clone())
    }
}

#[derive(Serialize)]
struct SpanObject {
    start: usize,
    end: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Label>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kb_id: Option<Label>,
}

impl SpanObject {
    fn new(span: Span<'_>) -> Self {
        Self { start: span.start_char(), end: span.end_char(), label: None, kb_id: None }
    }

    fn with_label(span: Span<'_>) -> Self {
        Self { label: Some(span.label()), ..Self::new(span) }
    }

    /// Only an entity linker gives a `kb_id`, and Sinnet has none.
    fn in_group(span: Span<'_>) -> Self {
        Self { kb_id: Some(Label::NONE), ..Self::with_label(span) }
    }
}

struct TokenObject<'a> {
    token: Token<'a>,
    keys: &'a [(&'a str, Attribute)],
}

impl Serialize for TokenObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let token = self.token;
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("id", &token.i())?;
        object.serialize_entry("start", &token.idx())?;
        object.serialize_entry("end", &token.end_idx())?;
        for &(key, attribute) in self.keys {
            match attribute {
                Attribute::Morph => object.serialize_entry(key, token.morph())?,
                _ => object.serialize_entry(key, &token.string(attribute))?,
            }
            if attribute == Attribute::Dep {
                object.serialize_entry("head", &token.head().i())?;
            }
        }
        object.end()
    }
}
