//! The pretrained encoder that `task.encoder` puts below a task's `[model]`.
//!
//! The task's network is then a chain of two: the encoder with its pooling, and `[model]`, the *head*.
//! A frozen encoder's output never changes, so training keeps it with each item and runs the head alone.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Signature};
use sinnet::layers::chain;
use sinnet::{AnyModel, Data, Error, Ops, Order, Plan, Result, Sequences, Tensor, Value};
use sinnet_data::composed;
use sinnet_transformer::{Encoder, Files, Subwords, WordPieces};

use super::item::Item;
use crate::{TaskConfig, TaskState};

/// With the usual rate of 0.001 for the head, the encoder then learns at a usual 2e-5.
const DEFAULT_RATE_FACTOR: f64 = 0.02;

pub(super) struct Backbone {
    /// As the config gave it.
    name: String,
    encoder: Encoder,
    /// From subwords to a vector for each text, or for each word.
    vectors: AnyModel,
    is_for_words: bool,
    is_frozen: bool,
    rate_factor: f64,
    /// A frozen encoder's plan. It is made at its first use, when the weights are final.
    plan: OnceLock<Plan<Value, Value>>,
    /// The texts that were cut since [`take_cut_count`](Self::take_cut_count) was last called.
    cut_count: AtomicUsize,
}

/// The key `encoder` of `meta.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedBackbone {
    name: String,
    /// For each of the encoder's own files, its name in the model folder.
    files: BTreeMap<String, String>,
    /// It shows whether the tokenizer's files are whole.
    vocabulary_size: usize,
}

#[derive(Deserialize)]
struct SavedKeys {
    encoder: Option<SavedBackbone>,
}

/// What the encoder reads of an item.
pub(super) struct Encoded {
    input: Pieces,
    /// What a frozen encoder gave for it.
    vectors: OnceLock<Tensor>,
}

enum Pieces {
    OfText(Subwords),
    OfWords(WordPieces),
}

impl Encoded {
    fn new(input: Pieces) -> Option<Arc<Self>> {
        Some(Arc::new(Self { input, vectors: OnceLock::new() }))
    }

    fn of(item: &Item) -> Result<&Self> {
        item.encoded.as_deref().ok_or_else(|| Error::invalid("an example has no subwords"))
    }
}

impl Backbone {
    /// Adds its keys of `[task]` to `base`.
    pub(super) fn signature(base: Signature) -> Signature {
        base.optional("encoder", ())
            .optional("freeze_encoder", false)
            .optional("encoder_rate_factor", DEFAULT_RATE_FACTOR)
    }

    /// The encoder of a task, if it has one. A trained folder has its own, which needs no download.
    pub(super) fn for_task(config: &TaskConfig<'_>, is_for_words: bool) -> Result<Option<Self>> {
        let settings = config.settings();
        let named: Option<String> = settings.get("encoder")?;
        let is_frozen = settings.get_with("freeze_encoder", |is_frozen: bool| {
            if is_frozen && named.is_none() {
                return Err(Error::invalid("this needs task.encoder"));
            }
            Ok(is_frozen)
        })?;
        let rate_factor = settings.get_with("encoder_rate_factor", checked_factor)?;

        let Some((name, encoder)) = open_encoder(config.saved_state(), named, settings)? else {
            return Ok(None);
        };
        let vectors = if is_for_words {
            encoder.word_vectors()?.erase()
        } else {
            (encoder.model().clone() >> encoder.pooling()?).erase()
        };
        Ok(Some(Self {
            name,
            encoder,
            vectors,
            is_for_words,
            is_frozen,
            rate_factor,
            plan: OnceLock::new(),
            cut_count: AtomicUsize::new(0),
        }))
    }

    pub(super) fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    pub(super) fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    /// The task's whole network.
    pub(super) fn below(&self, head: &AnyModel) -> AnyModel {
        chain([self.vectors.clone(), head.clone()])
    }

    /// Gets the encoder ready to be trained.
    pub(super) fn prepare(&self) -> Result<()> {
        self.vectors.set_learn_rate_factor(self.rate_factor);
        // The weights of a folder that the run goes on from are copied in later.
        for layer in self.vectors.walk(Order::BreadthFirst) {
            let is_missing = |name: &String| layer.maybe_get_param(name).is_none();
            if layer.param_names().iter().any(is_missing) {
                layer.allocate_params()?;
            }
        }
        Ok(())
    }

    /// The item for a text, without a label.
    pub(super) fn text_item(&self, text: &str) -> Result<Item> {
        let subwords = self.encoder.subwords(&composed(text))?;
        if subwords.is_cut {
            self.cut_count.fetch_add(1, Ordering::Relaxed);
        }
        Ok(Item {
            ids: subwords.ids.iter().map(|&id| id.into()).collect(),
            size: subwords.ids.len(),
            labels: vec![None],
            encoded: Encoded::new(Pieces::OfText(subwords)),
            ..Item::default()
        })
    }

    /// The item for a sentence, without tags. Not every format says where its spaces were, so each
    /// word is read as if one came before it.
    pub(super) fn sentence_item(&self, words: Vec<String>) -> Result<Item> {
        let spellings: Vec<_> = words.iter().map(|word| composed(word)).collect();
        let pieces = self.encoder.split_words(spellings.iter().map(|word| (&**word, true)))?;
        let encoded = Encoded::new(Pieces::OfWords(pieces));
        Ok(Item { size: words.len(), texts: words, encoded, ..Item::default() })
    }

    /// How many texts were longer than the encoder's limit, since this was last asked.
    pub(super) fn take_cut_count(&self) -> usize {
        self.cut_count.swap(0, Ordering::Relaxed)
    }

    /// The encoder's input for a batch, in main memory.
    pub(super) fn encode(&self, items: &[&Item]) -> Result<Value> {
        let mut texts = Vec::new();
        let mut sentences = Vec::new();
        for item in items {
            match &Encoded::of(item)?.input {
                Pieces::OfText(subwords) => texts.push(subwords),
                Pieces::OfWords(pieces) => sentences.push(pieces),
            }
        }
        if self.is_for_words {
            return self.encoder.word_input(&sentences);
        }
        Ok(self.encoder.input(&texts)?.into_value())
    }

    /// The head's input for a batch, on the encoder's device, from the present weights.
    pub(super) fn predict(&self, items: &[&Item]) -> Result<Value> {
        self.vectors.predict(&self.encode(items)?.to_ops(&self.vectors.ops())?)
    }

    /// The same from a frozen encoder, in main memory. Each item is encoded only once.
    pub(super) fn frozen_vectors(&self, items: &[&Item]) -> Result<Value> {
        let mut new_items = Vec::new();
        for &item in items {
            if Encoded::of(item)?.vectors.get().is_none() {
                new_items.push(item);
            }
        }
        if !new_items.is_empty() {
            self.keep_vectors(&new_items)?;
        }

        let mut parts = Vec::with_capacity(items.len());
        for item in items {
            parts.extend(Encoded::of(item)?.vectors.get());
        }
        self.shape_rows(Ops::cpu().concat_rows(&parts)?, items)
    }

    fn keep_vectors(&self, items: &[&Item]) -> Result<()> {
        let plan = match self.plan.get() {
            Some(plan) => plan,
            None => {
                let plan = self.vectors.compile_with(Encoder::passes())?;
                self.plan.get_or_init(|| plan)
            }
        };
        let output = plan.predict(&self.encode(items)?.to_ops(&self.vectors.ops())?)?;
        let rows = output.rows()?.to_host()?;
        let mut start = 0;
        for item in items {
            let end = start + item.output_rows();
            let own_rows = Ops::cpu().slice_rows(&rows, start..end)?;
            Encoded::of(item)?.vectors.get_or_init(|| own_rows);
            start = end;
        }
        Ok(())
    }

    /// Gives a row for each of the items' answers the form that the head takes and gives.
    fn shape_rows(&self, rows: Tensor, items: &[&Item]) -> Result<Value> {
        if !self.is_for_words {
            return Ok(rows.into());
        }
        let lengths: Vec<usize> = items.iter().map(|item| item.size).collect();
        Ok(Sequences::new(rows, &lengths)?.into_value())
    }

    /// Its key of `meta.json`.
    pub(super) fn saved(&self) -> SavedBackbone {
        let files = self.encoder.files().keys().map(|path| (path.clone(), stored_name(path)));
        let vocabulary_size = self.encoder.tokenizer().vocabulary_size();
        SavedBackbone { name: self.name.clone(), files: files.collect(), vocabulary_size }
    }

    /// Adds the encoder's settings and its tokenizer. Its weights are part of the task's network.
    pub(super) fn save_files(&self, mut state: TaskState) -> TaskState {
        for (path, content) in self.encoder.files() {
            state = state.with_file(&stored_name(path), content.clone());
        }
        state
    }
}

/// The encoder of a `saved` folder, or else the one that is `named`, with its name.
fn open_encoder(
    saved: Option<&TaskState>,
    named: Option<String>,
    settings: &Arguments<'_>,
) -> Result<Option<(String, Encoder)>> {
    let Some(state) = saved else {
        let Some(name) = named else { return Ok(None) };
        let encoder = settings.get_with("encoder", |_: String| Encoder::load(&name))?;
        return Ok(Some((name, encoder)));
    };
    let saved = state.get::<SavedKeys>()?.encoder;
    if let Some(named) = named {
        settings.get_with("encoder", |_: String| match &saved {
            Some(saved) if saved.name == named => Ok(()),
            Some(saved) => {
                let expected = format!("the trained folder's encoder {:?}", saved.name);
                Err(Error::mismatch(expected, format!("{named:?}")))
            }
            None => {
                Err(Error::invalid("the trained folder has no encoder: train with its config.cfg"))
            }
        })?;
    }
    let Some(saved) = saved else { return Ok(None) };
    let mut files = Files::new();
    for (path, stored_name) in saved.files {
        files.insert(path, state.file(&stored_name)?.to_vec());
    }
    let encoder = Encoder::from_files(files).map_err(|error| error.at("the folder's encoder"))?;
    let vocabulary_size = encoder.tokenizer().vocabulary_size();
    if vocabulary_size != saved.vocabulary_size {
        let expected = format!("the {} subwords that it was trained with", saved.vocabulary_size);
        return Err(Error::mismatch(expected, vocabulary_size).at("the folder's encoder"));
    }
    Ok(Some((saved.name, encoder)))
}

/// A model folder is flat and its names are plain: `1_Pooling/config.json` becomes
/// `encoder.1_pooling.config.json`.
fn stored_name(path: &str) -> String {
    let mut name = String::from("encoder.");
    for character in path.to_ascii_lowercase().chars() {
        match character {
            'a'..='z' | '0'..='9' | '-' | '_' | '.' => name.push(character),
            '/' => name.push('.'),
            _ => name += &format!("-{:x}", u32::from(character)),
        }
    }
    name
}

fn checked_factor(factor: f64) -> Result<f64> {
    if !(factor > 0.0 && factor.is_finite()) {
        return Err(Error::mismatch("a factor above 0, or else task.freeze_encoder", factor));
    }
    Ok(factor)
}
