//! What spaCy knows of each language without a pipeline.

use std::sync::{LazyLock, OnceLock};

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use sinnet_base::{Error, Result};

use super::Attribute;
use super::characters::{Kind, lower};

/// The tables that hold for all languages.
#[derive(Deserialize)]
pub(super) struct Shared {
    pub(super) norms: HashMap<String, String>,
    pub(super) is_bracket: HashSet<String>,
    pub(super) is_quote: HashSet<String>,
    pub(super) is_left_punct: HashSet<String>,
    pub(super) is_right_punct: HashSet<String>,
    pub(super) top_level_domains: HashSet<String>,
    /// The id of the text of spaCy's pattern for URLs.
    pub(super) url_pattern_id: u64,
}

pub(super) static SHARED: LazyLock<Shared> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../tables/shared.json")).expect("the table is valid")
});

/// A line of the table of languages, which is parsed when it is first needed.
struct Listed {
    code: &'static str,
    line: &'static str,
    parsed: OnceLock<Language>,
}

static LANGUAGES: LazyLock<Vec<Listed>> = LazyLock::new(|| {
    let listed = |line: &'static str| {
        // A line starts with `{"code":"en"`.
        let code = line.split('"').nth(3).unwrap_or_default();
        Listed { code, line, parsed: OnceLock::new() }
    };
    include_str!("../../tables/languages.jsonl").lines().map(listed).collect()
});

/// One of spaCy's languages.
#[derive(Deserialize)]
pub struct Language {
    code: String,
    /// The attributes that spaCy computes by code of this language's own.
    own_attributes: Vec<String>,
    has_own_lemmatizer: bool,
    /// `None` if the language's test for numbers is more than a table can say.
    numbers: Option<Numbers>,
    stop_words: HashSet<String>,
}

/// What looks like a number.
#[derive(Deserialize)]
struct Numbers {
    /// One of these may come first.
    signs: String,
    /// These may stand anywhere.
    ignored: String,
    /// One of these may stand between two runs of digits.
    fraction_marks: String,
    /// What may follow digits, as in `21st`.
    endings: Vec<String>,
    words: HashSet<String>,
}

impl Language {
    /// The language with a code such as `en`.
    pub fn named(code: &str) -> Result<&'static Self> {
        let Some(listed) = LANGUAGES.iter().find(|listed| listed.code == code) else {
            let known = LANGUAGES.iter().map(|listed| listed.code);
            return Err(Error::unknown("language", code, known));
        };
        let parse = || serde_json::from_str(listed.line).expect("the table is valid");
        Ok(listed.parsed.get_or_init(parse))
    }

    /// Its code, such as `en`.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// Whether spaCy has a lemmatizer for this language in place of its general one.
    pub fn has_own_lemmatizer(&self) -> bool {
        self.has_own_lemmatizer
    }

    pub(super) fn supports(&self, attribute: Attribute) -> bool {
        if attribute == Attribute::LikeNum {
            return self.numbers.is_some();
        }
        !self.own_attributes.iter().any(|name| name == attribute.name())
    }

    pub(super) fn is_stop(&self, text: &str) -> bool {
        self.stop_words.contains(lower(text).as_ref())
    }

    pub(super) fn like_num(&self, text: &str) -> bool {
        self.numbers.as_ref().is_some_and(|numbers| numbers.contains(text))
    }
}

impl Numbers {
    fn contains(&self, text: &str) -> bool {
        let unsigned = text.strip_prefix(|first| self.signs.contains(first)).unwrap_or(text);
        let bare = unsigned.replace(|character| self.ignored.contains(character), "");
        let bare = lower(&bare);

        let is_digits = |part: &str| Kind::Digit.fills(part);
        let is_fraction = self.fraction_marks.chars().any(|mark| {
            bare.split_once(mark).is_some_and(|(above, below)| is_digits(above) && is_digits(below))
        });
        let is_ordinal =
            self.endings.iter().any(|ending| bare.strip_suffix(ending).is_some_and(is_digits));
        is_digits(&bare) || is_fraction || is_ordinal || self.words.contains(bare.as_ref())
    }
}

#[test]
fn every_language_can_be_read() {
    assert!(LANGUAGES.len() > 70);
    for listed in LANGUAGES.iter() {
        assert_eq!(Language::named(listed.code).unwrap().code(), listed.code);
    }
}
