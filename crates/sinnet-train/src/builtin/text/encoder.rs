//! From a text to the model's input, in one of four ways.

use std::num::NonZero;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Signature};
use sinnet::{Data, Error, Ops, Result, Tensor, Value};
use sinnet_data::composed;

use super::ngrams::{NgramSizes, checked_char_ngrams, spaced_words};
use super::tokenizer::Tokenizer;
use super::vocabulary::Vocabulary;
use crate::builtin::backbone::Backbone;
use crate::builtin::format::{check_same_features, unclear_features};
use crate::builtin::item::Item;
use crate::builtin::word_features::{FEATURE_NAMES, WordFeatures};

const VOCABULARY_FILE: &str = "vocabulary.tsv";
/// Unless the config says otherwise, the vocabulary is as large as gives a table of so many weights.
const DEFAULT_WEIGHT_COUNT: usize = 1 << 22;
const MIN_DEFAULT_FEATURES: usize = 1 << 15;
const MAX_DEFAULT_FEATURES: usize = 1 << 18;

#[derive(Serialize, Deserialize)]
#[serde(untagged, try_from = "SavedEncoder")]
pub(super) enum Encoder {
    /// A sequence of words with hashed ids. With `ngrams`, a bag of all runs of up to so many.
    Hashed { features: WordFeatures, ngrams: Option<NonZero<usize>> },
    /// A bag of a vocabulary's n-grams, with TF-IDF weights.
    Weighted {
        tfidf: Box<Vocabulary>,
        #[serde(skip)]
        max_features: Option<NonZero<usize>>,
    },
    /// The subwords of a pretrained encoder, which the task saves and hands over.
    Pretrained {
        #[serde(skip)]
        backbone: Option<Arc<Backbone>>,
    },
}

/// The keys of `meta.json` for any kind.
#[derive(Deserialize)]
struct SavedEncoder {
    features: Option<WordFeatures>,
    ngrams: Option<NonZero<usize>>,
    tfidf: Option<Box<Vocabulary>>,
}

impl TryFrom<SavedEncoder> for Encoder {
    type Error = Error;

    fn try_from(saved: SavedEncoder) -> Result<Self> {
        match (saved.features, saved.tfidf) {
            (Some(features), None) => {
                Ok(Self::Hashed { features, ngrams: checked_ngrams(saved.ngrams)? })
            }
            (None, Some(tfidf)) => Ok(Self::Weighted { tfidf, max_features: None }),
            (None, None) => Ok(Self::Pretrained { backbone: None }),
            (Some(_), Some(_)) => Err(unclear_features()),
        }
    }
}

impl Encoder {
    pub(super) fn signature(base: Signature) -> Signature {
        base.optional("features", FEATURE_NAMES.to_vec())
            .optional("ngrams", ())
            .optional("weighting", ())
            .optional("char_ngrams", ())
            .optional("max_features", ())
    }

    pub(super) fn new(settings: &Arguments<'_>) -> Result<Self> {
        let ngrams = settings.get_with("ngrams", checked_ngrams)?;
        let is_weighted = settings.get_with("weighting", |name: Option<String>| match name {
            Some(name) if name != "tfidf" => Err(Error::unknown("weighting", &name, ["tfidf"])),
            name => Ok(name.is_some()),
        })?;
        let only_if_weighted = |is_set: bool| {
            if is_set && !is_weighted {
                return Err(Error::invalid("this needs task.weighting = \"tfidf\""));
            }
            Ok(())
        };
        let char_ngrams = settings.get_with("char_ngrams", |range: Option<Vec<usize>>| {
            only_if_weighted(range.is_some())?;
            checked_char_ngrams(range)
        })?;
        let max_features = settings.get_with("max_features", |count: Option<NonZero<usize>>| {
            only_if_weighted(count.is_some())?;
            Ok(count)
        })?;
        let features = settings.get_with("features", |names: Vec<String>| {
            if is_weighted && names != FEATURE_NAMES {
                return Err(Error::invalid("with task.weighting, the features are n-grams"));
            }
            WordFeatures::from_names(names)
        })?;

        let has_encoder = settings.get_with("encoder", |name: Option<String>| {
            if name.is_some() && (is_weighted || ngrams.is_some() || !features.is_default()) {
                return Err(Error::invalid(
                    "an encoder reads its own subwords, so it takes no features, ngrams or weighting",
                ));
            }
            Ok(name.is_some())
        })?;

        if has_encoder {
            return Ok(Self::Pretrained { backbone: None });
        }
        if !is_weighted {
            return Ok(Self::Hashed { features, ngrams });
        }
        let sizes = NgramSizes { ngrams: ngrams.map_or(1, NonZero::get), char_ngrams };
        Ok(Self::Weighted {
            tfidf: Box::new(Vocabulary::new(sizes, VOCABULARY_FILE.into())),
            max_features,
        })
    }

    pub(super) fn set_backbone(&mut self, given: Option<Arc<Backbone>>) -> Result<()> {
        match (self, given) {
            (Self::Pretrained { backbone }, Some(given)) => *backbone = Some(given),
            (Self::Hashed { .. } | Self::Weighted { .. }, None) => {}
            _ => return Err(unclear_features()),
        }
        Ok(())
    }

    pub(super) fn go_on_from(&mut self, trained: Self) -> Result<()> {
        let are_same = match (self, trained) {
            (Self::Weighted { tfidf, .. }, Self::Weighted { tfidf: trained, .. }) => {
                std::mem::replace(tfidf, trained).sizes == tfidf.sizes
            }
            (Self::Hashed { features, ngrams }, Self::Hashed { features: old, ngrams: length }) => {
                *features == old && *ngrams == length
            }
            (Self::Pretrained { .. }, Self::Pretrained { .. }) => true,
            _ => false,
        };
        check_same_features(are_same)
    }

    pub(super) fn vocabulary(&self) -> Option<&Vocabulary> {
        match self {
            Self::Weighted { tfidf, .. } => Some(tfidf),
            Self::Hashed { .. } | Self::Pretrained { .. } => None,
        }
    }

    /// The item for a text, without a label.
    pub(super) fn item(&self, text: &str, tokenizer: Tokenizer) -> Result<Item> {
        let item = match self {
            // Pooling needs a word, so an empty text is one empty word.
            Self::Hashed { features, .. } if text.trim().is_empty() => {
                features.item([""].into_iter())?
            }
            Self::Hashed { features, .. } => features.item(tokenizer.split(&composed(text)))?,
            Self::Weighted { .. } => {
                let spaced = spaced_words(text);
                let size = spaced.bytes().filter(|&byte| byte == b' ').count() - 1;
                Item { texts: vec![spaced], size, ..Item::default() }
            }
            Self::Pretrained { backbone } => {
                backbone.as_ref().ok_or_else(unclear_features)?.text_item(text)?
            }
        };
        Ok(Item { labels: vec![None], ..item })
    }

    pub(super) fn fit(&mut self, train: &[&Item], label_count: usize, notes: &mut Vec<String>) {
        let Self::Weighted { tfidf, max_features } = self else { return };
        let default_count = (DEFAULT_WEIGHT_COUNT / label_count.max(1))
            .clamp(MIN_DEFAULT_FEATURES, MAX_DEFAULT_FEATURES);
        let texts: Vec<&str> = train.iter().map(|item| item.texts[0].as_str()).collect();
        tfidf.learn(&texts, 1, max_features.map_or(default_count, NonZero::get));
        notes.push(format!("The vocabulary has {} n-grams.", tfidf.len() - 1));
    }

    pub(super) fn encode(&self, items: &[&Item]) -> Result<Value> {
        match self {
            Self::Hashed { features, ngrams: None } => features.encode(items),
            Self::Hashed { features, ngrams: Some(longest) } => {
                hashed_bags(items, features.width(), longest.get())
            }
            Self::Weighted { tfidf, .. } => weighted_bags(items, tfidf),
            Self::Pretrained { backbone } => {
                backbone.as_ref().ok_or_else(unclear_features)?.encode(items)
            }
        }
    }
}

/// The input of `EmbedBag`: all texts' ids, a value for each id, and each text's number of ids.
fn weighted_bags(items: &[&Item], vocabulary: &Vocabulary) -> Result<Value> {
    let mut bags = Vec::with_capacity(items.len());
    for item in items {
        bags.push(item.bag.get_or_init(|| vocabulary.bag(&item.texts[0])));
    }
    let total = bags.iter().map(|bag| bag.ids.len()).sum();
    let mut ids = Vec::with_capacity(total);
    let mut values = Vec::with_capacity(total);
    for bag in &bags {
        ids.extend_from_slice(&bag.ids);
        values.extend_from_slice(&bag.values);
    }
    let lengths = Tensor::from_fn([bags.len()], |index| bags[index].ids.len() as i32)?;
    Ok((Tensor::new([total], ids)?, Tensor::new([total], values)?, lengths).into_value())
}

/// The input of `SparseLinear`: all texts' keys, a value for each key, and each text's number
/// of keys. Each word has `width` ids.
fn hashed_bags(items: &[&Item], width: usize, max_ngram: usize) -> Result<Value> {
    let mut keys: Vec<u64> = Vec::new();
    let mut lengths = Vec::with_capacity(items.len());
    for item in items {
        let start = keys.len();
        for feature in 0..width {
            let ids = item.ids.iter().skip(feature).step_by(width).copied().collect();
            let ids = Tensor::new([item.size], ids)?;
            for n in 1..=max_ngram {
                keys.extend_from_slice(Ops::cpu().ngrams(n, &ids)?.as_slice()?);
            }
        }
        lengths.push((keys.len() - start) as i32);
    }
    let values = Tensor::from_fn([keys.len()], |_| 1.0f32)?;
    let keys = Tensor::new([keys.len()], keys)?;
    let lengths = Tensor::new([lengths.len()], lengths)?;
    Ok((keys, values, lengths).into_value())
}

fn checked_ngrams(ngrams: Option<NonZero<usize>>) -> Result<Option<NonZero<usize>>> {
    if let Some(length) = ngrams {
        NgramSizes { ngrams: length.get(), char_ngrams: None }.check()?;
    }
    Ok(ngrams)
}
