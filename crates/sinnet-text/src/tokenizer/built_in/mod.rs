//! Sinnet's own rules, for languages that write spaces between words.
//!
//! `general` holds what is true of any such language, and `english` adds to it. They follow the
//! treebanks of Universal Dependencies, but split wherever a name may end.
//!
//! spaCy runs these patterns too, with Python's backtracking engine. So no text may match a repeat
//! in two ways, and a repeat at the end of a word must say where it starts.

mod classes;
mod english;
mod general;

use std::collections::BTreeMap;

use classes::{APOSTROPHE, LETTER, any_of};

use super::{SpecialToken, TokenizerRules};

impl TokenizerRules {
    /// Sinnet's own rules for a language such as `en`.
    ///
    /// Every language gets the rules for punctuation, numbers, addresses and emoji. `en` also gets
    /// contractions and abbreviations, and `ca`, `fr` and `it` get elisions such as `l'`. A later
    /// version may have better rules, so store them with a model that depends on them.
    ///
    /// ```
    /// use sinnet_text::{Tokenizer, TokenizerRules, Vocab};
    ///
    /// let tokenizer = Tokenizer::new(Vocab::blank("en")?, TokenizerRules::built_in("en"))?;
    /// let doc = tokenizer.tokenize("Dr. Lee isn't London-based.")?;
    /// let words: Vec<&str> = doc.tokens().map(|token| token.text()).collect();
    /// assert_eq!(words, ["Dr.", "Lee", "is", "n't", "London", "-", "based", "."]);
    /// # Ok::<(), sinnet_base::Error>(())
    /// ```
    pub fn built_in(language: &str) -> Self {
        let mut parts = Parts::default();
        match language {
            "en" => english::add_rules(&mut parts),
            "ca" => parts.add_elisions("d l m n s t"),
            "fr" => parts.add_elisions("c d j l m n s t qu jusqu lorsqu puisqu quoiqu"),
            "it" => parts.add_elisions(
                "c d l m n s t v un all coll dall dell nell sull quell quest anch com cos dov \
                 nessun sant senz tutt",
            ),
            _ => {}
        }
        general::add_rules(&mut parts);
        Self {
            prefix_search: Some(format!("^{}", any_of(&parts.prefixes))),
            suffix_search: Some(format!("{}$", any_of(&parts.suffixes))),
            infix_finditer: Some(any_of(&parts.infixes)),
            url_match: Some(format!("^{}$", any_of(&parts.unbroken))),
            exceptions: parts.special_cases,
            ..Self::default()
        }
    }
}

/// The rules while they are collected. Of two prefixes or infixes the earlier wins, and of two
/// suffixes the longer.
#[derive(Default)]
struct Parts {
    prefixes: Vec<String>,
    suffixes: Vec<String>,
    infixes: Vec<String>,
    /// What is not cut at its infixes, once its prefixes and suffixes are off.
    unbroken: Vec<String>,
    /// Beginnings that keep their hyphen before a small letter, as in `non-stop`.
    bound_prefixes: Vec<&'static str>,
    special_cases: BTreeMap<String, Vec<SpecialToken>>,
}

impl Parts {
    /// Makes a special case of the text that `tokens` spell.
    fn add_case(&mut self, tokens: Vec<SpecialToken>) {
        let text = tokens.iter().map(|token| token.orth.as_str()).collect();
        self.special_cases.insert(text, tokens);
    }

    /// Makes `word` one token.
    fn keep_whole(&mut self, word: &str) {
        self.add_case(vec![SpecialToken { orth: word.into(), norm: None }]);
    }

    /// Splits these words, with their apostrophe, off the word that they lean on.
    fn add_elisions(&mut self, words: &str) {
        let elision = format!("(?i:{}){APOSTROPHE}", any_of(words.split_whitespace()));
        self.prefixes.push(format!(r"{elision}(?!\W)"));
        // As in `Côte-d'Or`.
        self.infixes.push(format!("(?<=-){elision}(?={LETTER})"));
    }
}
