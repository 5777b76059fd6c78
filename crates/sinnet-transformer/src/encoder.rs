//! [`Encoder`]: the body of a pretrained network, with its tokenizer.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use sinnet::layers::{TransformerEmbed, TransformerEncoder};
use sinnet::{Error, Model, Passes, Presence, Ragged, Result, Tensor};

use crate::pooling::{Pooling, dense};
use crate::settings::{self, Config, Family, Modules};
use crate::warning::warn;
use crate::weights::{Checkpoint, Slot, block_prefix, body_prefix, body_slots, save_folder};
use crate::{Files, Source, SubwordTokenizer, Subwords};

const MAX_PADDING_ROWS: usize = 128;

/// BERT, DistilBERT, RoBERTa, XLM-RoBERTa or MPNet as ordinary layers, with its tokenizer.
///
/// This is for building on. To get vectors or predictions, use [`Pretrained`](crate::Pretrained).
///
/// ```
/// use sinnet_transformer::Encoder;
///
/// # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/encoders/embedder");
/// let encoder = Encoder::load(folder)?;
/// let model = encoder.model().clone() >> encoder.pooling()?;
/// let x = encoder.input(&[&encoder.subwords("Where is my card?")?])?;
/// let (vectors, _backprop) = model.begin_update(&x)?;
/// assert_eq!(vectors.shape(), [1, encoder.pooled_width()]);
/// # Ok::<(), sinnet::Error>(())
/// ```
pub struct Encoder {
    files: Files,
    pub(crate) config: Config,
    pub(crate) modules: Modules,
    tokenizer: SubwordTokenizer,
    max_length: usize,
    model: Model<Ragged, Ragged>,
    slots: Vec<Slot>,
    pooling: Pooling,
    /// The dense layer that some files have for the first subword. Only BERT's sequence classifier uses
    /// it. It is kept, since transformers warns about a saved body that has none.
    pub(crate) pooler: Model<Tensor, Tensor>,
}

impl Encoder {
    /// Loads a Hugging Face folder, or a model of the hub by its name. Any head is left out.
    pub fn load(name_or_folder: impl AsRef<Path>) -> Result<Self> {
        Self::from_source(&Source::open(name_or_folder)?)
    }

    /// Loads from a source that is open.
    pub fn from_source(source: &Source) -> Result<Self> {
        let load = || -> Result<Self> {
            let encoder = Self::from_files(settings::read_files(source)?)?;
            encoder.load_weights(source, &[], false)?;
            Ok(encoder)
        };
        load().map_err(|error| settings::locate(source, error))
    }

    /// The encoder that [`files`](Self::files) describe. Its layers have no weights yet.
    pub fn from_files(files: Files) -> Result<Self> {
        let (config, modules) = settings::parse(&files)?;
        let mut tokenizer = SubwordTokenizer::from_files(&files)?;
        if modules.lower_case {
            tokenizer.add_lower_casing()?;
        }
        let max_length = max_length(&config, &modules, &tokenizer)?;
        let Config { width, epsilon, dropout, .. } = config;
        let embed = TransformerEmbed {
            width,
            vocabulary_size: config.vocabulary_size,
            position_count: config.position_count,
            type_count: config.type_count,
            epsilon,
            dropout,
        }
        .build()?;
        let blocks = TransformerEncoder {
            width,
            depth: config.depth,
            heads: config.heads,
            hidden_width: config.hidden_width,
            activation: config.activation,
            epsilon,
            dropout,
            attention_dropout: config.attention_dropout,
            position_buckets: config.position_buckets,
        }
        .build()?;
        if config.family == Family::DistilBert {
            // Unlike the other families, it adds all of the attention's output to the residual.
            for block in blocks.children() {
                block.get_ref("attention_output_dropout")?.set_attr("is_enabled", false);
            }
        }
        let slots = body_slots(config.family, &embed, &blocks.children())?;
        // A model that is built on this one must be initialized, which would otherwise replace its weights.
        let model = (embed >> blocks).with_init(|_, _, _| Ok(()));
        let pooling = Pooling::new(&modules, width);
        let pooler = dense(width, width);
        Ok(Self { files, config, modules, tokenizer, max_length, model, slots, pooling, pooler })
    }

    /// Reads the weights of the body, of its pooling and of `head`.
    pub(crate) fn load_weights(
        &self,
        source: &Source,
        head: &[Slot],
        needs_pooler: bool,
    ) -> Result<()> {
        let checkpoint = Checkpoint::open(source, "")?;
        let mut prefix = body_prefix(self.config.family);
        if !checkpoint.has(&self.slots[0].prefixed(prefix)) {
            prefix = "";
        }
        let has_pooler = checkpoint.has(&self.pooler_slots()[0].prefixed(prefix));
        checkpoint.fill(&self.named_slots(prefix, needs_pooler || has_pooler, head))?;
        for (folder, slots) in &self.pooling.weights {
            Checkpoint::open(source, &format!("{folder}/"))?.fill(slots)?;
        }

        let Config { family, depth, .. } = self.config;
        if checkpoint.has_any_under(&format!("{prefix}{}", block_prefix(family, depth))) {
            warn(source, &format!("the weights have more blocks than the {depth} of config.json"));
        }
        self.check_vocabulary(source)
    }

    /// A vocabulary that has gained or lost lines gives its subwords other subwords' vectors.
    fn check_vocabulary(&self, source: &Source) -> Result<()> {
        let known = self.tokenizer.base_size();
        let rows = self.config.vocabulary_size;
        let sizes = format!("the tokenizer has {known} subwords, but vocab_size is {rows}");
        if known > rows {
            return Err(Error::invalid(sizes));
        }
        // Tables are often padded to a round size, and a few published ones are far too large.
        let usual_least = rows - MAX_PADDING_ROWS.min(rows / 16);
        // Counting the added tokens too takes long.
        if known < usual_least && self.tokenizer.vocabulary_size() < usual_least {
            warn(source, &format!("{sizes}: check that its files are whole"));
        }
        Ok(())
    }

    fn pooler_slots(&self) -> [Slot; 2] {
        Slot::dense("pooler.dense", &self.pooler)
    }

    /// The params of the main file of weights.
    fn named_slots(&self, prefix: &str, with_pooler: bool, head: &[Slot]) -> Vec<Slot> {
        let mut slots: Vec<Slot> = self.slots.iter().map(|slot| slot.prefixed(prefix)).collect();
        if with_pooler {
            slots.extend(self.pooler_slots().map(|slot| slot.prefixed(prefix)));
        }
        slots.extend_from_slice(head);
        slots
    }

    /// Every file of the folder that the encoder needs, apart from the weights.
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// The layers, from an [`input`](Self::input) to a row of [`width`](Self::width) for each subword.
    /// `initialize` leaves their weights as they are.
    pub fn model(&self) -> &Model<Ragged, Ragged> {
        &self.model
    }

    /// The layers from the model's output to `(texts, pooled_width)`: those that a folder of
    /// sentence-transformers names, or else the mean. Each call gives the same layers.
    pub fn pooling(&self) -> Result<Model<Ragged, Tensor>> {
        Ok(self.pooling.model.clone())
    }

    /// The passes that suit the plan of a model on an encoder. A subword's first vector depends on its
    /// position too, so a cache of those would seldom be hit.
    pub fn passes() -> Passes {
        let mut passes = Passes::default();
        passes.cache_rows = false;
        passes.cache_windows = false;
        passes.fold_tables = false;
        passes
    }

    /// The sentence that tells a user of `count` texts that were cut, unless there are none.
    pub fn cut_warning(&self, count: usize) -> Option<String> {
        let subject = match count {
            0 => return None,
            1 => "1 text was".to_owned(),
            _ => format!("{count} texts were"),
        };
        Some(format!("{subject} cut to the encoder's limit of {} subwords.", self.max_length))
    }

    /// The width of a subword's vector.
    pub fn width(&self) -> usize {
        self.config.width
    }

    /// The width of a text's vector.
    pub fn pooled_width(&self) -> usize {
        self.pooling.width
    }

    /// The most subwords that a text may have, with its special tokens.
    pub fn max_length(&self) -> usize {
        self.max_length
    }

    /// The tokenizer.
    pub fn tokenizer(&self) -> &SubwordTokenizer {
        &self.tokenizer
    }

    /// A text's subwords, after the folder's default prompt, and cut to [`max_length`](Self::max_length).
    pub fn subwords(&self, text: &str) -> Result<Subwords> {
        self.subwords_of_pair(text, None)
    }

    /// The same for a text and maybe a second one, which share the limit.
    pub fn subwords_of_pair(&self, text: &str, second: Option<&str>) -> Result<Subwords> {
        let text = match self.modules.prompt.as_str() {
            "" => Cow::Borrowed(text),
            prompt => Cow::Owned(format!("{prompt}{text}")),
        };
        self.tokenizer.encode(&text, second, self.max_length)
    }

    /// The model's input: a sequence for each text, with a row of id, position and type for each subword.
    pub fn input(&self, texts: &[&Subwords]) -> Result<Ragged> {
        let lengths: Vec<usize> = texts.iter().map(|text| text.ids.len()).collect();
        let row_count = lengths.iter().sum();
        let mut values = Vec::with_capacity(3 * row_count);
        for text in texts {
            self.check(text)?;
            let mut next_position = self.config.first_position();
            for (&id, &type_id) in text.ids.iter().zip(&text.type_ids) {
                let mut position = id as usize;
                if Some(id) != self.config.pad_id {
                    position = next_position;
                    next_position += 1;
                }
                let type_id = if self.config.type_count == 0 { 0 } else { type_id };
                values.extend([id as i32, position as i32, type_id as i32]);
            }
        }
        Ok(Ragged::new(Tensor::new([row_count, 3], values)?, lengths)?)
    }

    /// Fails unless the embeddings have a row for all that `text` needs.
    fn check(&self, text: &Subwords) -> Result<()> {
        let Config { vocabulary_size, type_count, .. } = self.config;
        let length = text.ids.len();
        if length > position_limit(&self.config) {
            let expected = format!("at most {} subwords", position_limit(&self.config));
            return Err(Error::mismatch(expected, length));
        }
        if text.type_ids.len() != length {
            return Err(Error::mismatch(format!("{length} type ids"), text.type_ids.len()));
        }
        if let Some(id) = text.ids.iter().find(|&&id| id as usize >= vocabulary_size) {
            let problem =
                format!("the tokenizer gave the id {id}, but vocab_size is {vocabulary_size}");
            return Err(Error::invalid(problem));
        }
        if type_count > 0 && text.type_ids.iter().any(|&id| id as usize >= type_count) {
            let problem = format!("this model takes no pairs: its type_vocab_size is {type_count}");
            return Err(Error::invalid(problem));
        }
        Ok(())
    }

    /// Saves the present weights in a folder that transformers and sentence-transformers load.
    ///
    /// The folder must be new or empty.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.save_with_head(folder.as_ref(), &[])
    }

    pub(crate) fn save_with_head(&self, folder: &Path, head: &[Slot]) -> Result<()> {
        let has_head = !head.is_empty();
        let prefix = if has_head { body_prefix(self.config.family) } else { "" };
        // Of the classifiers, only BERT's has a pooler.
        let wants_pooler = !has_head || self.config.family == Family::Bert;
        let with_pooler = wants_pooler && self.pooler.has_param("W") == Presence::Set;
        let slots = self.named_slots(prefix, with_pooler, head);
        let mut weights = vec![("", &slots[..])];
        weights
            .extend(self.pooling.weights.iter().map(|(name, slots)| (name.as_str(), &slots[..])));
        save_folder(folder, &settings::files_to_save(&self.files, has_head)?, &weights)
    }
}

/// How many subwords the table of positions has room for.
fn position_limit(config: &Config) -> usize {
    config.position_count.saturating_sub(config.first_position())
}

fn max_length(config: &Config, modules: &Modules, tokenizer: &SubwordTokenizer) -> Result<usize> {
    let named = modules.max_length.or(tokenizer.model_max_length());
    let max_length = named.unwrap_or(usize::MAX).min(position_limit(config));
    let (before, after) = tokenizer.special_ids();
    if max_length <= before.len() + after.len() {
        let problem = format!("a limit of {max_length} subwords leaves no room for a text");
        return Err(Error::invalid(problem));
    }
    Ok(max_length)
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Config { family, width, depth, .. } = self.config;
        write!(f, "Encoder({family:?}, width {width}, depth {depth})")
    }
}
