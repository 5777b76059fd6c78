//! The tokens that are cut out of a text whole, before it is split into words.

use std::collections::BTreeMap;

use serde::Deserialize;
use sinnet_base::{Error, Result};
use tokenizers::{AddedToken, Tokenizer};

use super::settings::Settings;
use super::{Files, read_json};

/// An added token, as any of the files writes it.
#[derive(Clone, Default, Deserialize)]
pub(super) struct TokenEntry {
    pub(super) content: String,
    /// Only `tokenizer.json` has the id inside the entry.
    #[serde(default)]
    pub(super) id: u32,
    #[serde(default)]
    pub(super) single_word: bool,
    #[serde(default)]
    pub(super) lstrip: bool,
    #[serde(default)]
    pub(super) rstrip: bool,
    /// Whether it is looked for in the normalized text. By default only ordinary tokens are.
    pub(super) normalized: Option<bool>,
    #[serde(default)]
    pub(super) special: bool,
}

impl TokenEntry {
    pub(super) fn plain(content: &str) -> Self {
        Self { content: content.into(), ..Self::default() }
    }

    fn into_token(self) -> AddedToken {
        AddedToken {
            content: self.content,
            single_word: self.single_word,
            lstrip: self.lstrip,
            rstrip: self.rstrip,
            normalized: self.normalized.unwrap_or(!self.special),
            special: self.special,
        }
    }
}

/// Adds tokens in order. One that is there already keeps its id and takes the new options.
pub(super) fn add(
    tokenizer: &mut Tokenizer,
    entries: impl IntoIterator<Item = TokenEntry>,
) -> Result<()> {
    let tokens = entries.into_iter().map(TokenEntry::into_token);
    tokenizer.add_tokens(tokens).map_err(Error::invalid)?;
    Ok(())
}

/// The added tokens that a folder lists, by their ids.
pub(super) type Listed = BTreeMap<u32, TokenEntry>;

pub(super) fn listed(
    files: &Files,
    settings: &Settings,
    in_tokenizer_file: &[TokenEntry],
) -> Result<Listed> {
    if let Some(listed) = &settings.options.added_tokens_decoder {
        return Ok(listed.clone());
    }
    let ids: Option<BTreeMap<String, u32>> = read_json(files, "added_tokens.json")?;
    let ids = ids.unwrap_or_default();
    let plain = ids.iter().map(|(content, &id)| (id, TokenEntry::plain(content)));
    let with_options = in_tokenizer_file.iter().map(|token| (token.id, token.clone()));
    Ok(plain.chain(with_options).collect())
}

/// Adds the listed tokens, and then the special tokens that are not among them.
pub(super) fn add_all(
    tokenizer: &mut Tokenizer,
    settings: &Settings,
    mut by_id: Listed,
) -> Result<()> {
    let special_tokens = || settings.special_tokens.iter().map(|(_, token)| token);
    for token in by_id.values_mut() {
        token.special |= special_tokens().any(|special| special.content == token.content);
    }
    add(tokenizer, by_id.into_values())?;

    let added = tokenizer.get_added_vocabulary().get_vocab();
    let missing = special_tokens().filter(|token| !added.contains_key(&token.content));
    let missing: Vec<TokenEntry> = missing.cloned().collect();
    add(tokenizer, missing)
}
