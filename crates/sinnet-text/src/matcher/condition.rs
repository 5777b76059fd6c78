//! What a pattern can ask of one attribute of a token.

use std::cmp::Ordering;

use foldhash::HashSet;
use serde_json::Value as Json;
use sinnet_base::{Error, Result};

use crate::regex::Regex;
use crate::{Attribute, Iob, Token, morphology, string_id};

pub(super) struct Condition {
    attribute: Attribute,
    test: Test,
    is_negated: bool,
}

enum Test {
    Equals(u64),
    In(HashSet<u64>),
    /// The token's values are its morphological features, or else the attribute's one value.
    IsSubset(HashSet<u64>),
    IsSuperset(HashSet<u64>),
    Intersects(HashSet<u64>),
    /// The value is less than, equal to or greater than the number.
    Compares(Ordering, f64),
    /// One of the expressions is found in the text.
    Regex(Vec<Regex>),
    /// The text is within so many edits of one of the words.
    Fuzzy(Vec<(String, usize)>),
}

impl Condition {
    /// The conditions for a plain value, or for an object of predicates such as `{"IN": [...]}`.
    pub(super) fn parse(attribute: Attribute, value: &Json) -> Result<Vec<Self>> {
        let Some(predicates) = value.as_object() else {
            let test = Test::Equals(value_id(attribute, value)?);
            return Ok(vec![Self { attribute, test, is_negated: false }]);
        };
        if matches!(attribute, Attribute::EntIob | Attribute::SentStart) {
            return Err(Error::mismatch("a plain value", value));
        }
        let mut conditions = Vec::new();
        for (name, argument) in predicates {
            let name = name.to_ascii_uppercase();
            if name == "REGEX" || name.starts_with("FUZZY") {
                conditions.extend(Self::parse_text_predicate(attribute, &name, argument)?);
            } else {
                conditions.push(Self::parse_predicate(attribute, &name, argument)?);
            }
        }
        Ok(conditions)
    }

    fn parse_predicate(attribute: Attribute, name: &str, argument: &Json) -> Result<Self> {
        let set = || set_of_ids(attribute, argument);
        let number = || argument.as_f64().ok_or_else(|| Error::mismatch("a number", argument));
        let test = match name {
            "IN" | "NOT_IN" => Test::In(set()?),
            "IS_SUBSET" => Test::IsSubset(set()?),
            "IS_SUPERSET" => Test::IsSuperset(set()?),
            "INTERSECTS" => Test::Intersects(set()?),
            "==" | "!=" => Test::Compares(Ordering::Equal, number()?),
            "<" | ">=" => Test::Compares(Ordering::Less, number()?),
            ">" | "<=" => Test::Compares(Ordering::Greater, number()?),
            _ => return Err(unknown_predicate(name)),
        };
        let is_negated = matches!(name, "NOT_IN" | "!=" | ">=" | "<=");
        Ok(Self { attribute, test, is_negated })
    }

    /// `REGEX` or `FUZZY`, with one string or with lists of them under `IN` and `NOT_IN`.
    fn parse_text_predicate(
        attribute: Attribute,
        name: &str,
        argument: &Json,
    ) -> Result<Vec<Self>> {
        if !attribute.is_text() {
            return Err(Error::invalid(format!("{name} needs an attribute that is a string")));
        }
        let Some(lists) = argument.as_object() else {
            let test = text_test(name, std::slice::from_ref(argument))?;
            return Ok(vec![Self { attribute, test, is_negated: false }]);
        };
        let mut conditions = Vec::new();
        for (relation, list) in lists {
            let is_negated = match relation.to_ascii_uppercase().as_str() {
                "IN" => false,
                "NOT_IN" => true,
                _ => return Err(Error::unknown("predicate", relation, ["IN", "NOT_IN"])),
            };
            conditions.push(Self {
                attribute,
                test: text_test(name, items_of(list)?)?,
                is_negated,
            });
        }
        Ok(conditions)
    }

    pub(super) fn attribute(&self) -> Attribute {
        self.attribute
    }

    /// Whether it is a plain value, and no predicate.
    pub(super) fn is_plain(&self) -> bool {
        matches!(self.test, Test::Equals(_))
    }

    /// The ids of all values that meet it, if it lists them.
    pub(super) fn only_values(&self) -> Option<Vec<u64>> {
        // A pattern and a token number this attribute's values differently.
        if self.is_negated || self.attribute == Attribute::SentStart {
            return None;
        }
        match &self.test {
            Test::Equals(id) => Some(vec![*id]),
            Test::In(ids) => Some(ids.iter().copied().collect()),
            _ => None,
        }
    }

    pub(super) fn holds_for(&self, token: Token<'_>) -> bool {
        let id = || match self.attribute {
            Attribute::SentStart => u64::from(token.is_sent_start() == Some(true)),
            attribute => token.unchecked_id(attribute),
        };
        let ids = || -> HashSet<u64> {
            if self.attribute != Attribute::Morph {
                return HashSet::from_iter([id()]);
            }
            morphology::single_features(token.morph()).map(|feature| string_id(&feature)).collect()
        };
        let text = || token.string(self.attribute).unwrap_or_default();
        let passes = match &self.test {
            Test::Equals(expected) => id() == *expected,
            Test::In(set) => set.contains(&id()),
            Test::IsSubset(set) => ids().is_subset(set),
            Test::IsSuperset(set) => ids().is_superset(set),
            Test::Intersects(set) => !ids().is_disjoint(set),
            Test::Compares(order, number) => (id() as f64).partial_cmp(number) == Some(*order),
            Test::Regex(expressions) => {
                let text = text();
                expressions.iter().any(|expression| expression.search(&text).found.is_some())
            }
            Test::Fuzzy(words) => {
                let text = text();
                words.iter().any(|(word, max_edits)| is_within_edits(&text, word, *max_edits))
            }
        };
        passes != self.is_negated
    }
}

fn unknown_predicate(name: &str) -> Error {
    let known = "IN NOT_IN IS_SUBSET IS_SUPERSET INTERSECTS == != < <= > >= REGEX FUZZY";
    Error::unknown("predicate", name, known.split(' '))
}

/// The number that a token with this value has for `attribute`.
fn value_id(attribute: Attribute, value: &Json) -> Result<u64> {
    let id = match value {
        Json::String(text) if attribute == Attribute::EntIob => {
            Iob::from_letter(text).map(|iob| iob as u64)
        }
        Json::String(text) => Some(string_id(text)),
        Json::Bool(flag) => Some(u64::from(*flag)),
        // spaCy keeps a negative number as its two's complement.
        _ => value.as_u64().or(value.as_i64().map(i64::cast_unsigned)),
    };
    id.ok_or_else(|| Error::mismatch(format!("a value for {}", attribute.name()), value))
}

fn items_of(list: &Json) -> Result<&[Json]> {
    list.as_array().map(Vec::as_slice).ok_or_else(|| Error::mismatch("a list", list))
}

fn set_of_ids(attribute: Attribute, list: &Json) -> Result<HashSet<u64>> {
    let id_of = |item: &Json| match item.as_str() {
        Some(features) if attribute == Attribute::Morph => {
            Ok(morphology::normalize(features)?.id())
        }
        _ => value_id(attribute, item),
    };
    items_of(list)?.iter().map(id_of).collect()
}

/// The test of the predicate `REGEX`, `FUZZY`, or `FUZZY1` to `FUZZY9`.
fn text_test(name: &str, items: &[Json]) -> Result<Test> {
    let mut strings = Vec::new();
    for item in items {
        strings.push(item.as_str().ok_or_else(|| Error::mismatch("a string", item))?);
    }
    let Some(digit) = name.strip_prefix("FUZZY") else {
        return Ok(Test::Regex(strings.into_iter().map(Regex::new).collect::<Result<_>>()?));
    };
    let fixed_edits = match digit.as_bytes() {
        [] => None,
        [digit @ b'1'..=b'9'] => Some(usize::from(digit - b'0')),
        _ => return Err(unknown_predicate(name)),
    };
    let with_edits = |word: &str| (word.to_owned(), fixed_edits.unwrap_or(default_edits(word)));
    Ok(Test::Fuzzy(strings.into_iter().map(with_edits).collect()))
}

/// Three edits for each ten characters, and at least two.
fn default_edits(word: &str) -> usize {
    let share = 0.3 * word.chars().count() as f64;
    (share.round_ties_even() as usize).max(2)
}

fn is_within_edits(text: &str, word: &str, max_edits: usize) -> bool {
    let length_difference = text.chars().count().abs_diff(word.chars().count());
    length_difference <= max_edits && strsim::levenshtein(text, word) <= max_edits
}
