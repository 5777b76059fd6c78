//! A column of words: either categories, or free text.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::builtin::labels::normalize;
use crate::builtin::text::{NgramSizes, Vocabulary, spaced_words};

/// A column with at most so many values has categories, however rare some of them are.
pub(super) const FEW_CATEGORIES: usize = 20;
/// In a column with more, a value needs so many rows to be a category. A rarer one would only let
/// the model learn its rows by heart.
const MIN_CATEGORY_ROWS: usize = 5;
const MAX_CATEGORIES: usize = 1000;

/// The model's input is dense, so a text keeps only its commonest words and pairs of words.
const TEXT_NGRAMS: NgramSizes = NgramSizes { ngrams: 2, char_ngrams: None };
const MAX_TEXT_NGRAMS: usize = 2000;
const MIN_NGRAM_ROWS: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(super) struct WordColumn {
    #[serde(rename = "column")]
    pub(super) name: String,
    #[serde(flatten)]
    pub(super) content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    /// One input for each category, which is 1 or 0. All are 0 for a missing or unknown value.
    Categories(Categories),
    /// One input for each id of a vocabulary.
    Tfidf(Vocabulary),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub(super) struct Categories {
    names: Vec<String>,
    positions: HashMap<String, usize>,
    /// The same by [`normalize`], since programs write one value as `1` and `1.0`, or in either case.
    normalized_positions: HashMap<String, usize>,
}

impl From<Vec<String>> for Categories {
    fn from(names: Vec<String>) -> Self {
        let mut categories = Self::default();
        for (position, name) in names.iter().enumerate() {
            categories.positions.insert(name.clone(), position);
            categories.normalized_positions.entry(normalize(name)).or_insert(position);
        }
        Self { names, ..categories }
    }
}

impl From<Categories> for Vec<String> {
    fn from(categories: Categories) -> Self {
        categories.names
    }
}

impl Categories {
    fn find(&self, cell: &str) -> Option<usize> {
        let exact = self.positions.get(cell);
        exact.or_else(|| self.normalized_positions.get(&normalize(cell))).copied()
    }
}

/// The distinct values among some cells that are not empty, each with its count, the commonest first.
pub(super) fn count_values<'a>(cells: &[&'a str]) -> Vec<(&'a str, usize)> {
    let mut counts: HashMap<&str, usize> = HashMap::default();
    for cell in cells.iter().filter(|cell| !cell.is_empty()) {
        *counts.entry(cell).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_unstable_by_key(|&(value, count)| (Reverse(count), value));
    counts
}

/// Counts `MALE` as `male`, if that is commoner. Single letters keep their case, as grades and codes do.
fn merge_spellings(counts: Vec<(&str, usize)>) -> Vec<(&str, usize)> {
    let mut merged: Vec<(&str, usize)> = Vec::new();
    let mut positions = HashMap::default();
    for (value, count) in counts {
        let key = if value.chars().count() == 1 { value.to_owned() } else { value.to_lowercase() };
        let position = *positions.entry(key).or_insert(merged.len());
        if position == merged.len() {
            merged.push((value, 0));
        }
        merged[position].1 += count;
    }
    merged.sort_by_key(|&(_, count)| Reverse(count));
    merged
}

/// The values that are common enough to be learnt, with their counts.
pub(super) fn common_values<'a>(cells: &[&'a str]) -> Vec<(&'a str, usize)> {
    let counts = merge_spellings(count_values(cells));
    let min_rows = if counts.len() <= FEW_CATEGORIES { 1 } else { MIN_CATEGORY_ROWS };
    let common = counts.into_iter().filter(|&(_, count)| count >= min_rows);
    common.take(MAX_CATEGORIES).collect()
}

impl WordColumn {
    pub(super) fn of_categories(name: &str) -> Self {
        Self { name: name.trim().into(), content: Content::Categories(Categories::default()) }
    }

    /// Makes it a column of text. `number` tells its file from those of other columns.
    pub(super) fn read_as_text(&mut self, number: usize) {
        let file = format!("vocabulary-{number}.tsv");
        self.content = Content::Tfidf(Vocabulary::new(TEXT_NGRAMS, file));
    }

    /// Learns the categories or the vocabulary.
    pub(super) fn fit(&mut self, cells: &[&str]) {
        match &mut self.content {
            Content::Categories(categories) => {
                let names = common_values(cells).into_iter().map(|(value, _)| value.to_owned());
                *categories = names.collect::<Vec<_>>().into();
            }
            Content::Tfidf(vocabulary) => {
                let texts: Vec<String> = cells.iter().map(|cell| spaced_words(cell)).collect();
                let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
                vocabulary.learn(&texts, MIN_NGRAM_ROWS, MAX_TEXT_NGRAMS);
            }
        }
    }

    /// The number of the model's inputs that it takes.
    pub(super) fn width(&self) -> usize {
        match &self.content {
            Content::Categories(categories) => categories.names.len(),
            Content::Tfidf(vocabulary) => vocabulary.len(),
        }
    }

    /// Sets those of `inputs`, which are zeros, that stand for a cell.
    pub(super) fn encode(&self, cell: &str, inputs: &mut [f32]) {
        match &self.content {
            Content::Categories(categories) => {
                if let Some(position) = categories.find(cell) {
                    inputs[position] = 1.0;
                }
            }
            Content::Tfidf(vocabulary) => {
                let bag = vocabulary.bag(&spaced_words(cell));
                for (id, value) in bag.ids.into_iter().zip(bag.values) {
                    inputs[id as usize] = value;
                }
            }
        }
    }

    /// How it reads these cells, for a note.
    pub(super) fn describe(&self, cells: &[&str]) -> String {
        let categories = match &self.content {
            Content::Categories(categories) => categories,
            Content::Tfidf(_) => return format!("text, with {} n-grams", self.width() - 1),
        };
        let shown: Vec<&str> = categories.names.iter().take(5).map(String::as_str).collect();
        let more = if shown.len() < self.width() { ", ..." } else { "" };
        let mut description = format!("{} categories ({}{more})", self.width(), shown.join(", "));
        let is_unknown = |cell: &&&str| !cell.is_empty() && categories.find(cell).is_none();
        let unknown = cells.iter().filter(is_unknown).count();
        if unknown > 0 {
            description += &format!(", and {unknown} other cells that count as missing");
        }
        description
    }
}
