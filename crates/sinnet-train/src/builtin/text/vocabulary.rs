//! Learning which n-grams a model knows, and a text as a bag of them with TF-IDF weights.
//!
//! `docs/formats.md` gives the formula, for programs that serve an exported model.

use std::cell::RefCell;
use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sinnet::{Error, Result};

use super::entries::Entries;
use super::ngrams::{NgramSizes, Unit, Words};
use crate::TaskState;

/// Every bag has id 0 with this value, in place of a bias. A value of 1 would learn far faster than
/// the n-grams do, and would make the steps unstable.
const CONSTANT: f32 = 0.15;
/// The room for a text's n-grams to begin with. Longer texts make more.
const MAX_FIRST_CAPACITY: usize = 4096;

thread_local! {
    /// How often the text in hand has each id. Between texts it is all zeros.
    static COUNTS: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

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

/// An n-gram of the training texts.
struct Candidate<'a> {
    unit: Unit,
    ngram: &'a str,
    /// The number of texts that have it.
    texts: u32,
    /// The last of those, counted from 1.
    last_text: u32,
}

impl Vocabulary {
    /// One that knows no n-grams yet, and will be saved as `file`.
    pub(in crate::builtin) fn new(sizes: NgramSizes, file: String) -> Self {
        Self { sizes, file, texts: 0, entries: Entries::with_constant(CONSTANT) }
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
            let found = self.count_ngrams(unit, texts).into_values();
            let is_new =
                |candidate: &Candidate<'_>| self.entries.find(unit, candidate.ngram).is_none();
            candidates.extend(found.filter(|found| found.texts >= min_texts).filter(is_new));
        }
        // Common n-grams get neighbouring rows of the model's table, which so stay in the cache.
        candidates.sort_unstable_by_key(|found| (Reverse(found.texts), found.unit, found.ngram));
        candidates.truncate(max_count);

        self.texts = self.texts.saturating_add(texts.len());
        for Candidate { unit, ngram, texts, .. } in candidates {
            let idf = ((self.texts as f64 + 1.0) / (f64::from(texts) + 1.0)).ln() as f32 + 1.0;
            self.entries.add(unit, ngram, idf);
        }
        self.entries.prepare_words(self.sizes);
    }

    fn count_ngrams<'a>(&self, unit: Unit, texts: &[&'a str]) -> HashMap<u64, Candidate<'a>> {
        let mut found = HashMap::default();
        for (number, text) in (1..).zip(texts) {
            self.sizes.for_each(unit, &Words::new(text), |ngram| {
                let unseen = Candidate { unit, ngram, texts: 0, last_text: 0 };
                let candidate = found.entry(self.entries.hash(ngram)).or_insert(unseen);
                candidate.texts += u32::from(candidate.last_text != number);
                candidate.last_text = number;
            });
        }
        found
    }

    /// The bag for a result of [`spaced_words`](super::spaced_words).
    pub(in crate::builtin) fn bag(&self, spaced: &str) -> Bag {
        let words = Words::new(spaced);
        let capacity = (3 * spaced.len()).min(MAX_FIRST_CAPACITY);
        let mut bag =
            Bag { ids: Vec::with_capacity(capacity), values: Vec::with_capacity(capacity) };
        bag.ids.push(0);
        bag.values.push(self.entries.idf[0]);

        self.sizes.for_each(Unit::Words, &words, |ngram| {
            bag.ids.extend(self.entries.find(Unit::Words, ngram));
        });
        self.weigh_new_ids(&mut bag);
        if self.sizes.char_ngrams.is_some() {
            for word in words.with_spaces() {
                self.entries.find_in_word(word, self.sizes, &mut bag.ids);
            }
            self.weigh_new_ids(&mut bag);
        }
        // A long text repeats most of its n-grams, and training keeps its bag.
        if bag.ids.capacity() > MAX_FIRST_CAPACITY {
            bag.ids.shrink_to_fit();
        }
        bag
    }

    /// Takes the ids that have no value yet, which are all of one unit. Removes their repeats, and
    /// gives them values.
    fn weigh_new_ids(&self, bag: &mut Bag) {
        let Bag { ids, values } = bag;
        let start = values.len();
        COUNTS.with_borrow_mut(|counts| {
            if counts.len() < self.len() {
                counts.resize(self.len(), 0);
            }
            let mut end = start;
            for position in start..ids.len() {
                // Each id is copied, and kept only if it is new. A branch would often be mispredicted.
                let id = ids[position];
                ids[end] = id;
                end += usize::from(counts[id as usize] == 0);
                counts[id as usize] += 1;
            }
            ids.truncate(end);

            values.extend(ids[start..].iter().map(|&id| {
                let count = std::mem::take(&mut counts[id as usize]);
                let frequency = if count == 1 { 1.0 } else { 1.0 + (count as f32).ln() };
                frequency * self.entries.idf[id as usize]
            }));
        });

        let sum_of_squares: f64 =
            values[start..].iter().map(|value| f64::from(value * value)).sum();
        let factor = (sum_of_squares * self.sizes.units().len() as f64).sqrt().recip() as f32;
        for value in &mut values[start..] {
            *value *= factor;
        }
    }

    pub(in crate::builtin) fn save_file(&self, state: TaskState) -> TaskState {
        state.with_file(&self.file, self.entries.lines.as_bytes())
    }

    /// Checks what was read from `meta.json`, and reads the n-grams.
    pub(in crate::builtin) fn finish_loading(&mut self, state: &TaskState) -> Result<()> {
        self.sizes.check()?;
        let content = str::from_utf8(state.file(&self.file)?).map_err(Error::invalid);
        self.entries = content.and_then(Entries::parse).map_err(|error| error.at(&self.file))?;
        self.entries.prepare_words(self.sizes);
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
    assert_eq!(bag.ids, [0, 2, 1]);
    for (value, expected) in bag.values.iter().zip([0.15, rare_idf / norm, twice / norm]) {
        assert!((value - expected).abs() < 1e-6, "{value}, not {expected}");
    }
}
