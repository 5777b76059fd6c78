//! The component that gives each token a vector in context, for its listeners to share.

use std::sync::Arc;

use sinnet::Result;
use sinnet_text::Doc;

use super::{Component, Setup};
use crate::network::{Network, Unit};

/// A longer document does not keep its vectors, which would take several times its own memory.
/// Each listener then computes them anew, a page at a time.
const MAX_KEPT_TOKENS: usize = 1 << 16;

struct Tok2Vec {
    network: Arc<Network>,
}

pub(super) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    let model = setup.model()?;
    let width = model.get_dim("nO")?;
    Ok(Arc::new(Tok2Vec { network: Arc::new(setup.network(model, Unit::Token, width)?) }))
}

impl Component for Tok2Vec {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        let is_deferred =
            |doc: &Doc| doc.len() > MAX_KEPT_TOKENS && self.network.reads_only_words();
        for group in docs.chunk_by_mut(|left, right| !is_deferred(left) && !is_deferred(right)) {
            if is_deferred(&group[0]) {
                group[0].defer_tensor(self.network.width(), self.network.clone());
            } else {
                self.store_vectors(group)?;
            }
        }
        Ok(())
    }

    fn network(&self) -> Option<&Network> {
        Some(&self.network)
    }
}

impl Tok2Vec {
    fn store_vectors(&self, docs: &mut [Doc]) -> Result<()> {
        let width = self.network.width();
        let mut tensors: Vec<Vec<f32>> =
            docs.iter().map(|doc| Vec::with_capacity(doc.len() * width)).collect();
        self.network.for_each_part(docs, |part, rows| {
            tensors[part.doc].extend_from_slice(rows);
            Ok(())
        })?;
        for (doc, tensor) in docs.iter_mut().zip(tensors) {
            doc.set_tensor(width, tensor)?;
        }
        Ok(())
    }
}
