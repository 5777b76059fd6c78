//! The trainable lemmatizer. A network picks, for each token, a tree of edits that turns its text
//! into its lemma.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sinnet::ops::argmax;
use sinnet::{Error, Result};
use sinnet_text::files::File;
use sinnet_text::{Attribute, Doc, Token, string_id, symbol_name};

use crate::components::{Component, Setup};
use crate::network::{Network, Unit};

/// The number that stands for no tree.
pub(crate) const NO_TREE: usize = u32::MAX as usize;
/// The deepest nesting of trees. Each level takes at least one letter of a word.
const MAX_DEPTH: usize = 200;

struct EditTreeLemmatizer {
    network: Network,
    trees: Trees,
    /// The tree of each of the network's classes.
    tree_of_class: Vec<usize>,
    /// How many of the best classes are tried, until one has a tree that fits the word.
    top_k: usize,
    /// What becomes the lemma if none fits.
    backoff: Option<Attribute>,
    overwrites: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Tree {
    /// Keeps the middle of a word, and edits so many characters at each end by other trees.
    Keep { prefix_len: usize, suffix_len: usize, prefix_tree: usize, suffix_tree: usize },
    /// Replaces one string by another. Both are given by id.
    Replace { orig: u64, subst: u64 },
}

#[derive(Deserialize)]
struct Trees {
    trees: Vec<Tree>,
    /// The text of each replacement, by its id.
    #[serde(skip)]
    replacements: HashMap<u64, String>,
}

pub(crate) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    #[derive(Deserialize)]
    struct Settings {
        labels: Vec<usize>,
        top_k: usize,
        backoff: Option<String>,
        #[serde(default)]
        overwrite: bool,
    }
    let settings: Settings = setup.settings()?;
    let backoff = settings.backoff.as_deref().map(Attribute::from_name).transpose()?;
    if backoff.is_some_and(|attribute| !attribute.is_text()) {
        return Err(Error::invalid("its backoff is not an attribute that is a string"));
    }
    let trees = Trees::read(&setup.file("trees"), &setup.pipeline_file("vocab/strings.json"))?;
    if settings.labels.iter().any(|&tree| tree >= trees.trees.len()) {
        return Err(Error::invalid("one of its labels names no tree"));
    }
    Ok(Arc::new(EditTreeLemmatizer {
        network: setup.network(setup.model()?, Unit::Token, settings.labels.len())?,
        trees,
        tree_of_class: settings.labels,
        top_k: settings.top_k,
        backoff,
        overwrites: settings.overwrite,
    }))
}

impl Trees {
    fn read(file: &File<'_>, strings: &File<'_>) -> Result<Self> {
        let mut trees: Self = file.msgpack()?;
        trees.check_nesting().map_err(|error| file.locate(error))?;
        let wanted = trees.trees.iter().filter_map(|tree| match tree {
            Tree::Replace { subst, .. } => Some(*subst),
            Tree::Keep { .. } => None,
        });
        trees.replacements = find_strings(strings, wanted)?;
        Ok(trees)
    }

    /// A tree is saved after its subtrees, so none can contain itself.
    fn check_nesting(&self) -> Result<()> {
        let mut depths: Vec<usize> = Vec::new();
        for (position, tree) in self.trees.iter().enumerate() {
            let mut depth = 1;
            if let Tree::Keep { prefix_tree, suffix_tree, .. } = *tree {
                for subtree in
                    [prefix_tree, suffix_tree].into_iter().filter(|&tree| tree != NO_TREE)
                {
                    depth = depth.max(depths.get(subtree).map_or(usize::MAX, |depth| depth + 1));
                }
            }
            if depth > MAX_DEPTH {
                return Err(Error::invalid(format!(
                    "tree {position} is damaged or nests too deeply"
                )));
            }
            depths.push(depth);
        }
        Ok(())
    }

    /// Appends what a tree makes of `text`. It gives `None` if the tree does not fit.
    fn apply(&self, tree: usize, text: &str, lemma: &mut String) -> Option<()> {
        match self.trees[tree] {
            Tree::Replace { orig, subst } if orig == string_id(text) => {
                lemma.push_str(&self.replacements[&subst]);
            }
            Tree::Replace { .. } => return None,
            Tree::Keep { prefix_len, suffix_len, prefix_tree, suffix_tree } => {
                let (prefix, rest) = split_after(text, prefix_len)?;
                let (middle, suffix) =
                    split_after(rest, rest.chars().count().checked_sub(suffix_len)?)?;
                if prefix_tree != NO_TREE {
                    self.apply(prefix_tree, prefix, lemma)?;
                }
                lemma.push_str(middle);
                if suffix_tree != NO_TREE {
                    self.apply(suffix_tree, suffix, lemma)?;
                }
            }
        }
        Some(())
    }
}

/// The first `count` characters of `text` and the rest, if it has so many.
fn split_after(text: &str, count: usize) -> Option<(&str, &str)> {
    let mut borders = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    Some(text.split_at(borders.nth(count)?))
}

/// The strings with these ids, from a pipeline's `strings.json`.
fn find_strings(file: &File<'_>, ids: impl Iterator<Item = u64>) -> Result<HashMap<u64, String>> {
    /// A string that is copied only if it has escapes. The file may hold a million.
    #[derive(Deserialize)]
    struct Listed<'a>(#[serde(borrow)] Cow<'a, str>);

    let mut found: HashMap<u64, Option<String>> =
        ids.map(|id| (id, symbol_name(id).map(String::from))).collect();
    file.read(|bytes| {
        let all: Vec<Listed<'_>> = serde_json::from_slice(bytes).map_err(Error::invalid)?;
        for Listed(string) in all {
            if let Some(wanted) = found.get_mut(&string_id(&string)) {
                *wanted = Some(string.into());
            }
        }
        let missing = || Error::invalid("it lacks a string that the lemmatizer needs");
        found.into_iter().map(|(id, string)| Ok((id, string.ok_or_else(missing)?))).collect()
    })
}

impl Component for EditTreeLemmatizer {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        // The network may read lemmas, so all are predicted first.
        let mut lemmas: Vec<Option<String>> = Vec::new();
        self.network.for_each_part(docs, |part, rows| {
            let tokens = part.text.doc().span(part.tokens.clone()).tokens();
            let rows = rows.chunks(self.network.width());
            lemmas.extend(tokens.zip(rows).map(|(token, scores)| self.lemma(token, scores)));
            Ok(())
        })?;
        let mut lemmas = lemmas.into_iter();
        for doc in docs {
            for (index, lemma) in (0..doc.len()).zip(&mut lemmas) {
                if let Some(lemma) = lemma {
                    doc.set_lemma(index, &lemma)?;
                }
            }
        }
        Ok(())
    }

    fn network(&self) -> Option<&Network> {
        Some(&self.network)
    }
}

impl EditTreeLemmatizer {
    /// The lemma to give a token that has these scores, if any.
    fn lemma(&self, token: Token<'_>, scores: &[f32]) -> Option<String> {
        if !self.overwrites && !token.lemma().is_empty() {
            return None;
        }
        let mut scores = Cow::Borrowed(scores);
        for _ in 0..self.top_k.min(scores.len()) {
            let class = argmax(&scores);
            let mut lemma = String::new();
            if self.trees.apply(self.tree_of_class[class], token.text(), &mut lemma).is_some() {
                return Some(lemma);
            }
            scores.to_mut()[class] = f32::NEG_INFINITY;
        }
        Some(token.string(self.backoff?)?.into())
    }
}
