//! Named entities, which a document keeps as a tag on each token.

use serde::{Deserialize, Serialize};
use sinnet_base::{Error, Result};

use super::{Doc, Span, TokenRange};
use crate::Label;

/// A token's place in an entity. The numbers are spaCy's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Iob {
    /// No component has looked for entities.
    #[default]
    Unset = 0,
    /// It continues an entity.
    Inside = 1,
    /// It is in none.
    Outside = 2,
    /// It starts one.
    Begin = 3,
}

impl Iob {
    /// All four, in the order of their numbers.
    pub const ALL: [Self; 4] = [Self::Unset, Self::Inside, Self::Outside, Self::Begin];

    /// `B`, `I`, `O` or nothing.
    pub fn letter(self) -> &'static str {
        ["", "I", "O", "B"][self as usize]
    }

    pub(crate) fn from_letter(letter: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|iob| iob.letter() == letter)
    }
}

impl Doc {
    /// The named entities, in order.
    pub fn ents(&self) -> Vec<Span<'_>> {
        self.as_span().ents()
    }

    /// Marks the tokens of an entity. What is left of any entity that it overlaps stays one.
    pub fn set_entity(&mut self, entity: &TokenRange) -> Result<()> {
        self.check_range(&entity.tokens)?;
        if entity.tokens.is_empty() || !entity.label.is_set() {
            return Err(Error::invalid("an entity needs a label and one or more tokens"));
        }
        for index in entity.tokens.clone() {
            let annotation = self.annotation_mut(index);
            annotation.ent_iob =
                if index == entity.tokens.start { Iob::Begin } else { Iob::Inside };
            annotation.ent_type = entity.label;
            // As in spaCy, an entity without an id leaves the token's id as it is.
            if entity.id.is_set() {
                annotation.ent_id = entity.id;
            }
        }
        if let Some(next) = self.tokens.get_mut(entity.tokens.end)
            && next.annotation.ent_iob == Iob::Inside
        {
            next.annotation.ent_iob = Iob::Begin;
        }
        Ok(())
    }

    /// Makes these the only entities, and marks all other tokens as outside. They must not overlap.
    pub fn set_ents(&mut self, entities: &[TokenRange]) -> Result<()> {
        for token in &mut self.tokens {
            token.annotation.ent_iob = Iob::Outside;
            token.annotation.ent_type = Label::NONE;
        }
        for entity in entities {
            self.check_range(&entity.tokens)?;
            let span = self.span_of(entity);
            if span.tokens().any(|token| token.ent_iob() != Iob::Outside) {
                return Err(Error::invalid(format!(
                    "the entity {:?} overlaps another",
                    span.text()
                )));
            }
            self.set_entity(entity)?;
        }
        Ok(())
    }
}

impl<'a> Span<'a> {
    /// The named entities that lie wholly in this span.
    pub fn ents(self) -> Vec<Span<'a>> {
        let mut entities = Vec::new();
        for first in self.tokens() {
            if first.ent_iob() != Iob::Begin || !first.ent_type().is_set() {
                continue;
            }
            let later = self.doc.tokens[first.i() + 1..].iter();
            let inside = later.take_while(|token| token.annotation.ent_iob == Iob::Inside);
            let tokens = first.i()..first.i() + 1 + inside.count();
            if tokens.end <= self.end() {
                let id = first.annotation().ent_id;
                entities.push(self.doc.span_of(&TokenRange {
                    tokens,
                    label: first.ent_type(),
                    id,
                }));
            }
        }
        entities
    }
}
