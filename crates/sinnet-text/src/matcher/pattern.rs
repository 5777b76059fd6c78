//! A token pattern: a sequence of steps, each with the conditions that a token must meet.

use std::sync::Arc;

use serde_json::Value as Json;
use sinnet_base::{Error, Result};

use super::condition::Condition;
use crate::{Attribute, Token, Vocab};

/// The most steps of a pattern, with its repeats written out.
const MAX_STEPS: usize = 10_000;

pub(super) struct Pattern {
    pub(super) steps: Vec<Step>,
}

pub(super) struct Step {
    conditions: Arc<[Condition]>,
    pub(super) quantifier: Quantifier,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quantifier {
    One,
    /// One token that does not meet the conditions.
    Not,
    Optional,
    /// Any number of tokens, or none.
    Any,
}

impl Quantifier {
    pub(super) fn may_skip(self) -> bool {
        matches!(self, Self::Optional | Self::Any)
    }
}

impl Step {
    pub(super) fn accepts(&self, token: Token<'_>) -> bool {
        let meets_all = self.conditions.iter().all(|condition| condition.holds_for(token));
        meets_all != (self.quantifier == Quantifier::Not)
    }
}

impl Pattern {
    pub(super) fn parse(pattern: &Json, vocab: &Vocab) -> Result<Self> {
        let Some(tokens @ [_, ..]) = pattern.as_array().map(Vec::as_slice) else {
            return Err(Error::mismatch("a pattern with one or more tokens", pattern));
        };
        let mut steps = Vec::new();
        for token in tokens {
            let Some(entries) = token.as_object() else {
                return Err(Error::mismatch("an object for each token of a pattern", token));
            };
            let mut quantifiers = vec![Quantifier::One];
            let mut conditions = Vec::new();
            for (key, value) in entries {
                if key.eq_ignore_ascii_case("OP") {
                    quantifiers = parse_operator(value)?;
                    continue;
                }
                let attribute = Attribute::from_name(key)?;
                vocab.check_attribute(attribute)?;
                conditions
                    .extend(Condition::parse(attribute, value).map_err(|error| error.at(key))?);
            }
            let conditions: Arc<[Condition]> = conditions.into();
            for quantifier in quantifiers {
                steps.push(Step { conditions: conditions.clone(), quantifier });
            }
            if steps.len() > MAX_STEPS {
                return Err(too_long());
            }
        }
        Ok(Self { steps })
    }

    /// The attributes that it compares with a plain value.
    pub(super) fn compared_attributes(&self) -> impl Iterator<Item = Attribute> {
        let conditions = self.steps.iter().flat_map(|step| step.conditions.iter());
        conditions.filter(|condition| condition.is_plain()).map(Condition::attribute)
    }

    /// An attribute, and the values of which the first token of any match has one.
    pub(super) fn first_values(&self) -> Option<(Attribute, Vec<u64>)> {
        let first = self.steps.first().filter(|step| step.quantifier == Quantifier::One)?;
        let listed = first
            .conditions
            .iter()
            .filter_map(|condition| Some((condition.attribute(), condition.only_values()?)));
        // A word rules out more tokens than a tag does, and a tag more than a flag.
        listed.max_by_key(|(attribute, _)| (attribute.is_text(), !attribute.is_annotation()))
    }
}

fn too_long() -> Error {
    Error::invalid(format!("the pattern passes the limit of {MAX_STEPS} tokens"))
}

/// The steps that a token with this `OP` stands for.
fn parse_operator(operator: &Json) -> Result<Vec<Quantifier>> {
    let invalid = || Error::mismatch("an OP of !, ?, *, + or {n,m}", operator);
    let (min, max) = match operator.as_str().ok_or_else(invalid)? {
        "!" => return Ok(vec![Quantifier::Not]),
        "1" => (1, Some(1)),
        "?" => (0, Some(1)),
        "*" => (0, None),
        "+" => (1, None),
        other => parse_counts(other).ok_or_else(invalid)?,
    };
    if max.unwrap_or(min) > MAX_STEPS {
        return Err(too_long());
    }
    let mut quantifiers = vec![Quantifier::One; min];
    match max {
        Some(max) => quantifiers.resize(max, Quantifier::Optional),
        None => quantifiers.push(Quantifier::Any),
    }
    Ok(quantifiers)
}

/// The fewest and the most tokens of `{n}`, `{n,m}`, `{n,}` or `{,m}`.
fn parse_counts(operator: &str) -> Option<(usize, Option<usize>)> {
    let counts = operator.strip_prefix('{')?.strip_suffix('}')?;
    let (min, max) = match counts.split_once(',').unwrap_or((counts, counts)) {
        (min, "") => (min.parse().ok()?, None),
        ("", max) => (0, Some(max.parse().ok()?)),
        (min, max) => (min.parse().ok()?, Some(max.parse().ok()?)),
    };
    if max.is_some_and(|max| max < min) { None } else { Some((min, max)) }
}
