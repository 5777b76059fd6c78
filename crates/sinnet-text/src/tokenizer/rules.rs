//! A tokenizer's rules, as a pipeline's file `tokenizer` holds them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use sinnet_base::{Error, Result};

use crate::Attribute;
use crate::files::from_msgpack;

/// The rules of a [`Tokenizer`](super::Tokenizer), under spaCy's names. The patterns are Python's
/// regular expressions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenizerRules {
    /// What is split off the start of a word.
    pub prefix_search: Option<String>,
    /// What is split off its end.
    pub suffix_search: Option<String>,
    /// Where the rest is split.
    pub infix_finditer: Option<String>,
    /// What stays one token, with its prefixes and suffixes.
    pub token_match: Option<String>,
    /// What is not split at infixes.
    pub url_match: Option<String>,
    /// The special cases: texts with the tokens that they become.
    pub exceptions: BTreeMap<String, Vec<SpecialToken>>,
    /// Whether the second pass looks only for special cases that the patterns above would split.
    #[serde(default = "is_on_by_default")]
    pub faster_heuristics: bool,
}

fn is_on_by_default() -> bool {
    true
}

/// A token of a special case.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct SpecialToken {
    /// Its text.
    pub orth: String,
    /// Its norm, if the case gives it one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub norm: Option<String>,
}

impl Default for TokenizerRules {
    fn default() -> Self {
        Self {
            prefix_search: None,
            suffix_search: None,
            infix_finditer: None,
            token_match: None,
            url_match: None,
            exceptions: BTreeMap::new(),
            faster_heuristics: is_on_by_default(),
        }
    }
}

impl TokenizerRules {
    /// Reads the content of a pipeline's file `tokenizer`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        from_msgpack(bytes)
    }

    /// The content of a file `tokenizer`, with which spaCy gives the same tokens. It has every key,
    /// so that none of spaCy's defaults for the language stays in force.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        rmp_serde::to_vec_named(self).map_err(Error::invalid)
    }
}

/// How the file names an attribute of a special token.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(untagged)]
enum Key {
    Id(u64),
    Name(String),
}

impl SpecialToken {
    fn from_attributes(attributes: BTreeMap<Key, String>) -> Result<Self> {
        let mut token = Self { orth: String::new(), norm: None };
        for (key, value) in attributes {
            let name = match key {
                Key::Id(id) => id.to_string(),
                Key::Name(name) => name,
            };
            match Attribute::from_name(&name)? {
                Attribute::Orth => token.orth = value,
                Attribute::Norm => token.norm = Some(value),
                other => {
                    return Err(Error::mismatch("ORTH or NORM in a special case", other.name()));
                }
            }
        }
        Ok(token)
    }
}

impl<'de> Deserialize<'de> for SpecialToken {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_attributes(BTreeMap::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
