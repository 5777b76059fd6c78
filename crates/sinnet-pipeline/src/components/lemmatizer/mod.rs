//! Lemmas: from a table, by a language's rules, or by trained edit trees.

pub(crate) mod edit_trees;
mod french;
mod rules;
mod spanish;
mod tables;

use std::borrow::Cow;
use std::sync::Arc;

pub(super) use edit_trees::load as load_trainable;
use serde::Deserialize;
use sinnet::{Error, Result};
use sinnet_text::{Doc, Token};
use tables::Tables;

use super::{Component, Setup};

/// Finds the lemma of a token.
type Method = for<'a> fn(&'a Tables, Token<'a>) -> Cow<'a, str>;

struct Lemmatizer {
    tables: Tables,
    method: Method,
    overwrites: bool,
}

pub(super) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    #[derive(Deserialize)]
    struct Settings {
        mode: String,
        #[serde(default)]
        overwrite: bool,
    }
    let Settings { mode, overwrite } = setup.settings()?;
    let language = setup.vocab().language();
    let method: Method = match (mode.as_str(), language.code(), language.has_own_lemmatizer()) {
        ("lookup", "en" | "es" | "fr", _) | ("lookup", _, false) => Tables::look_up,
        ("rule", "en", _) => rules::english_lemma,
        ("rule", "es", _) => spanish::lemma,
        ("rule", "fr", _) => french::lemma,
        ("rule", _, false) => rules::lemma,
        (_, code, _) => {
            let message = format!("Sinnet lacks the {mode} lemmatizer of the language {code:?}");
            return Err(Error::invalid(message));
        }
    };
    let is_by_rule = mode == "rule";
    let file = setup.file("lookups/lookups.bin");
    let tables = Tables::read(&file, is_by_rule)?;
    if is_by_rule && language.code() == "es" {
        spanish::check_rules(&tables).map_err(|error| file.locate(error))?;
    }
    Ok(Arc::new(Lemmatizer { tables, method, overwrites: overwrite }))
}

impl Component for Lemmatizer {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        let mut lemma = String::new();
        for doc in docs {
            for index in 0..doc.len() {
                let token = doc.token(index);
                if self.overwrites || token.lemma().is_empty() {
                    lemma.clear();
                    lemma.push_str(&(self.method)(&self.tables, token));
                    doc.set_lemma(index, &lemma)?;
                }
            }
        }
        Ok(())
    }
}
