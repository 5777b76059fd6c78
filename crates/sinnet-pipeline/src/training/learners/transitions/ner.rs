//! How the entity recognizer learns.

use foldhash::{HashMap, HashSet};
use sinnet::{Error, Result, Tensor};
use sinnet_text::{Attribute, Label, Token};

use super::entity_oracle::EntityOracle;
use super::inventory::Inventory;
use super::walk::{Reading, gradient};
use crate::components::transitions::biluo::{Action, State};
use crate::components::transitions::moves::Frequencies;
use crate::training::Example;
use crate::training::learners::labels::{Counts, describe_absent};
use crate::training::learners::{Learner, Lesson, Start};

struct EntityRecognizer {
    inventory: Inventory<Action>,
    /// The group of the gold spans that are known not to be entities.
    incorrect_spans_key: Option<String>,
    fills_in: bool,
    /// The old labels that nobody has annotated. Wherever an example has no entity, one of these may be.
    filled: Vec<Label>,
    old_labels: Vec<Label>,
    /// The words that a later fine-tuning of this component can rehearse with.
    common_words: Vec<String>,
}

pub(in crate::training::learners) fn new(start: &Start<'_>) -> Result<Box<dyn Learner>> {
    Ok(Box::new(EntityRecognizer {
        inventory: Inventory::new(start)?,
        incorrect_spans_key: start.settings["incorrect_spans_key"].as_str().map(String::from),
        fills_in: start.fills_in,
        filled: Vec::new(),
        old_labels: Vec::new(),
        common_words: Vec::new(),
    }))
}

/// The moves for these labels, each as frequent as its label's tokens.
pub(super) fn frequencies(token_counts: &Counts) -> Frequencies {
    let mut frequencies = Frequencies::new();
    for action in [Action::Begin, Action::Inside, Action::Last, Action::Unit] {
        let counts = token_counts.iter().map(|(label, count)| (label.to_string(), count as i64));
        frequencies.insert(action as u8, counts.collect());
    }
    // spaCy uses a unit without a label for a token that may be in no entity.
    for action in [Action::Unit, Action::Outside] {
        frequencies.entry(action as u8).or_default().insert(String::new(), 1);
    }
    frequencies
}

/// The words that several texts have. The folder lists them, and a word of a single text, such as
/// an address or an account's number, is likelier to be private than to be needed.
fn common_words(examples: &[&Example]) -> Vec<String> {
    let mut text_counts: HashMap<&str, usize> = HashMap::default();
    let mut seen_texts = HashSet::default();
    for example in examples.iter().filter(|example| seen_texts.insert(example.doc.text())) {
        for word in example.doc.tokens().map(Token::text).collect::<HashSet<&str>>() {
            *text_counts.entry(word).or_default() += 1;
        }
    }
    text_counts.into_iter().filter(|&(_, count)| count > 1).map(|(word, _)| word.into()).collect()
}

impl EntityRecognizer {
    fn check_no_contradiction(&self, example: &Example) -> Result<()> {
        let Some(key) = &self.incorrect_spans_key else { return Ok(()) };
        let groups = example.gold.span_groups().iter().filter(|group| group.name == *key);
        let incorrect: HashSet<_> = groups
            .flat_map(|group| &group.spans)
            .map(|span| (span.tokens.clone(), span.label))
            .collect();
        for entity in example.gold.ents() {
            if incorrect.contains(&(entity.start()..entity.end(), entity.label())) {
                return Err(Error::invalid(format!(
                    "the entity {:?} is among the incorrect spans too",
                    entity.text()
                )));
            }
        }
        Ok(())
    }
}

impl Learner for EntityRecognizer {
    fn add_labels(&mut self, examples: &[&Example]) -> Result<Vec<String>> {
        let mut entity_counts = Counts::default();
        let mut token_counts = Counts::default();
        for entity in examples.iter().flat_map(|example| example.gold.ents()) {
            entity_counts.add(entity.label(), 1);
            token_counts.add(entity.label(), entity.len());
        }
        for example in examples {
            self.check_no_contradiction(example).map_err(|error| example.locate(error))?;
        }
        let old = self.inventory.labels();
        if old.is_empty() {
            entity_counts.expect_some("entities")?;
        }
        self.inventory.add(frequencies(&token_counts))?;

        let mut notes = entity_counts.notes(&old);
        if !self.fills_in {
            notes.extend(describe_absent(&entity_counts.absent(&old), false));
        }
        self.old_labels = old;
        self.common_words = common_words(examples);
        Ok(notes)
    }

    fn class_count(&self) -> usize {
        self.inventory.moves.len()
    }

    fn gradient(&self, lesson: &Lesson<'_>) -> Result<(f64, Tensor)> {
        let key = self.incorrect_spans_key.as_deref();
        let mut readings = Vec::new();
        for (example, doc) in lesson.examples.iter().zip(lesson.docs) {
            let oracle = EntityOracle::new(example, key, &self.filled)
                .allowing_on_made_up_tokens(example, &self.old_labels);
            let has_gold =
                example.gold.has_annotation(Attribute::EntIob) || oracle.has_incorrect_spans();
            let has_gaps = oracle.has_gaps();
            readings.push(Reading { start: State::new(doc), oracle, has_gold, has_gaps });
        }
        gradient(lesson, &self.inventory, readings)
    }

    fn files(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        self.inventory.files()
    }

    fn strings(&self) -> Vec<String> {
        [self.inventory.strings(), self.common_words.clone()].concat()
    }

    fn fill_in_entities(&mut self, labels: &[Label]) {
        self.filled = labels.to_vec();
    }
}
