//! Splitting texts into the subwords that an encoder knows.

use std::collections::BTreeMap;
use std::ops::Range;

use sinnet_base::{Error, Result};

/// The content of a folder's small files, by their names.
pub type Files = BTreeMap<String, Vec<u8>>;

/// A text, or a pair of texts, as an encoder takes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subwords {
    /// The ids, with those of the special tokens.
    pub ids: Vec<u32>,
    /// For each id, 1 if the encoder is to see it as part of the second text, and otherwise 0.
    pub type_ids: Vec<u32>,
    /// Whether subwords were dropped to meet the limit.
    pub is_cut: bool,
}

/// One subword, with its place in the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subword {
    /// Its id.
    pub id: u32,
    /// Its bytes in the text.
    pub bytes: Range<usize>,
    /// The number of the word that it is part of.
    pub word: usize,
}

/// The tokenizer of a pretrained encoder.
pub struct SubwordTokenizer {}

impl SubwordTokenizer {
    /// The files that a tokenizer is read from.
    pub const FILE_NAMES: &[&str] = &["config.json", "tokenizer.json", "vocab.txt", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"];

    /// Reads those of [`FILE_NAMES`](Self::FILE_NAMES) that a folder has.
    pub fn from_files(_files: &Files) -> Result<Self> {
        Err(Error::invalid("not yet"))
    }

    /// The ids of a text or a pair, with the special tokens, cut to `max_length` in all.
    pub fn encode(&self, _text: &str, _pair: Option<&str>, _max_length: usize) -> Result<Subwords> {
        Ok(Subwords::default())
    }

    /// All subwords of a text, without special tokens.
    pub fn split(&self, _text: &str) -> Result<Vec<Subword>> {
        Ok(Vec::new())
    }

    /// The ids that go before one text, and those that go after it.
    pub fn special_ids(&self) -> (&[u32], &[u32]) {
        (&[], &[])
    }

    /// The limit that `tokenizer_config.json` names.
    pub fn model_max_length(&self) -> Option<usize> {
        None
    }

    /// The id of the unknown token.
    pub fn unknown_id(&self) -> Option<u32> {
        None
    }

    /// One more than the largest id.
    pub fn vocabulary_size(&self) -> usize {
        0
    }
}
