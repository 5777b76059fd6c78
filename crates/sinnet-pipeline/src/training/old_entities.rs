//! What a saved entity recognizer finds in new examples, and which of its labels those are annotated with.

use foldhash::HashMap;
use sinnet::Result;
use sinnet_text::{Alignment, Doc, Iob, Label, TokenRange};

use super::lineup::Origin;
use crate::{LoadOptions, Pipeline, load_with};

/// Someone who looked for a label leaves at most so many of the old model's finds for each that they mark.
const MAX_UNMARKED_PER_MARKED: usize = 2;

pub(super) struct OldEntities {
    /// Only the entity recognizer runs in it.
    pub(super) pipeline: Pipeline,
    labels: Vec<Label>,
}

/// How often some documents have one of the old labels.
pub(super) struct LabelCount {
    pub(super) label: Label,
    pub(super) marked: usize,
    /// How many more the old model finds, where they mark nothing.
    pub(super) unmarked: usize,
}

impl LabelCount {
    /// A few stray entities must not teach the model that all the others are none.
    pub(super) fn is_annotated(&self) -> bool {
        self.marked > 0 && self.unmarked <= MAX_UNMARKED_PER_MARKED * self.marked
    }
}

impl OldEntities {
    pub(super) fn load(origin: &Origin) -> Result<Self> {
        let mut options = LoadOptions::default();
        options.enable.push(origin.component.clone());
        options.enable.extend(origin.source.tok2vec_of(&origin.component)?.map(String::from));
        let pipeline = load_with(&origin.source.folder, &options)?;
        let labels = pipeline.enabled().flat_map(|info| info.labels()).collect();
        Ok(Self { pipeline, labels })
    }

    /// For each gold document, the entities that the old model finds where it has none.
    pub(super) fn find_unmarked(&self, golds: &[&Doc]) -> Result<Vec<Vec<TokenRange>>> {
        let mut found = Vec::with_capacity(golds.len());
        let predictions = self.pipeline.pipe(golds.iter().map(|gold| gold.text()));
        for (gold, predicted) in golds.iter().zip(predictions) {
            let mut unmarked = Vec::new();
            for entity in predicted?.ents() {
                let characters = entity.start_char()..entity.end_char();
                let Some(span) = gold.char_span(characters, Alignment::Strict) else { continue };
                if span.tokens().all(|token| token.ent_iob() == Iob::Outside) {
                    unmarked.push(TokenRange::new(span.start()..span.end(), entity.label()));
                }
            }
            found.push(unmarked);
        }
        Ok(found)
    }

    /// The counts of each old label. `unmarked` is what [`find_unmarked`](Self::find_unmarked) gave.
    pub(super) fn census(&self, golds: &[&Doc], unmarked: &[Vec<TokenRange>]) -> Vec<LabelCount> {
        let marked = tally(golds.iter().flat_map(|gold| gold.ents()).map(|entity| entity.label()));
        let unmarked = tally(unmarked.iter().flatten().map(|entity| entity.label));
        let count = |&label: &Label| LabelCount {
            label,
            marked: marked.get(&label).copied().unwrap_or(0),
            unmarked: unmarked.get(&label).copied().unwrap_or(0),
        };
        self.labels.iter().map(count).collect()
    }
}

fn tally(labels: impl Iterator<Item = Label>) -> HashMap<Label, usize> {
    let mut counts = HashMap::default();
    for label in labels {
        *counts.entry(label).or_default() += 1;
    }
    counts
}
