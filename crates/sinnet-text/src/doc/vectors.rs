//! The vectors of a document's tokens: those of their words, and those in context.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use sinnet_base::{Error, Result};

use super::{Doc, Span};
use crate::Attribute;

/// How many tokens' vectors are computed at a time for a mean.
const MEAN_STEP: usize = 4096;

/// Computes tokens' vectors in context when they are asked for, so that a very long document need
/// not hold them.
pub trait Encoder: Send + Sync {
    /// The vectors of these tokens, one after another.
    fn encode(&self, doc: &Doc, tokens: Range<usize>) -> Result<Vec<f32>>;
}

/// What spaCy calls a document's tensor: the output of its `tok2vec`, with a row for each token.
#[derive(Clone)]
pub(super) struct TokenVectors {
    width: usize,
    rows: Rows,
}

#[derive(Clone)]
enum Rows {
    Stored(Vec<f32>),
    Deferred(Arc<dyn Encoder>),
}

impl Doc {
    /// Gives the tokens their vectors in context: `width` values for each, one after another.
    pub fn set_tensor(&mut self, width: usize, values: Vec<f32>) -> Result<()> {
        if width == 0 || Some(values.len()) != self.len().checked_mul(width) {
            let expected = format!("{} vectors of {width} values", self.len());
            return Err(Error::mismatch(expected, format!("{} values", values.len())));
        }
        self.tensor = Some(TokenVectors { width, rows: Rows::Stored(values) });
        Ok(())
    }

    /// Has `encoder` compute those vectors each time that they are read. It may read the tokens'
    /// text and norms, but no [annotation](Attribute::is_annotation), which could change.
    pub fn defer_tensor(&mut self, width: usize, encoder: Arc<dyn Encoder>) {
        self.tensor = Some(TokenVectors { width, rows: Rows::Deferred(encoder) });
    }

    /// Computes a deferred tensor, and keeps it.
    pub(super) fn store_tensor(&mut self) -> Result<()> {
        if let Some(TokenVectors { width, rows: Rows::Deferred(encoder) }) = &self.tensor {
            let values = encoder.encode(self, 0..self.len())?;
            self.set_tensor(*width, values)?;
        }
        Ok(())
    }

    /// The number of values in a token's vector in context, if a `tok2vec` has run.
    pub fn tensor_width(&self) -> Option<usize> {
        self.tensor.as_ref().map(|tensor| tensor.width)
    }

    /// The vectors in context of these tokens, one after another.
    pub fn tensor(&self, tokens: Range<usize>) -> Result<Cow<'_, [f32]>> {
        self.check_range(&tokens)?;
        let Some(TokenVectors { width, rows }) = &self.tensor else {
            return Err(Error::invalid("the document has no tensor, since no tok2vec has run"));
        };
        match rows {
            Rows::Stored(values) => Ok(values[tokens.start * width..tokens.end * width].into()),
            Rows::Deferred(encoder) => Ok(encoder.encode(self, tokens)?.into()),
        }
    }
}

impl Span<'_> {
    /// Whether any of its tokens has a vector.
    pub fn has_vector(self) -> bool {
        match self.doc.vocab.vectors() {
            Some(vectors) => self.tokens().any(|token| vectors.contains(token)),
            None => self.doc.tensor.is_some() && !self.is_empty(),
        }
    }

    /// The mean of its words' vectors, where an unknown word has zeros. If the pipeline has no word
    /// vectors, it is the mean of the tokens' vectors in context. It fails if there are neither.
    pub fn vector(self) -> Result<Vec<f32>> {
        let mut total = self.sum_of_vectors()?;
        for value in &mut total {
            *value /= self.len().max(1) as f32;
        }
        Ok(total)
    }

    fn sum_of_vectors(self) -> Result<Vec<f32>> {
        if let Some(vectors) = self.doc.vocab.vectors() {
            let mut total = vec![0.0; vectors.width()];
            for token in self.tokens() {
                vectors.add_to(token, &mut total)?;
            }
            return Ok(total);
        }
        let Some(width) = self.doc.tensor_width() else {
            return Err(Error::invalid("there are no word vectors, and no tok2vec has run"));
        };
        let mut total = vec![0.0; width];
        for start in (self.start()..self.end()).step_by(MEAN_STEP) {
            let rows = self.doc.tensor(start..self.end().min(start + MEAN_STEP))?;
            for row in rows.chunks(width) {
                for (sum, value) in total.iter_mut().zip(row) {
                    *sum += value;
                }
            }
        }
        Ok(total)
    }

    /// The cosine of the two spans' [vectors](Self::vector). As in spaCy, it is 1 for the same
    /// words, and otherwise 0 if either vector is zeros.
    pub fn similarity(self, other: Span<'_>) -> Result<f32> {
        let key = self.doc.vocab.vectors().map_or(Attribute::Orth, |vectors| vectors.key());
        let own_words = self.tokens().map(|token| token.unchecked_id(key));
        if own_words.eq(other.tokens().map(|token| token.unchecked_id(key))) {
            return Ok(1.0);
        }
        let own = self.vector()?;
        let others = other.vector()?;
        if own.len() != others.len() {
            return Err(Error::mismatch(format!("a vector of {} values", own.len()), others.len()));
        }
        let norms = (dot(&own, &own) * dot(&others, &others)).sqrt();
        Ok(if norms == 0.0 { 0.0 } else { (dot(&own, &others) / norms) as f32 })
    }
}

fn dot(left: &[f32], right: &[f32]) -> f64 {
    left.iter().zip(right).map(|(&left, &right)| f64::from(left) * f64::from(right)).sum()
}
