//! A lemmatizer's tables, which its file `lookups.bin` holds.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Deserializer};
use sinnet::{Error, Result};
use sinnet_text::characters::lower;
use sinnet_text::files::File;
use sinnet_text::{Token, string_id};

/// Each table is keyed by the id of a word, of a part of speech in lower case, or of a rule's name.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Tables {
    lemma_lookup: HashMap<u64, Lemmas>,
    /// Pairs of an ending and its replacement.
    pub(super) lemma_rules: HashMap<u64, Vec<Rule>>,
    /// The lemmas of irregular forms.
    lemma_exc: HashMap<u64, HashMap<Word, Vec<String>>>,
    /// The known lemmas.
    lemma_index: HashMap<u64, HashSet<Word>>,
    /// In Spanish: the names of lists of rules, each with the features that a word needs for it.
    lemma_rules_groups: HashMap<u64, Vec<(String, Vec<String>)>>,
}

pub(super) type Rule = (String, String);

#[derive(Deserialize)]
#[serde(untagged)]
enum Lemmas {
    One(String),
    Several(Vec<String>),
}

/// A word that is only ever looked for. Its id is enough for that, and is much quicker to load.
#[derive(PartialEq, Eq, Hash)]
struct Word(u64);

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Ok(Self(string_id(<&str>::deserialize(deserializer)?)))
    }
}

/// What the tables have for one part of speech.
#[derive(Clone, Copy)]
pub(super) struct WordClass<'a> {
    pub(super) rules: &'a [Rule],
    exceptions: Option<&'a HashMap<Word, Vec<String>>>,
    index: Option<&'a HashSet<Word>>,
}

impl Tables {
    pub(super) fn read(file: &File<'_>, is_by_rule: bool) -> Result<Self> {
        let tables: Self = file.msgpack()?;
        let (name, is_missing) = if is_by_rule {
            ("lemma_rules", tables.lemma_rules.is_empty())
        } else {
            ("lemma_lookup", tables.lemma_lookup.is_empty())
        };
        if is_missing {
            return Err(file.locate(Error::invalid(format!("it has no table {name}"))));
        }
        Ok(tables)
    }

    /// The lemma that is listed for the token's exact text, or else that text.
    pub(super) fn look_up<'a>(&'a self, token: Token<'a>) -> Cow<'a, str> {
        self.listed_lemma(token.text()).unwrap_or(token.text()).into()
    }

    pub(super) fn listed_lemma(&self, word: &str) -> Option<&str> {
        match self.lemma_lookup.get(&string_id(word))? {
            Lemmas::One(lemma) => Some(lemma),
            Lemmas::Several(lemmas) => lemmas.first().map(String::as_str),
        }
    }

    /// The entries for a part of speech such as `NOUN`.
    pub(super) fn word_class(&self, pos: &str) -> WordClass<'_> {
        let id = string_id(&lower(pos));
        WordClass {
            rules: self.lemma_rules.get(&id).map_or(&[], Vec::as_slice),
            exceptions: self.lemma_exc.get(&id),
            index: self.lemma_index.get(&id),
        }
    }

    /// The list of rules with this name.
    pub(super) fn rules(&self, name: &str) -> &[Rule] {
        self.lemma_rules.get(&string_id(name)).map_or(&[], Vec::as_slice)
    }

    /// The first list of rules for this part of speech whose features are all among `features`.
    pub(super) fn rules_for(&self, pos: &str, features: &[String]) -> &[Rule] {
        let mut groups = self.lemma_rules_groups.get(&string_id(&lower(pos))).into_iter().flatten();
        let group =
            groups.find(|(_, needed)| needed.iter().all(|feature| features.contains(feature)));
        group.map_or(&[], |(name, _)| self.rules(name))
    }
}

impl<'a> WordClass<'a> {
    pub(super) fn is_empty(self) -> bool {
        self.rules.is_empty()
            && self.exceptions.is_none_or(HashMap::is_empty)
            && self.index.is_none_or(HashSet::is_empty)
    }

    /// The lemmas of `word`, if it is irregular.
    pub(super) fn exceptions(self, word: &str) -> &'a [String] {
        let listed = self.exceptions.and_then(|table| table.get(&Word(string_id(word))));
        listed.map_or(&[], Vec::as_slice)
    }

    /// Whether `word` is a known lemma.
    pub(super) fn knows(self, word: &str) -> bool {
        self.index.is_some_and(|index| index.contains(&Word(string_id(word))))
    }
}

/// `word` with the rule's ending replaced, if it has that ending.
pub(super) fn replace_ending(word: &str, (ending, replacement): &Rule) -> Option<String> {
    Some([word.strip_suffix(ending.as_str())?, replacement].concat())
}

/// What each of the rules that apply makes of `word`, unless that is nothing.
pub(super) fn forms_by(rules: &[Rule], word: &str) -> Vec<String> {
    let forms = rules.iter().filter_map(|rule| replace_ending(word, rule));
    forms.filter(|form| !form.is_empty()).collect()
}

/// Whether the token is whitespace or has no part of speech. Its lemma is then its lower case.
pub(super) fn is_unclassified(token: Token<'_>) -> bool {
    matches!(token.pos().as_str(), "" | "EOL" | "SPACE")
}
