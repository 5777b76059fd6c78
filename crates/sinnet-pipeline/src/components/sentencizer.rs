//! Sentences by punctuation alone.

use std::sync::Arc;

use foldhash::HashSet;
use serde::Deserialize;
use sinnet::Result;
use sinnet_text::Doc;

use super::{Component, Setup};

#[derive(Deserialize)]
struct Sentencizer {
    /// The tokens that end a sentence.
    punct_chars: HashSet<String>,
    #[serde(default)]
    overwrite: bool,
}

pub(super) fn load(setup: &Setup<'_>) -> Result<Arc<dyn Component>> {
    // It has a file where the others have a folder.
    let file = setup.pipeline_file(&format!("{}.json", setup.name));
    Ok(Arc::new(file.json::<Sentencizer>()?))
}

impl Component for Sentencizer {
    fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        for doc in docs {
            let mut has_ended = false;
            for index in 0..doc.len() {
                let token = doc.token(index);
                let is_end_mark = self.punct_chars.contains(token.text());
                // A closing quote or bracket still belongs to the sentence that has ended.
                let is_start = has_ended && !is_end_mark && !token.is_punct();
                has_ended = is_end_mark || (has_ended && !is_start);

                let sent_start = &mut doc.annotation_mut(index).sent_start;
                if self.overwrite || sent_start.is_none() {
                    *sent_start = Some(is_start || index == 0);
                }
            }
        }
        Ok(())
    }
}
