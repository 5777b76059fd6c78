//! Scores for the labels of a whole text, whether they exclude each other or not.

use std::sync::Arc;

use serde::Deserialize;
use sinnet::Result;
use sinnet_text::{Doc, Label, Span};

use super::{Component, Setup};
use crate::network::{Network, Unit};

struct TextCategorizer {
    network: Network,
    labels: Vec<Label>,
}

pub(super) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    #[derive(Deserialize)]
    struct Settings {
        labels: Vec<Label>,
    }
    let Settings { labels } = setup.settings()?;
    let network = setup.network(setup.model()?, Unit::Text, labels.len())?;
    Ok(Arc::new(TextCategorizer { network, labels }))
}

impl Component for TextCategorizer {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        let texts: Vec<Span<'_>> =
            docs.iter().filter(|doc| !doc.is_empty()).map(Doc::as_span).collect();
        let scores: Vec<f32> =
            if texts.is_empty() { Vec::new() } else { self.network.predict(&texts)?.to_vec()? };

        // spaCy gives an empty text zeros when it is alone, and so Sinnet does in any batch.
        let zeros = vec![0.0; self.labels.len()];
        let mut rows = scores.chunks(self.labels.len());
        for doc in docs {
            let row = if doc.is_empty() { None } else { rows.next() };
            doc.set_cats(self.labels.iter().copied().zip(row.unwrap_or(&zeros).iter().copied()));
        }
        Ok(())
    }

    fn labels(&self) -> Vec<Label> {
        self.labels.clone()
    }

    fn network(&self) -> Option<&Network> {
        Some(&self.network)
    }
}
