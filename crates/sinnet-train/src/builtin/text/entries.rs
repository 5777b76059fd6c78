//! A vocabulary's n-grams with their ids and weights, and the file that lists them.

use std::fmt::Write;
use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use sinnet::{Error, Result};

use super::ngrams::{NgramSizes, Unit};

/// The n-grams of characters are looked up beforehand for so many of the commonest words.
const MAX_PREPARED_WORDS: usize = 20_000;

#[derive(Default)]
pub(super) struct Entries {
    /// The content of the file. The n-gram on each line has the line's index for its id.
    pub(super) lines: String,
    /// For each id. That of id 0 is the constant.
    pub(super) idf: Vec<f32>,
    /// For each [`Unit`]. An n-gram's hash stands for it: two of 64 bits do not collide in practice,
    /// and comparing the text would cost a second miss in the cache.
    ids_by_hash: [HashMap<u64, u32>; 2],
    /// For the hash of a common word with its spaces, where `prepared_ids` has its n-grams of
    /// characters. That is one look-up in place of about ten.
    prepared_words: HashMap<u64, Range<u32>>,
    prepared_ids: Vec<u32>,
    hasher: RandomState,
}

impl Entries {
    pub(super) fn with_constant(constant: f32) -> Self {
        Self { lines: format!("constant\t\t{constant}\n"), idf: vec![constant], ..Self::default() }
    }

    pub(super) fn parse(content: &str) -> Result<Self> {
        let mut entries = Self::default();
        for (index, line) in content.lines().enumerate() {
            let added = entries.add_line(line);
            added.map_err(|error| error.at(format!("line {}", index + 1)))?;
        }
        if entries.idf.is_empty() {
            return Err(Error::invalid("the file is empty"));
        }
        Ok(entries)
    }

    fn add_line(&mut self, line: &str) -> Result<()> {
        let refusal = || Error::mismatch("a kind, an n-gram and a weight", format!("{line:?}"));
        let (kind, rest) = line.split_once('\t').ok_or_else(refusal)?;
        let (ngram, weight) = rest.split_once('\t').ok_or_else(refusal)?;
        let is_usable = |weight: &f32| (1e-6..1e6).contains(weight);
        let weight = weight.parse().ok().filter(is_usable).ok_or_else(refusal)?;
        match Unit::ALL.into_iter().find(|unit| unit.name() == kind) {
            None if kind == "constant" && self.idf.is_empty() => {
                *self = Self::with_constant(weight)
            }
            Some(unit) if !self.idf.is_empty() => {
                if self.find(unit, ngram).is_some() {
                    return Err(Error::invalid(format!("{ngram:?} is listed twice")));
                }
                self.add(unit, ngram, weight);
            }
            _ => return Err(refusal()),
        }
        Ok(())
    }

    /// Gives a new n-gram the next id. Call [`prepare_words`](Self::prepare_words) after the last.
    pub(super) fn add(&mut self, unit: Unit, ngram: &str, idf: f32) {
        let hash = self.hash(ngram);
        self.ids_by_hash[unit as usize].insert(hash, self.idf.len() as u32);
        self.idf.push(idf);
        // Writing to a string cannot fail.
        let _ = writeln!(self.lines, "{}\t{ngram}\t{idf}", unit.name());
    }

    pub(super) fn prepare_words(&mut self, sizes: NgramSizes) {
        if sizes.char_ngrams.is_none() {
            return;
        }
        let word_ngrams = self.lines.lines().filter_map(|line| line.strip_prefix("words\t"));
        let word_ngrams = word_ngrams.filter_map(|rest| rest.split('\t').next());
        let mut words = HashMap::default();
        let mut ids = Vec::new();
        for word in word_ngrams.filter(|ngram| !ngram.contains(' ')).take(MAX_PREPARED_WORDS) {
            let word = format!(" {word} ");
            let start = ids.len() as u32;
            sizes.for_each_in_word(&word, |ngram| ids.extend(self.find(Unit::Chars, ngram)));
            words.insert(self.hash(&word), start..ids.len() as u32);
        }
        self.prepared_words = words;
        self.prepared_ids = ids;
    }

    pub(super) fn hash(&self, ngram: &str) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(ngram.as_bytes());
        hasher.finish()
    }

    pub(super) fn find(&self, unit: Unit, ngram: &str) -> Option<u32> {
        self.ids_by_hash[unit as usize].get(&self.hash(ngram)).copied()
    }

    /// Adds the ids of the known n-grams of characters in a word, which has its spaces around it.
    pub(super) fn find_in_word(&self, word: &str, sizes: NgramSizes, ids: &mut Vec<u32>) {
        match self.prepared_words.get(&self.hash(word)) {
            Some(range) => ids.extend(&self.prepared_ids[range.start as usize..range.end as usize]),
            None => sizes.for_each_in_word(word, |ngram| ids.extend(self.find(Unit::Chars, ngram))),
        }
    }
}
