//! Sinnet's own rules, for languages that write spaces between words.

use super::TokenizerRules;

impl TokenizerRules {
    /// Sinnet's own rules for a language such as `en`.
    pub fn built_in(_language: &str) -> Self {
        Self {
            prefix_search: Some(r"^[^\w\s]".into()),
            suffix_search: Some(r"[^\w\s]$".into()),
            ..Self::default()
        }
    }
}
