//! A document as bytes that need no pipeline to be read, which is how Python pickles one.
//!
//! They are MessagePack: a list of the format's version and a [`Saved`], with each struct as a list.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashSet;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sinnet_base::{Error, Result};

use super::{Annotation, Doc, SpanGroup, Token};
use crate::files::from_msgpack;
use crate::regex::Regex;
use crate::{Attribute, Label, Vectors, Vocab};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    language: &'a str,
    url_pattern: Option<&'a str>,
    tokens: Vec<SavedToken<'a>>,
    has_unknown_spaces: bool,
    cats: Vec<(Label, f32)>,
    span_groups: Vec<SpanGroup>,
    tensor: Option<Rows>,
    word_vectors: Option<WordVectors>,
}

#[derive(Serialize, Deserialize)]
struct SavedToken<'a> {
    text: &'a str,
    has_space: bool,
    lemma: &'a str,
    norm: Cow<'a, str>,
    head: usize,
    annotation: Annotation,
}

#[derive(Serialize, Deserialize)]
struct Rows {
    width: usize,
    values: Vec<f32>,
}

/// The vectors of the document's own words.
#[derive(Serialize, Deserialize)]
struct WordVectors {
    attribute: String,
    keys: Vec<u64>,
    rows: Rows,
}

impl Doc {
    /// All that the document knows, with the vectors of its words, for [`from_bytes`](Self::from_bytes).
    /// spaCy does not read these bytes. It reads a DocBin.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut tensor = None;
        if let Some(width) = self.tensor_width() {
            tensor = Some(Rows { width, values: self.tensor(0..self.len())?.into() });
        }
        let saved = Saved {
            language: self.vocab.language().code(),
            url_pattern: self.vocab.url_pattern().map(Regex::source),
            tokens: self.tokens().map(SavedToken::new).collect(),
            has_unknown_spaces: self.has_unknown_spaces,
            cats: self.cats.clone(),
            span_groups: self.span_groups.clone(),
            tensor,
            word_vectors: self.vocab.vectors().map(|all| self.own_vectors(all)).transpose()?,
        };
        rmp_serde::to_vec(&(VERSION, saved)).map_err(Error::invalid)
    }

    fn own_vectors(&self, vectors: &Vectors) -> Result<WordVectors> {
        let width = vectors.width();
        let mut seen = HashSet::default();
        let mut keys = Vec::new();
        let mut values = Vec::new();
        for token in self.tokens() {
            let key = token.unchecked_id(vectors.key());
            if vectors.contains(token) && seen.insert(key) {
                keys.push(key);
                values.extend(token.as_span().vector()?);
            }
        }
        Ok(WordVectors {
            attribute: vectors.key().name().into(),
            keys,
            rows: Rows { width, values },
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (version, IgnoredAny): (u32, _) = from_msgpack(bytes)?;
        if version != VERSION {
            return Err(Error::mismatch(format!("a document of version {VERSION}"), version));
        }
        let (_, saved): (u32, Saved<'_>) = from_msgpack(bytes)?;

        let vectors = saved.word_vectors.map(WordVectors::into_table).transpose()?;
        let vocab = Vocab::with_vectors(saved.language, vectors)?;
        if let Some(source) = saved.url_pattern {
            vocab.offer_url_pattern(&Arc::new(Regex::new(source)?));
        }
        let words = saved.tokens.iter().map(|token| (token.text, token.has_space));
        let mut doc = Self::from_words(vocab, words)?;
        // This comes first, since it would replace the starts of sentences.
        doc.set_heads(&Vec::from_iter(saved.tokens.iter().map(|token| token.head)))?;
        for (index, token) in saved.tokens.iter().enumerate() {
            doc.set_lemma(index, token.lemma)?;
            doc.set_norm(index, &token.norm)?;
            *doc.annotation_mut(index) = token.annotation;
        }
        doc.has_unknown_spaces = saved.has_unknown_spaces;
        doc.cats = saved.cats;
        for group in saved.span_groups {
            doc.set_span_group(group)?;
        }
        if let Some(Rows { width, values }) = saved.tensor {
            doc.set_tensor(width, values)?;
        }
        Ok(doc)
    }
}

impl<'a> SavedToken<'a> {
    fn new(token: Token<'a>) -> Self {
        Self {
            text: token.text(),
            has_space: !token.whitespace().is_empty(),
            lemma: token.lemma(),
            norm: token.string(Attribute::Norm).unwrap_or_default(),
            head: token.head().i(),
            annotation: *token.annotation(),
        }
    }
}

impl WordVectors {
    fn into_table(self) -> Result<Vectors> {
        let key = Attribute::from_name(&self.attribute)?;
        Vectors::new(key, &self.keys, self.rows.width, self.rows.values)
    }
}
