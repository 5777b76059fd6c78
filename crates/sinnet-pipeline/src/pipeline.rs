//! Running texts through a loaded pipeline.

use std::collections::VecDeque;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value as Json;
use sinnet::ops::map_in_parallel;
use sinnet::{Error, ErrorKind, Result};
use sinnet_text::{Doc, Label, Tokenizer, Vocab};
use sinnet_transformer::Encoder;

use crate::batches::{Round, cut_into_batches};
use crate::components::Component;
use crate::network::Network;

/// A tokenizer and components, from [`load`](crate::load). Threads may share it, and a clone shares
/// its weights.
#[derive(Clone)]
pub struct Pipeline {
    pub(crate) folder: PathBuf,
    pub(crate) meta: Arc<Json>,
    pub(crate) tokenizer: Arc<Tokenizer>,
    pub(crate) components: Vec<ComponentInfo>,
}

/// One component of a [`Pipeline`].
#[derive(Clone)]
pub struct ComponentInfo {
    pub(crate) name: String,
    pub(crate) factory: String,
    pub(crate) settings: Arc<Json>,
    pub(crate) is_enabled: bool,
    /// The name of the `tok2vec` that it listens to, which is `*` for any.
    pub(crate) upstream: Option<String>,
    /// The component, or why it cannot be loaded. That is an error only once it is enabled.
    pub(crate) loaded: std::result::Result<Arc<dyn Component>, String>,
}

impl Pipeline {
    /// The annotated document of one text.
    pub fn process(&self, text: &str) -> Result<Doc> {
        let mut docs = [self.tokenizer.tokenize(text)?];
        self.annotate(&mut docs)?;
        let [doc] = docs;
        Ok(doc)
    }

    /// The documents of these texts, in order, computed on all threads.
    pub fn process_all<T: AsRef<str> + Sync>(&self, texts: &[T]) -> Result<Vec<Doc>> {
        let process_batch = |texts: &&[T]| -> Result<Vec<Doc>> {
            let docs = texts.iter().map(|text| self.tokenizer.tokenize(text.as_ref()));
            let mut docs = docs.collect::<Result<Vec<_>>>()?;
            self.annotate(&mut docs)?;
            Ok(docs)
        };
        let mut all_docs = Vec::with_capacity(texts.len());
        for docs in map_in_parallel(&cut_into_batches(texts), process_batch)? {
            all_docs.extend(docs?);
        }
        Ok(all_docs)
    }

    /// Like [`process_all`](Self::process_all), but a text that fails does not cost the documents
    /// before it. They come with its error, so their number is that text's position.
    pub fn process_until_error<T: AsRef<str> + Sync>(&self, texts: &[T]) -> (Vec<Doc>, Result<()>) {
        match self.process_all(texts) {
            Ok(docs) => (docs, Ok(())),
            // Ctrl-C, for one, is no text's fault.
            Err(error) if matches!(error.kind(), ErrorKind::Custom(_)) => (Vec::new(), Err(error)),
            // A batch fails as a whole, so only the texts one by one can show where.
            Err(_) => {
                let mut docs = Vec::new();
                for text in texts {
                    match self.process(text.as_ref()) {
                        Ok(doc) => docs.push(doc),
                        Err(error) => return (docs, Err(error)),
                    }
                }
                (docs, Ok(()))
            }
        }
    }

    /// The documents of a stream of any length, in order. It reads a [`Round`] ahead, and ends with
    /// the error of the first text that fails.
    pub fn pipe<T: AsRef<str> + Sync>(
        &self,
        texts: impl IntoIterator<Item = T>,
    ) -> impl Iterator<Item = Result<Doc>> {
        let mut texts = texts.into_iter().fuse();
        let mut ready = VecDeque::new();
        let mut has_failed = false;
        std::iter::from_fn(move || {
            if ready.is_empty() && !has_failed {
                let (docs, outcome) = match read_round(&mut texts) {
                    Ok(round) => self.process_until_error(&round),
                    Err(error) => (Vec::new(), Err(error)),
                };
                ready.extend(docs.into_iter().map(Ok));
                if let Err(error) = outcome {
                    has_failed = true;
                    ready.push_back(Err(error));
                }
            }
            ready.pop_front()
        })
    }

    /// Runs the enabled components on documents that have their tokens, as one batch.
    pub fn annotate(&self, docs: &mut [Doc]) -> Result<()> {
        if !docs.iter().all(|doc| Arc::ptr_eq(doc.vocab(), self.vocab())) {
            return Err(Error::invalid("a document has the vocabulary of another pipeline"));
        }
        for info in self.enabled() {
            info.component()?.annotate(docs).map_err(|error| info.locate(error))?;
        }
        Ok(())
    }

    pub(crate) fn enabled(&self) -> impl Iterator<Item = &ComponentInfo> {
        self.components.iter().filter(|info| info.is_enabled)
    }

    /// Its components in order, the disabled ones too.
    pub fn components(&self) -> &[ComponentInfo] {
        &self.components
    }

    /// The pretrained encoder that it stands on, with its trained weights, as for [`Encoder::save`].
    ///
    /// It fails unless there is exactly one. [`ComponentInfo::encoder`] gives each of several.
    pub fn encoder(&self) -> Result<&Encoder> {
        let encoders: Vec<&Encoder> =
            self.components.iter().filter_map(ComponentInfo::encoder).collect();
        match encoders[..] {
            [only] => Ok(only),
            _ => Err(Error::mismatch("a pipeline with one pretrained encoder", encoders.len())),
        }
    }

    /// Its tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// Its language, norms and word vectors.
    pub fn vocab(&self) -> &Arc<Vocab> {
        self.tokenizer.vocab()
    }

    /// The content of its `meta.json`, such as its `name`, `version` and `license`.
    pub fn meta(&self) -> &Json {
        &self.meta
    }

    /// The folder that it was loaded from, as an absolute path. It is empty if the files were in memory.
    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

fn read_round<T: AsRef<str>>(texts: &mut impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut round = Round::new()?;
    let mut taken = Vec::new();
    for text in texts {
        let is_last = round.ends_with(text.as_ref());
        taken.push(text);
        if is_last {
            break;
        }
    }
    Ok(taken)
}

impl ComponentInfo {
    /// Its name in the pipeline.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its kind, such as `tagger`.
    pub fn factory(&self) -> &str {
        &self.factory
    }

    /// Whether it runs.
    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// The `tok2vec` whose output it reads, if any: a name, or `*` for whichever comes before it.
    pub fn listens_to(&self) -> Option<&str> {
        self.upstream.as_deref()
    }

    /// Why it cannot be enabled, if it is disabled and Sinnet cannot load it.
    pub fn problem(&self) -> Option<&str> {
        self.loaded.as_ref().err().map(String::as_str)
    }

    /// The labels that it can give.
    pub fn labels(&self) -> Vec<Label> {
        self.loaded.as_ref().map_or(Vec::new(), |component| component.labels())
    }

    /// Its settings: its section of the config, under what its own file `cfg` says.
    pub fn settings(&self) -> &Json {
        &self.settings
    }

    /// The number of weights in its network.
    pub fn weight_count(&self) -> usize {
        self.network().map_or(0, Network::weight_count)
    }

    /// The pretrained encoder in its own network, if that has one.
    pub fn encoder(&self) -> Option<&Encoder> {
        self.network()?.encoder()
    }

    fn network(&self) -> Option<&Network> {
        self.loaded.as_ref().ok()?.network()
    }

    /// The steps of its network's compiled plan, if it has a network.
    pub fn describe_plan(&self) -> Result<Option<String>> {
        self.component()?.network().map(|network| network.describe()).transpose()
    }

    pub(crate) fn component(&self) -> Result<&dyn Component> {
        self.loaded.as_deref().map_err(|problem| self.locate(Error::invalid(problem)))
    }

    pub(crate) fn locate(&self, error: Error) -> Error {
        error.at(format!("component {:?}", self.name))
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipeline({:?})", Vec::from_iter(self.enabled().map(ComponentInfo::name)))
    }
}
