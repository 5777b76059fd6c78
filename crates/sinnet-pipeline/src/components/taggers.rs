//! The components that give each token its best class: the tagger, the morphologizer and the senter.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use serde::Deserialize;
use sinnet::ops::argmax;
use sinnet::{Error, Result};
use sinnet_text::{Annotation, Doc, Label, morphology, symbol_name};

use super::{Component, Setup};
use crate::network::{Network, Unit};

struct Tagger {
    network: Network,
    classes: Classes,
    /// Whether it replaces what a token has already.
    overwrites: bool,
}

/// What each column of the network's output means.
enum Classes {
    Tags(Vec<Label>),
    /// `extends` says whether a token's earlier features are kept beside the new ones.
    Analyses {
        analyses: Vec<Analysis>,
        extends: bool,
    },
    /// The second column says that a sentence starts.
    SentenceStarts,
}

struct Analysis {
    /// The features together with the part of speech, as spaCy lists them.
    name: Label,
    morph: Label,
    pos: Label,
}

pub(super) fn load_tagger(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    #[derive(Deserialize)]
    struct Settings {
        labels: Vec<Label>,
        #[serde(default)]
        overwrite: bool,
    }
    let Settings { labels, overwrite } = setup.settings()?;
    load(setup, labels.len(), Classes::Tags(labels), overwrite)
}

pub(super) fn load_senter(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    load(setup, 2, Classes::SentenceStarts, setup.settings["overwrite"] == true)
}

pub(super) fn load_morphologizer(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    #[derive(Deserialize)]
    struct Settings {
        /// In the order of the network's columns.
        labels_morph: IndexMap<Label, String>,
        labels_pos: HashMap<Label, u64>,
        overwrite: Option<bool>,
        #[serde(default)]
        extend: bool,
    }
    let settings: Settings = setup.settings()?;
    let mut analyses = Vec::new();
    for (name, features) in settings.labels_morph {
        let pos_id = settings.labels_pos.get(&name).copied().unwrap_or(0);
        let pos = symbol_name(pos_id).ok_or_else(|| Error::mismatch("a part of speech", pos_id))?;
        analyses.push(Analysis {
            name,
            morph: morphology::normalize(&features)?,
            pos: Label::new(pos),
        });
    }
    let count = analyses.len();
    let classes = Classes::Analyses { analyses, extends: settings.extend };
    load(setup, count, classes, settings.overwrite.unwrap_or(true))
}

fn load(
    setup: &Setup<'_>,
    count: usize,
    classes: Classes,
    overwrites: bool,
) -> Result<Arc<dyn Component>> {
    let network = setup.network(setup.model()?, Unit::Token, count)?;
    Ok(Arc::new(Tagger { network, classes, overwrites }))
}

impl Component for Tagger {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        // The network may read the very labels that are set here, so all are predicted first.
        let mut guesses: Vec<u32> = Vec::new();
        self.network.for_each_part(docs, |_, rows| {
            guesses.extend(rows.chunks(self.network.width()).map(|scores| argmax(scores) as u32));
            Ok(())
        })?;
        let mut guesses = guesses.into_iter();
        for doc in docs {
            for (index, class) in (0..doc.len()).zip(&mut guesses) {
                self.apply(class as usize, doc.annotation_mut(index));
            }
        }
        Ok(())
    }

    fn labels(&self) -> Vec<Label> {
        match &self.classes {
            Classes::Tags(tags) => tags.clone(),
            Classes::Analyses { analyses, .. } => analyses.iter().map(|class| class.name).collect(),
            Classes::SentenceStarts => vec![Label::new("I"), Label::new("S")],
        }
    }

    fn network(&self) -> Option<&Network> {
        Some(&self.network)
    }
}

impl Tagger {
    fn apply(&self, class: usize, token: &mut Annotation) {
        let set = |current: &mut Label, new: Label| {
            if self.overwrites || !current.is_set() {
                *current = new;
            }
        };
        match &self.classes {
            Classes::Tags(tags) => set(&mut token.tag, tags[class]),
            Classes::Analyses { analyses, extends } => {
                let Analysis { morph, pos, .. } = analyses[class];
                set(&mut token.pos, pos);
                match (extends, self.overwrites) {
                    (false, _) => set(&mut token.morph, morph),
                    (true, true) => token.morph = morphology::merge(token.morph, morph),
                    (true, false) => token.morph = morphology::merge(morph, token.morph),
                }
            }
            Classes::SentenceStarts => {
                if self.overwrites || token.sent_start.is_none() {
                    token.sent_start = Some(class == 1);
                }
            }
        }
    }
}
