//! Base noun phrases, which are read off the dependency tree by rules for each language.

use sinnet_base::{Error, Result};

use super::{Doc, Span, Token, TokenRange};
use crate::{Attribute, Label};

/// The relations that the head of a phrase can have.
const ENGLISH_RELATIONS: [&str; 10] =
    ["ROOT", "appos", "attr", "dative", "dobj", "nsubj", "nsubjpass", "oprd", "pcomp", "pobj"];
const GERMAN_RELATIONS: [&str; 12] =
    ["ROOT", "ag", "app", "cj", "da", "mo", "nk", "oa", "og", "pd", "root", "sb"];

impl Doc {
    /// The noun phrases that hold no other, with the label `NP`. It fails without a parse, and for
    /// languages other than English and German.
    pub fn noun_chunks(&self) -> Result<Vec<Span<'_>>> {
        let end_of_phrase = match self.vocab.language().code() {
            "en" => end_of_english_phrase,
            "de" => end_of_german_phrase,
            other => {
                let message = format!("Sinnet has noun chunks for en and de, but not for {other}");
                return Err(Error::invalid(message));
            }
        };
        for (attribute, components) in [
            (Attribute::Dep, "a parser"),
            (Attribute::Pos, "a morphologizer, or a tagger and an attribute ruler"),
        ] {
            if !self.has_annotation(attribute) {
                return Err(Error::invalid(format!("noun chunks need {components}")));
            }
        }

        let label = Label::new("NP");
        let mut chunks = Vec::new();
        let mut previous_end = 0;
        for token in self.tokens() {
            let start = token.left_edge().i();
            let is_nominal = is_noun(token) || token.pos() == "PRON";
            if is_nominal
                && start >= previous_end
                && let Some(end) = end_of_phrase(token)
            {
                chunks.push(self.span_of(&TokenRange::new(start..end, label)));
                previous_end = end;
            }
        }
        Ok(chunks)
    }
}

fn is_noun(token: Token<'_>) -> bool {
    token.pos() == "NOUN" || token.pos() == "PROPN"
}

/// Where the phrase of this noun or pronoun ends, if it heads one.
fn end_of_english_phrase(token: Token<'_>) -> Option<usize> {
    // In "saw cats and dogs", the dogs have the role of the cats.
    let mut role = token;
    if token.dep() == "conj" {
        role = token.head();
        while role.dep() == "conj" && role.head().i() < role.i() {
            role = role.head();
        }
    }
    if ENGLISH_RELATIONS.contains(&role.dep().as_str()) { Some(token.i() + 1) } else { None }
}

fn end_of_german_phrase(token: Token<'_>) -> Option<usize> {
    if !GERMAN_RELATIONS.contains(&token.dep().as_str()) {
        return None;
    }
    // A close apposition belongs to the phrase, as in "ein Glas Milch".
    let apposition = token.rights().rfind(|&child| is_noun(child) && child.dep() == "nk");
    Some(apposition.unwrap_or(token).i() + 1)
}
