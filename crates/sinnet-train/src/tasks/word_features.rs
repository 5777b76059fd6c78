//! The 64-bit ids that stand for a word.

use serde::{Deserialize, Serialize};
use sinnet::{Error, Result, Sequences, Tensor, Value};

use super::Example;
use sinnet_data::composed;

/// A sentence or a text runs through the model whole, so its length bounds the memory in use.
const MAX_WORDS: usize = 100_000;

/// How ids are made. `meta.json` holds it, so that other programs can make the same ones.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WordFeatures {
    hash: Hash,
    columns: Vec<Feature>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Hash {
    /// 64-bit FNV-1a of the UTF-8: a few lines in any language. `HashEmbed` does the mixing.
    #[serde(rename = "fnv1a64")]
    Fnv1a,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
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
    pub(super) fn from_names(names: Vec<String>) -> Result<Self> {
        if names.is_empty() {
            return Err(Error::invalid("words need at least one feature"));
        }
        let parse = |name: &String| {
            serde_json::from_value(name.as_str().into())
                .map_err(|_| Error::unknown("feature", name, FEATURE_NAMES))
        };
        Ok(Self { hash: Hash::Fnv1a, columns: names.iter().map(parse).collect::<Result<_>>()? })
    }

    /// The number of ids for each word.
    pub(super) fn width(&self) -> usize {
        self.columns.len()
    }

    /// The ids of some words, row by row, without labels.
    pub(super) fn example(&self, words: impl Iterator<Item: AsRef<str>>) -> Result<Example> {
        let (mut example, Hash::Fnv1a) = (Example::default(), self.hash);
        for word in words {
            if example.size == MAX_WORDS {
                return Err(Error::invalid(format!(
                    "the text is longer than the limit of {MAX_WORDS} words"
                )));
            }
            let word = composed(word.as_ref());
            example.ids.extend(self.columns.iter().map(|feature| fnv1a(&feature.text(&word))));
            example.size += 1;
        }
        Ok(example)
    }

    /// A `(words, features)` array for each example.
    pub(super) fn encode(&self, examples: &[&Example]) -> Result<Value> {
        let lengths: Vec<usize> = examples.iter().map(|example| example.size).collect();
        let ids = examples.iter().flat_map(|example| &example.ids).copied().collect();
        Ok(Sequences::new(Tensor::new([lengths.iter().sum(), self.width()], ids)?, &lengths)?
            .into())
    }
}

impl Feature {
    fn text(self, word: &str) -> String {
        match self {
            Self::Lower => word.to_lowercase(),
            Self::Prefix => word.chars().take(1).collect(),
            Self::Suffix => {
                word[word.char_indices().nth_back(2).map_or(0, |(start, _)| start)..].into()
            }
            Self::Shape => shape(word),
        }
    }
}

fn shape(word: &str) -> String {
    let (mut shape, mut run) = (String::new(), 0);
    for character in word.chars() {
        let class = match character {
            _ if character.is_uppercase() => 'X',
            _ if character.is_alphabetic() => 'x',
            _ if character.is_numeric() => 'd',
            other => other,
        };
        run = if shape.ends_with(class) { run + 1 } else { 1 };
        shape.extend((run <= 4).then_some(class));
    }
    shape
}

fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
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
