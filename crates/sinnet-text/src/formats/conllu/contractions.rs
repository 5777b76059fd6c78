//! Making one token of words that are written as one, such as `zum` for `zu dem`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sinnet_base::Result;

use super::reader::Word;
use crate::morphology::{fields, normalize};
use crate::{Doc, Iob, Label};

/// A multi-word token that its words do not spell.
pub(super) struct Contraction {
    pub(super) words: Range<usize>,
    pub(super) text: String,
}

/// `words` with each contraction as one. `doc` has a token for each of `words`.
pub(super) fn merge(words: &[Word], contractions: &[Contraction], doc: &Doc) -> Result<Vec<Word>> {
    let mut merged = Vec::new();
    let mut new_index = Vec::with_capacity(words.len());
    let mut contractions = contractions.iter().peekable();
    while new_index.len() < words.len() {
        let next = new_index.len();
        match contractions.next_if(|contraction| contraction.words.start == next) {
            Some(contraction) => {
                new_index.resize(contraction.words.end, merged.len());
                merged.push(as_one_word(words, contraction, doc)?);
            }
            None => {
                new_index.push(merged.len());
                merged.push(words[next].clone());
            }
        }
    }

    let mut previous_type = Label::NONE;
    for word in &mut merged {
        word.head = new_index[word.head];
        // The beginning of an entity may have been merged into another.
        if word.annotation.ent_iob == Iob::Inside && word.annotation.ent_type != previous_type {
            word.annotation.ent_iob = Iob::Begin;
        }
        previous_type = word.annotation.ent_type;
    }
    Ok(merged)
}

/// The word nearest to the root gives the part of speech and the arc. The rest is joined.
fn as_one_word(words: &[Word], contraction: &Contraction, doc: &Doc) -> Result<Word> {
    let parts = &words[contraction.words.clone()];
    let root = doc.span(contraction.words.clone()).root();
    let mut word = words[root.map_or(contraction.words.start, |root| root.i())].clone();
    word.text.clone_from(&contraction.text);
    word.has_space = parts.last().is_some_and(|last| last.has_space);
    word.lemma = join(parts.iter().map(|part| part.lemma.as_str()), " ");

    let tags = parts.iter().map(|part| part.annotation.tag.as_str());
    word.annotation.tag = Label::new(&join(tags, "_"));
    word.annotation.morph = all_features(parts)?;
    if let Some(named) = parts.iter().find(|part| part.annotation.ent_type.is_set()) {
        word.annotation.ent_type = named.annotation.ent_type;
        word.annotation.ent_iob = named.annotation.ent_iob;
    }
    Ok(word)
}

/// The values with `separator` between them, or nothing if any is unknown.
fn join<'a>(values: impl Iterator<Item = &'a str>, separator: &str) -> String {
    let values: Vec<&str> = values.collect();
    if values.contains(&"") { String::new() } else { values.join(separator) }
}

/// Each field with the values that any of the words has for it.
fn all_features(words: &[Word]) -> Result<Label> {
    let mut values_of_field: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (field, values) in words.iter().flat_map(|word| fields(word.annotation.morph.as_str())) {
        values_of_field.entry(field).or_default().extend(values.split(','));
    }
    let mut pairs = Vec::new();
    for (field, values) in values_of_field {
        pairs.push(format!("{field}={}", Vec::from_iter(values).join(",")));
    }
    normalize(&pairs.join("|"))
}
