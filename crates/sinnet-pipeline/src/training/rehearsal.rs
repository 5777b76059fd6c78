//! Keeping a fine-tuned entity recognizer from forgetting the labels that the new examples lack.
//!
//! The old network's predictions stand in for those labels. But a few hundred sentences have few of
//! the words that it knows, and what it says of all others would drift. So each example is also
//! learnt in several *variants*, in which words outside its entities give way to words from the old
//! pipeline's vocabulary.

use foldhash::HashSet;
use indexmap::IndexMap;
use sinnet::{RandomStream, Result};
use sinnet_text::characters::lower;
use sinnet_text::files::Files;
use sinnet_text::{Doc, Iob, Label, Token, Tokenizer};

use super::Example;
use super::folder::STRINGS;
use super::learners::listed;
use super::lineup::Origin;
use super::old_entities::{LabelCount, OldEntities};

const VARIANTS_PER_EXAMPLE: usize = 4;
/// Each variant replaces a share of its words, up to this.
const MAX_REPLACED_SHARE: f64 = 0.7;
/// So many tokens on each side of an entity stay, so that the context still tells a new label.
const KEPT_CONTEXT: usize = 2;
/// The most words in a made-up name.
const MAX_NAME_WORDS: usize = 3;
/// The most words of the old vocabulary that are used. A longer string is no word.
const MAX_WORDS: usize = 100_000;
const MAX_WORD_BYTES: usize = 30;
/// How many of those words are in one of the texts in which the old network looks for entities.
const WORDS_PER_PROBE: usize = 50;

pub(super) struct Rehearsal {
    old: OldEntities,
    labels: Vec<Label>,
    notes: Vec<String>,
    /// The training examples' words outside entities, each as often as it occurs.
    own_words: Vec<String>,
    old_words: Vec<String>,
    /// For each label, some phrases that the old network has given it.
    names: Vec<Vec<String>>,
}

impl Rehearsal {
    /// The rehearsal for a component, if it has old labels that the examples are not annotated with.
    pub(super) fn if_needed(
        origin: &Origin,
        examples: &[&Example],
        random: &mut RandomStream,
    ) -> Result<Option<Self>> {
        let old = OldEntities::load(origin)?;
        let golds: Vec<&Doc> = examples.iter().map(|example| &example.gold).collect();
        let mut labels = old.census(&golds, &old.find_unmarked(&golds)?);
        labels.retain(|count| !count.is_annotated());
        if labels.is_empty() {
            return Ok(None);
        }

        let mut own_words = Vec::new();
        let mut entity_words = HashSet::default();
        for token in examples.iter().flat_map(|example| example.gold.tokens()) {
            if token.ent_type().is_set() {
                entity_words.insert(lower(token.text()));
            } else if !token.is_space() {
                own_words.push(token.text().to_owned());
            }
        }
        let mut old_words: Vec<String> =
            Files::Memory(&origin.source.files).file(STRINGS).json()?;
        // A variant says that its new words are none of the new entities, which for these is false.
        old_words.retain(|word| is_word(word) && !entity_words.contains(&lower(word)));
        random.shuffle(&mut old_words);
        old_words.truncate(MAX_WORDS);

        let notes = describe(&labels);
        let labels = labels.iter().map(|count| count.label).collect();
        let mut rehearsal = Self { old, labels, notes, own_words, old_words, names: Vec::new() };
        rehearsal.names = rehearsal.find_names(random)?;
        Ok(Some(rehearsal))
    }

    /// Few words of a vocabulary are, say, dates. Drawn by label, those come up often enough.
    fn find_names(&self, random: &mut RandomStream) -> Result<Vec<Vec<String>>> {
        let mut probes = Vec::new();
        for words in self.old_words.chunks(WORDS_PER_PROBE) {
            let mut probe = Vec::new();
            for word in words {
                probe.extend(pick(&self.own_words, random).map(String::as_str));
                probe.push(word);
            }
            probes.push(probe.join(" "));
        }
        let mut names: IndexMap<Label, Vec<String>> = IndexMap::new();
        for doc in self.old.pipeline.pipe(&probes) {
            for entity in doc?.ents() {
                names.entry(entity.label()).or_default().push(entity.text().into());
            }
        }
        Ok(names.into_values().collect())
    }

    /// The variants of a batch's examples.
    pub(super) fn variants(
        &self,
        batch: &[&Example],
        tokenizer: &Tokenizer,
        random: &mut RandomStream,
    ) -> Result<Vec<Example>> {
        let mut variants = Vec::new();
        for example in batch {
            for _ in 0..VARIANTS_PER_EXAMPLE {
                variants.push(self.variant(example, tokenizer, random)?);
            }
        }
        Ok(variants)
    }

    fn variant(
        &self,
        example: &Example,
        tokenizer: &Tokenizer,
        random: &mut RandomStream,
    ) -> Result<Example> {
        let replaced_share = random.uniform(0.0, MAX_REPLACED_SHARE);
        // Each word, whether a space follows it, and the token that it was, unless it is made up.
        let mut words: Vec<(&str, bool, Option<Token<'_>>)> = Vec::new();
        for token in example.gold.tokens() {
            let mut replacement = Vec::new();
            if random.uniform(0.0, 1.0) < replaced_share && can_replace(token) {
                replacement = self.draw_words(random);
            }
            if replacement.is_empty() {
                words.push((token.text(), !token.whitespace().is_empty(), Some(token)));
                continue;
            }
            if let Some((_, has_space, _)) = words.last_mut() {
                *has_space = true;
            }
            words.extend(replacement.into_iter().map(|word| (word, true, None)));
        }

        let texts = words.iter().map(|&(text, has_space, _)| (text, has_space));
        let mut gold = Doc::from_words(tokenizer.vocab().clone(), texts)?;
        gold.set_unknown_spaces(example.gold.has_unknown_spaces());
        for (index, (_, _, token)) in words.iter().enumerate() {
            let annotation = gold.annotation_mut(index);
            annotation.ent_iob = token.map_or(Iob::Outside, Token::ent_iob);
            annotation.ent_type = token.map_or(Label::NONE, Token::ent_type);
        }
        let mut variant = Example::new(gold, tokenizer, example.place.clone())?;
        variant.made_up = words.iter().map(|(_, _, token)| token.is_none()).collect();
        Ok(variant)
    }

    /// A common word, a word of the old vocabulary, or a name. There is none if that list is empty.
    fn draw_words(&self, random: &mut RandomStream) -> Vec<&str> {
        let (choices, count) = match random.below(5) {
            0 | 1 => (Some(&self.own_words), 1),
            2 => (Some(&self.old_words), 1),
            _ => (
                self.pick_label(random),
                1 + random.below(MAX_NAME_WORDS).min(random.below(MAX_NAME_WORDS)),
            ),
        };
        let phrases = (0..count).filter_map(|_| pick(choices?, random));
        phrases.flat_map(|phrase| phrase.split_whitespace()).collect()
    }

    /// The names of a label. One with many is drawn more often, but far less than in proportion.
    fn pick_label(&self, random: &mut RandomStream) -> Option<&Vec<String>> {
        let weight_of = |names: &Vec<String>| (names.len() as f64).cbrt();
        let mut left = random.uniform(0.0, self.names.iter().map(weight_of).sum());
        self.names.iter().find(|names| {
            left -= weight_of(names);
            left < 0.0
        })
    }

    /// Gives gold documents the old network's entities of the labels that they are not annotated
    /// with either, and returns those labels.
    pub(super) fn add_old_entities(&self, golds: &mut [Doc]) -> Result<Vec<Label>> {
        let docs: Vec<&Doc> = golds.iter().collect();
        let unmarked = self.old.find_unmarked(&docs)?;
        let mut counts = self.old.census(&docs, &unmarked);
        counts.retain(|count| !count.is_annotated() && self.labels.contains(&count.label));
        let labels: Vec<Label> = counts.iter().map(|count| count.label).collect();
        for (gold, entities) in golds.iter_mut().zip(unmarked) {
            for entity in entities.iter().filter(|entity| labels.contains(&entity.label)) {
                gold.set_entity(entity)?;
            }
        }
        Ok(labels)
    }

    /// The old labels that the training examples are not annotated with.
    pub(super) fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// What a user should be told of those labels.
    pub(super) fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn describe(unannotated: &[LabelCount]) -> Vec<String> {
    let labels = listed(unannotated.iter().map(|count| count.label.to_string()));
    let mut notes = vec![format!(
        "the old model's own predictions stand in for the labels that the examples lack: {labels}."
    )];
    for LabelCount { label, marked, unmarked } in
        unannotated.iter().filter(|count| count.marked > 0)
    {
        notes.push(format!("{label} is among those, since the examples mark {marked} and leave {unmarked} that the old model finds."));
    }
    notes
}

/// A vocabulary's strings also have the shapes of words, such as `Xxxxx` and `dd.d`.
fn is_word(string: &str) -> bool {
    let letters = || string.chars().filter(|character| character.is_alphanumeric());
    let is_shape =
        letters().count() > 0 && letters().all(|letter| matches!(letter, 'X' | 'x' | 'd'));
    (1..=MAX_WORD_BYTES).contains(&string.len())
        && !string.contains(char::is_whitespace)
        && !is_shape
}

fn can_replace(token: Token<'_>) -> bool {
    let doc = token.as_span().doc();
    let near = token.i().saturating_sub(KEPT_CONTEXT)..doc.len().min(token.i() + KEPT_CONTEXT + 1);
    !token.is_space() && !doc.span(near).tokens().any(|other| other.ent_type().is_set())
}

fn pick<'a, T>(items: &'a [T], random: &mut RandomStream) -> Option<&'a T> {
    items.get(random.below(items.len()))
}
