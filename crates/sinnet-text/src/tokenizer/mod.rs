//! spaCy's rule tokenizer.
//!
//! The text is cut into *chunks*: runs of whitespace, and runs of other characters. Each chunk is
//! split on its own (`chunk`). A second pass finds the special cases that this has torn apart
//! (`special_cases`).

mod built_in;
mod cache;
mod chunk;
mod rules;
mod special_cases;

use std::ops::Range;
use std::sync::Arc;

use cache::CachePool;
use chunk::Patterns;
pub use rules::{SpecialToken, TokenizerRules};
use sinnet_base::Result;
use special_cases::SpecialCases;

use crate::characters::Kind;
use crate::{Doc, Vocab, string_id};

/// Splits text into tokens by a pipeline's rules, as spaCy does. Threads may share it.
pub struct Tokenizer {
    vocab: Arc<Vocab>,
    patterns: Patterns,
    special_cases: SpecialCases,
    caches: CachePool,
}

/// A token in the making.
#[derive(Clone)]
struct Piece {
    /// Where it is in the text, or in its chunk.
    bytes: Range<usize>,
    /// The id of its text.
    orth: u64,
    /// The position of its norm among those of the special cases, if it has one there.
    norm: Option<u32>,
}

impl Piece {
    fn new(text: &str, bytes: Range<usize>) -> Self {
        Self { orth: string_id(&text[bytes.clone()]), bytes, norm: None }
    }

    fn shifted(&self, offset: usize) -> Self {
        Self { bytes: self.bytes.start + offset..self.bytes.end + offset, ..*self }
    }
}

impl Tokenizer {
    /// A tokenizer whose documents have this vocabulary. It fails on a pattern that Sinnet cannot
    /// match exactly as Python does, such as one with a back-reference.
    pub fn new(vocab: Arc<Vocab>, rules: TokenizerRules) -> Result<Self> {
        let patterns = Patterns::new(&rules)?;
        if let Some(pattern) = &patterns.url {
            vocab.offer_url_pattern(pattern);
        }
        let special_cases = SpecialCases::new(rules, &patterns)?;
        Ok(Self { vocab, patterns, special_cases, caches: CachePool::default() })
    }

    /// The vocabulary of its documents.
    pub fn vocab(&self) -> &Arc<Vocab> {
        &self.vocab
    }

    /// The tokens of a text of at most 1 GiB.
    pub fn tokenize(&self, text: &str) -> Result<Doc> {
        Doc::check_length(text)?;
        let mut pieces = Vec::new();
        self.caches.with_cache(|cache| {
            for bytes in chunks(text) {
                let chunk = &text[bytes.clone()];
                let split = || self.patterns.split(chunk, &self.special_cases);
                cache.append(chunk, bytes.start, split, &mut pieces);
            }
        });
        let has_new_start = self.special_cases.restore(text, &mut pieces);

        let tokens = pieces.iter().map(|piece| (piece.bytes.clone(), piece.orth));
        let mut doc = Doc::from_ranges(self.vocab.clone(), text.into(), tokens);
        // spaCy forgets that such a token starts a sentence, and patterns can see that.
        if has_new_start {
            doc.annotation_mut(0).sent_start = None;
        }
        for (index, piece) in pieces.iter().enumerate() {
            if let Some(norm) = piece.norm {
                doc.set_norm(index, self.special_cases.norm(norm))?;
            }
        }
        Ok(doc)
    }
}

/// The runs of whitespace and of other characters. One plain space after a word is in neither,
/// since it belongs to that word's last token.
fn chunks(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let is_whitespace = Kind::Space.contains(rest.chars().next()?);
        let length = rest.find(|next| Kind::Space.contains(next) != is_whitespace);
        let chunk = start..start + length.unwrap_or(rest.len());
        let owns_space = text[chunk.end..].starts_with(' ');
        start = chunk.end + usize::from(owns_space);
        Some(chunk)
    })
}
