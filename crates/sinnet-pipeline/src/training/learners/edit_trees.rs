//! The trainable lemmatizer. Its classes are the trees of edits that the examples need often enough.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sinnet::{Error, Result, Tensor};
use sinnet_text::{Token, string_id};

use super::targets::token_gradient;
use super::{Learner, Lesson, Start, json_file};
use crate::components::lemmatizer::edit_trees::{NO_TREE, Tree};
use crate::training::Example;

/// A longer word or lemma is not learnt. Comparing two costs the product of their lengths.
const MAX_CHARACTERS: usize = 100;

struct Lemmatizer {
    trees: Trees,
    /// The tree of each class.
    classes: IndexSet<usize>,
    min_count: usize,
}

/// Each tree follows its subtrees. This is the file `trees`.
#[derive(Default, Serialize, Deserialize)]
struct Trees {
    trees: Vec<Tree>,
    #[serde(skip)]
    positions: HashMap<Tree, usize>,
    /// What the trees that were added here replace, and by what.
    #[serde(skip)]
    strings: BTreeSet<String>,
}

/// The file that `spacy init labels` writes.
#[derive(Deserialize)]
struct GivenLabels {
    trees: Vec<GivenTree>,
    labels: IndexSet<usize>,
}

/// It has its strings as text, where a saved tree has their ids.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a tree as `spacy init labels` writes it")]
enum GivenTree {
    Replace { orig: String, subst: String },
    Keep { prefix_len: usize, suffix_len: usize, prefix_tree: usize, suffix_tree: usize },
}

pub(super) fn new(start: &Start<'_>) -> Result<Box<dyn Learner>> {
    #[derive(Deserialize)]
    struct Settings {
        #[serde(default)]
        labels: IndexSet<usize>,
        min_tree_freq: usize,
    }
    let Settings { mut labels, min_tree_freq } = start.settings()?;
    let mut trees = Trees::default();
    if let Some(file) = start.saved_file("trees") {
        trees = file.msgpack()?;
    } else if let Some(given) = start.given_labels::<GivenLabels>()? {
        trees = Trees::of_given(given.trees);
        labels = given.labels;
    }
    trees.positions = trees.trees.iter().copied().zip(0..).collect();
    Ok(Box::new(Lemmatizer { trees, classes: labels, min_count: min_tree_freq }))
}

impl Trees {
    fn of_given(given: Vec<GivenTree>) -> Self {
        let mut all = Self::default();
        for tree in given {
            all.trees.push(match tree {
                GivenTree::Keep { prefix_len, suffix_len, prefix_tree, suffix_tree } => {
                    Tree::Keep { prefix_len, suffix_len, prefix_tree, suffix_tree }
                }
                GivenTree::Replace { orig, subst } => {
                    let tree = Tree::Replace { orig: string_id(&orig), subst: string_id(&subst) };
                    all.strings.extend([orig, subst]);
                    tree
                }
            });
        }
        all
    }

    /// The position of the tree for a word and its lemma, which is added if it is new.
    fn add(&mut self, word: &str, lemma: &str) -> Option<usize> {
        tree_for(word, lemma, &mut |tree, strings| {
            self.strings.extend(strings.iter().cloned());
            let position = *self.positions.entry(tree).or_insert(self.trees.len());
            if position == self.trees.len() {
                self.trees.push(tree);
            }
            Some(position)
        })
    }

    fn find(&self, word: &str, lemma: &str) -> Option<usize> {
        tree_for(word, lemma, &mut |tree, _| self.positions.get(&tree).copied())
    }
}

/// Gives a tree's position. It also gets the strings that the tree names by id.
type PositionOf<'a> = dyn FnMut(Tree, &[String]) -> Option<usize> + 'a;

fn tree_for(word: &str, lemma: &str, position_of: &mut PositionOf<'_>) -> Option<usize> {
    let word: Vec<char> = word.chars().collect();
    let lemma: Vec<char> = lemma.chars().collect();
    if lemma.is_empty() || word.len().max(lemma.len()) > MAX_CHARACTERS {
        return None;
    }
    subtree_for(&word, &lemma, position_of)
}

/// Keeps the longest part that both have, and edits what lies on each side of it.
fn subtree_for(word: &[char], lemma: &[char], position_of: &mut PositionOf<'_>) -> Option<usize> {
    if word.is_empty() && lemma.is_empty() {
        return Some(NO_TREE);
    }
    let Some((in_word, in_lemma)) = longest_common_part(word, lemma) else {
        let strings = [String::from_iter(word), String::from_iter(lemma)];
        let tree = Tree::Replace { orig: string_id(&strings[0]), subst: string_id(&strings[1]) };
        return position_of(tree, &strings);
    };
    let tree = Tree::Keep {
        prefix_len: in_word.start,
        suffix_len: word.len() - in_word.end,
        prefix_tree: subtree_for(&word[..in_word.start], &lemma[..in_lemma.start], position_of)?,
        suffix_tree: subtree_for(&word[in_word.end..], &lemma[in_lemma.end..], position_of)?,
    };
    position_of(tree, &[])
}

/// Where the longest run of equal characters is in each, or the first of several such.
fn longest_common_part(word: &[char], lemma: &[char]) -> Option<(Range<usize>, Range<usize>)> {
    let mut best = None;
    let mut best_length = 0;
    for word_start in 0..word.len() {
        for lemma_start in 0..lemma.len() {
            let pairs = word[word_start..].iter().zip(&lemma[lemma_start..]);
            let length = pairs.take_while(|(left, right)| left == right).count();
            if length > best_length {
                best = Some((word_start..word_start + length, lemma_start..lemma_start + length));
                best_length = length;
            }
        }
    }
    best
}

impl Learner for Lemmatizer {
    fn add_labels(&mut self, examples: &[&Example]) -> Result<Vec<String>> {
        // The rare trees are not saved, so all are first counted apart.
        let mut all_trees = Trees::default();
        let mut found: IndexMap<usize, (Token<'_>, usize)> = IndexMap::new();
        for token in examples.iter().flat_map(|example| example.gold.tokens()) {
            if let Some(tree) = all_trees.add(token.text(), token.lemma()) {
                found.entry(tree).or_insert((token, 0)).1 += 1;
            }
        }
        let mut rare_count = 0;
        for &(token, count) in found.values() {
            let known = self.trees.find(token.text(), token.lemma());
            if count >= self.min_count {
                self.classes.extend(self.trees.add(token.text(), token.lemma()));
            } else if !known.is_some_and(|tree| self.classes.contains(&tree)) {
                rare_count += count;
            }
        }
        if self.classes.is_empty() {
            return Err(Error::invalid(format!(
                "no edit from a word to its lemma occurs {} times in the training examples",
                self.min_count
            )));
        }
        Ok(vec![format!(
            "{} edits from word to lemma. {rare_count} words need one that is rarer than min_tree_freq, and are not learnt.",
            self.classes.len()
        )])
    }

    fn class_count(&self) -> usize {
        self.classes.len()
    }

    fn gradient(&self, lesson: &Lesson<'_>) -> Result<(f64, Tensor)> {
        token_gradient(lesson, 0.0, |example| {
            let class_of = |token: Token<'_>| {
                let lemma = example.gold_value(token.i(), Token::lemma)?;
                self.classes.get_index_of(&self.trees.find(token.text(), lemma)?)
            };
            Ok(example.doc.tokens().map(|token| class_of(token).into()).collect())
        })
    }

    fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        let cfg = json!({"labels": self.classes});
        let trees = rmp_serde::to_vec_named(&self.trees).map_err(Error::invalid)?;
        Ok(vec![("cfg", json_file(&cfg)), ("trees", trees)])
    }

    fn strings(&self) -> Vec<String> {
        self.trees.strings.iter().cloned().collect()
    }
}
