//! The n-grams that a model knows, and a text as a bag of them with TF-IDF weights.
//!
//! `docs/formats.md` gives the formula, for programs that serve an exported model.

use std::cmp::Reverse;
use std::fmt::Write;
use std::hash::{BuildHasher, Hasher};

use foldhash::HashMap;
use foldhash::quality::RandomState;
use serde::{Deserialize, Serialize};
use sinnet::{Error, Result};

use super::ngrams::{NgramSizes, Unit};
use crate::TaskState;

/// Every bag has id 0 with this value, in place of a bias. A value of 1 would learn far faster than
/// the n-grams do, and would make the steps unstable.
const CONSTANT: f32 = 0.15;
/// The room for a text's n-grams to begin with. Longer texts make more.
const MAX_FIRST_CAPACITY: usize = 4096;

/// The ids of a text's known n-grams, each with its weight.
#[derive(Clone, Default)]
pub(in crate::builtin) struct Bag {
    pub(in crate::builtin) ids: Vec<u32>,
    pub(in crate::builtin) values: Vec<f32>,
}

/// Its settings are part of `meta.json`, and its n-grams are a file of their own.
#[derive(Serialize, Deserialize)]
pub(in crate::builtin) struct Vocabulary {
    #[serde(flatten)]
    pub(super) sizes: NgramSizes,
    file: String,
    /// The number of texts that it was learnt from.
    texts: usize,
    #[serde(skip)]
    entries: Entries,
}

#[derive(Default)]
struct Entries {
    /// The content of the file. The n-gram on each line has the line's index for its id.
    lines: String,
    /// For each id. That of id 0 is the constant.
    idf: Vec<f32>,
    /// For each [`Unit`]. An n-gram's hash stands for it: two of 64 bits do not collide in practice,
    /// and comparing the text would cost a second miss in the cache.
    ids_by_hash: [HashMap<u64, u32>; 2],
    hasher: RandomState,
}

/// An n-gram of the training texts.
struct Candidate<'a> {
    unit: Unit,
    ngram: &'a str,
    /// The number of texts that have it.
    texts: u32,
    /// The last of those, counted from 1.
    last_text: u32,
}

impl Entries {
    fn hash(&self, ngram: &str) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(ngram.as_bytes());
        hasher.finish()
    }

    fn with_constant(constant: f32) -> Self {
        Self { lines: format!("constant\t\t{constant}\n"), idf: vec![constant], ..Self::default() }
    }

    /// Gives an n-gram the next id. Returns whether it was new.
    fn index(&mut self, unit: Unit, ngram: &str, idf: f32) -> bool {
        let id = self.idf.len() as u32;
        self.idf.push(idf);
        let hash = self.hash(ngram);
        self.ids_by_hash[unit as usize].insert(hash, id).is_none()
    }

    fn parse(content: &str) -> Result<Self> {
        let mut entries = Self::default();
        for (index, line) in content.lines().enumerate() {
            let added = entries.add_line(line);
            added.map_err(|error| error.at(format!("line {}", index + 1)))?;
        }
        if entries.idf.is_empty() {
            return Err(Error::invalid("the file is empty"));
        }
        Ok(Self { lines: content.into(), ..entries })
    }

    fn add_line(&mut self, line: &str) -> Result<()> {
        let refusal = || Error::mismatch("a kind, an n-gram and a weight", format!("{line:?}"));
        let (kind, rest) = line.split_once('\t').ok_or_else(refusal)?;
        let (ngram, weight) = rest.split_once('\t').ok_or_else(refusal)?;
        let weight = weight.parse::<f32>().ok().filter(is_weight).ok_or_else(refusal)?;
        match Unit::ALL.into_iter().find(|unit| unit.name() == kind) {
            None if kind == "constant" && self.idf.is_empty() => {
                *self = Self::with_constant(weight)
            }
            Some(unit) if !self.idf.is_empty() => {
                if !self.index(unit, ngram, weight) {
                    return Err(Error::invalid(format!("{ngram:?} is listed twice")));
                }
            }
            _ => return Err(refusal()),
        }
        Ok(())
    }
}

fn is_weight(weight: &f32) -> bool {
    (1e-6..1e6).contains(weight)
}

impl Vocabulary {
    /// One that knows no n-grams yet, and will be saved as `file`.
    pub(in crate::builtin) fn new(sizes: NgramSizes, file: String) -> Self {
        let entries = Entries::with_constant(CONSTANT);
        Self { sizes, file, texts: 0, entries }
    }

    /// The number of ids, with that of the constant.
    pub(in crate::builtin) fn len(&self) -> usize {
        self.entries.idf.len()
    }

    /// Adds the `max_count` commonest new n-grams that at least `min_texts` of the texts have. Each
    /// text is a result of [`spaced_words`](super::spaced_words).
    ///
    /// Known n-grams keep their ids and weights, since a trained model depends on those.
    pub(in crate::builtin) fn learn(&mut self, texts: &[&str], min_texts: u32, max_count: usize) {
        let mut candidates = Vec::new();
        for &unit in self.sizes.units() {
            let found = self.count_new_ngrams(unit, texts);
            candidates.extend(found.filter(|candidate| candidate.texts >= min_texts));
        }
        // Common n-grams get neighbouring rows of the model's table, which so stay in the cache.
        candidates.sort_unstable_by_key(|found| (Reverse(found.texts), found.unit, found.ngram));
        candidates.truncate(max_count);

        self.texts += texts.len();
        for Candidate { unit, ngram, texts, .. } in candidates {
            let idf = self.idf(texts);
            self.entries.index(unit, ngram, idf);
            // Writing to a string cannot fail.
            let _ = writeln!(self.entries.lines, "{}\t{ngram}\t{idf}", unit.name());
        }
    }

    fn count_new_ngrams<'a>(
        &self,
        unit: Unit,
        texts: &[&'a str],
    ) -> impl Iterator<Item = Candidate<'a>> {
        let mut found: HashMap<u64, Candidate<'a>> = HashMap::default();
        for (number, text) in (1..).zip(texts) {
            self.sizes.for_each(unit, text, |ngram| {
                let unseen = Candidate { unit, ngram, texts: 0, last_text: 0 };
                let candidate = found.entry(self.entries.hash(ngram)).or_insert(unseen);
                candidate.texts += u32::from(candidate.last_text != number);
                candidate.last_text = number;
            });
        }
        found.retain(|hash, _| !self.entries.ids_by_hash[unit as usize].contains_key(hash));
        found.into_values()
    }

    /// The smoothed inverse document frequency of an n-gram that so many texts have.
    fn idf(&self, texts: u32) -> f32 {
        ((self.texts as f64 + 1.0) / (f64::from(texts) + 1.0)).ln() as f32 + 1.0
    }

    /// The bag for a result of [`spaced_words`](super::spaced_words).
    pub(in crate::builtin) fn bag(&self, spaced: &str) -> Bag {
        let Entries { idf, ids_by_hash, .. } = &self.entries;
        let capacity = (3 * spaced.len()).min(MAX_FIRST_CAPACITY);
        let mut found = Vec::with_capacity(capacity);
        let mut bag =
            Bag { ids: Vec::with_capacity(capacity), values: Vec::with_capacity(capacity) };
        bag.ids.push(0);
        bag.values.push(idf[0]);

        let units = self.sizes.units();
        for &unit in units {
            found.clear();
            self.sizes.for_each(unit, spaced, |ngram| {
                found.extend(ids_by_hash[unit as usize].get(&self.entries.hash(ngram)));
            });
            found.sort_unstable();

            let start = bag.values.len();
            let mut sum_of_squares = 0.0;
            for repeats in found.chunk_by(u32::eq) {
                let id = repeats[0];
                let frequency =
                    if repeats.len() == 1 { 1.0 } else { 1.0 + (repeats.len() as f32).ln() };
                let value = frequency * idf[id as usize];
                sum_of_squares += f64::from(value * value);
                bag.ids.push(id);
                bag.values.push(value);
            }
            let factor = (sum_of_squares * units.len() as f64).sqrt().recip() as f32;
            for value in &mut bag.values[start..] {
                *value *= factor;
            }
        }
        bag
    }

    pub(in crate::builtin) fn save_file(&self, state: TaskState) -> TaskState {
        state.with_file(&self.file, self.entries.lines.as_bytes())
    }

    /// Checks what was read from `meta.json`, and reads the n-grams.
    pub(in crate::builtin) fn finish_loading(&mut self, state: &TaskState) -> Result<()> {
        self.sizes.check()?;
        let content = str::from_utf8(state.file(&self.file)?).map_err(Error::invalid);
        self.entries = content.and_then(Entries::parse).map_err(|error| error.at(&self.file))?;
        Ok(())
    }
}

#[test]
fn a_bag_has_the_documented_weights() {
    let sizes = NgramSizes { ngrams: 1, char_ngrams: None };
    let mut vocabulary = Vocabulary::new(sizes, "words.tsv".into());
    vocabulary.learn(&[" b a a ", " a ", " a c "], 1, 2);
    let rare_idf = 2f32.ln() + 1.0;
    assert_eq!(
        vocabulary.entries.lines,
        format!("constant\t\t0.15\nwords\ta\t1\nwords\tb\t{rare_idf}\n")
    );

    let bag = vocabulary.bag(" b a new a ");
    let twice = 1.0 + 2f32.ln();
    let norm = twice.hypot(rare_idf);
    assert_eq!(bag.ids, [0, 1, 2]);
    for (value, expected) in bag.values.iter().zip([0.15, twice / norm, rare_idf / norm]) {
        assert!((value - expected).abs() < 1e-6, "{value}, not {expected}");
    }
}
