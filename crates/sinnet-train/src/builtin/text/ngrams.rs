//! The n-grams of words and of characters in a text.

use serde::{Deserialize, Serialize};
use sinnet::{Error, Result};
use sinnet_data::composed;

use super::tokenizer::Tokenizer;

/// The most words or characters in an n-gram.
const MAX_NGRAM: usize = 10;

/// A text's words in lower case, with a space before and after each: `" a late goal ! "`. Every
/// n-gram is a slice of that, so none has to be built.
pub(in crate::builtin) fn spaced_words(text: &str) -> String {
    let lower = composed(text).to_lowercase();
    let mut spaced = String::with_capacity(lower.len() + 8);
    spaced.push(' ');
    for word in Tokenizer::Runs.split(&lower) {
        spaced.push_str(word);
        spaced.push(' ');
    }
    spaced
}

/// The two kinds of n-gram. Each is weighted apart from the other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unit {
    Words,
    Chars,
}

impl Unit {
    pub(super) const ALL: [Self; 2] = [Self::Words, Self::Chars];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Words => "words",
            Self::Chars => "chars",
        }
    }
}

/// Which n-grams a text has.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::builtin) struct NgramSizes {
    /// Runs of 1 to so many words.
    pub(in crate::builtin) ngrams: usize,
    /// The fewest and the most characters of a run within one word and the spaces around it.
    pub(in crate::builtin) char_ngrams: Option<[usize; 2]>,
}

impl NgramSizes {
    pub(super) fn check(self) -> Result<()> {
        if !(1..=MAX_NGRAM).contains(&self.ngrams) {
            let expected = format!("n-grams of at most {MAX_NGRAM} words");
            return Err(Error::mismatch(expected, self.ngrams));
        }
        checked_char_ngrams(self.char_ngrams.map(Vec::from))?;
        Ok(())
    }

    pub(super) fn units(self) -> &'static [Unit] {
        if self.char_ngrams.is_some() { &Unit::ALL } else { &[Unit::Words] }
    }

    /// Visits each n-gram of a text, as often as it occurs.
    pub(super) fn for_each<'a>(
        self,
        unit: Unit,
        words: &Words<'a>,
        mut visit: impl FnMut(&'a str),
    ) {
        let Words { spaced, spaces } = words;
        match unit {
            Unit::Words => {
                for (index, &before) in spaces.iter().enumerate() {
                    for &after in spaces[index + 1..].iter().take(self.ngrams) {
                        visit(&spaced[before + 1..after]);
                    }
                }
            }
            Unit::Chars => {
                for word in words.with_spaces() {
                    self.for_each_in_word(word, &mut visit);
                }
            }
        }
    }

    /// Visits each n-gram of characters of one word, which has its spaces around it.
    pub(super) fn for_each_in_word<'a>(self, word: &'a str, mut visit: impl FnMut(&'a str)) {
        let Some([fewest, most]) = self.char_ngrams else { return };
        for (start, _) in word.char_indices() {
            let rest = &word[start..];
            for (count, (last, character)) in (1..=most).zip(rest.char_indices()) {
                if count >= fewest {
                    visit(&rest[..last + character.len_utf8()]);
                }
            }
        }
    }
}

/// A result of [`spaced_words`], with the position of each space.
pub(super) struct Words<'a> {
    spaced: &'a str,
    spaces: Vec<usize>,
}

impl<'a> Words<'a> {
    pub(super) fn new(spaced: &'a str) -> Self {
        // Each position is written, and kept only if it is a space. A branch would often be mispredicted.
        let mut spaces = vec![0; spaced.len() / 2 + 2];
        let mut count = 0;
        for (position, byte) in spaced.bytes().enumerate() {
            spaces[count] = position;
            count += usize::from(byte == b' ');
        }
        spaces.truncate(count);
        Self { spaced, spaces }
    }

    /// Each word, with the space before it and the one after it.
    pub(super) fn with_spaces(&self) -> impl Iterator<Item = &'a str> {
        self.spaces.windows(2).map(|around| &self.spaced[around[0]..=around[1]])
    }
}

pub(super) fn checked_char_ngrams(range: Option<Vec<usize>>) -> Result<Option<[usize; 2]>> {
    match range.as_deref() {
        None => Ok(None),
        Some(&[fewest, most]) if 1 <= fewest && fewest <= most && most <= MAX_NGRAM => {
            Ok(Some([fewest, most]))
        }
        Some(other) => Err(Error::mismatch(
            format!("the fewest and the most characters, from 1 to {MAX_NGRAM}, as in [3, 5]"),
            format!("{other:?}"),
        )),
    }
}

#[test]
fn ngrams_are_as_documented() {
    let ngrams = |unit, text| {
        let spaced = spaced_words(text);
        let mut found = Vec::new();
        let sizes = NgramSizes { ngrams: 2, char_ngrams: Some([3, 4]) };
        sizes.for_each(unit, &Words::new(&spaced), |ngram| found.push(ngram));
        found.join("|")
    };
    assert_eq!(ngrams(Unit::Words, "A late\tgoal!"), "a|a late|late|late goal|goal|goal !|!");
    assert_eq!(ngrams(Unit::Chars, "E\u{301}té a"), " ét| été|été|été |té | a ");
    assert_eq!(ngrams(Unit::Words, " "), "");
}
