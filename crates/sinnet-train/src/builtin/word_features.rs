//! The 64-bit ids that stand for a word.

use serde::{Deserialize, Serialize};
use sinnet::{Error, Result, Sequences, Tensor, Value};
use sinnet_data::composed;

use super::item::Item;

/// A sentence or a text runs through the model whole, so its length bounds the memory in use.
const MAX_WORDS: usize = 100_000;
/// A word's shape keeps at most this many equal characters in a row.
const MAX_SHAPE_RUN: usize = 4;

/// How ids are made. `meta.json` holds it, so that other programs can make the same ones.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WordFeatures {
    hash: Hash,
    columns: Vec<Feature>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Hash {
    /// 64-bit FNV-1a of the UTF-8: a few lines in any language. `HashEmbed` does the mixing.
    #[serde(rename = "fnv1a64")]
    Fnv1a,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Feature {
    /// The word in lower case.
    Lower,
    /// Its first character.
    Prefix,
    /// Its last three characters.
    Suffix,
    /// `X`, `x` and `d` for capitals, other letters and digits, with runs cut at four.
    Shape,
}

pub(super) const FEATURE_NAMES: [&str; 4] = ["lower", "prefix", "suffix", "shape"];

impl WordFeatures {
    /// Whether these are the features of a config that names none.
    pub(super) fn is_default(&self) -> bool {
        Self::from_names(FEATURE_NAMES.map(String::from).to_vec()).is_ok_and(|all| all == *self)
    }

    pub(super) fn from_names(names: Vec<String>) -> Result<Self> {
        if names.is_empty() {
            return Err(Error::invalid("words need at least one feature"));
        }
        let columns = names.iter().map(|name| Feature::from_name(name)).collect::<Result<_>>()?;
        Ok(Self { hash: Hash::Fnv1a, columns })
    }

    /// The number of ids for each word.
    pub(super) fn width(&self) -> usize {
        self.columns.len()
    }

    /// The ids of some words, without labels.
    pub(super) fn item(&self, words: impl Iterator<Item: AsRef<str>>) -> Result<Item> {
        let mut item = Item::default();
        for word in words {
            if item.size == MAX_WORDS {
                let message = format!("the text is longer than the limit of {MAX_WORDS} words");
                return Err(Error::invalid(message));
            }
            let word = composed(word.as_ref());
            item.ids.extend(self.columns.iter().map(|feature| self.hash.of(&feature.text(&word))));
            item.size += 1;
        }
        Ok(item)
    }

    /// A `(words, features)` array for each item.
    pub(super) fn encode(&self, items: &[&Item]) -> Result<Value> {
        let lengths: Vec<usize> = items.iter().map(|item| item.size).collect();
        let ids = items.iter().flat_map(|item| &item.ids).copied().collect();
        let rows = Tensor::new([lengths.iter().sum(), self.width()], ids)?;
        Ok(Sequences::new(rows, &lengths)?.into())
    }
}

impl Hash {
    fn of(self, text: &str) -> u64 {
        match self {
            Self::Fnv1a => fnv1a(text),
        }
    }
}

impl Feature {
    fn from_name(name: &str) -> Result<Self> {
        serde_json::from_value(name.into())
            .map_err(|_| Error::unknown("feature", name, FEATURE_NAMES))
    }

    fn text(self, word: &str) -> String {
        match self {
            Self::Lower => word.to_lowercase(),
            Self::Prefix => word.chars().take(1).collect(),
            Self::Suffix => match word.char_indices().nth_back(2) {
                Some((third_from_last, _)) => word[third_from_last..].into(),
                None => word.into(),
            },
            Self::Shape => shape(word),
        }
    }
}

fn shape(word: &str) -> String {
    let mut shape = String::new();
    let mut run = 0;
    for character in word.chars() {
        let class = if character.is_uppercase() {
            'X'
        } else if character.is_alphabetic() {
            'x'
        } else if character.is_numeric() {
            'd'
        } else {
            character
        };
        run = if shape.ends_with(class) { run + 1 } else { 1 };
        if run <= MAX_SHAPE_RUN {
            shape.push(class);
        }
    }
    shape
}

fn fnv1a(text: &str) -> u64 {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x0100_0000_01b3;
    let mut hash = OFFSET_BASIS;
    for byte in text.bytes() {
        hash = (hash ^ u64::from(byte)).wrapping_mul(PRIME);
    }
    hash
}

#[test]
fn features_are_as_documented() {
    let texts = |word| {
        [Feature::Lower, Feature::Prefix, Feature::Suffix, Feature::Shape]
            .map(|feature| feature.text(word))
    };
    assert_eq!(texts("Washington"), ["washington", "W", "ton", "Xxxxx"]);
    assert_eq!(texts("Éa"), ["éa", "É", "Éa", "Xx"]);
    assert_eq!(texts("123456-b!!!!!"), ["123456-b!!!!!", "1", "!!!", "dddd-x!!!!"]);
    assert_eq!(fnv1a("foobar"), 0x8594_4171_f739_67e8);
}
