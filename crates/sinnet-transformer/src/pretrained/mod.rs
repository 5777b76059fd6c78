//! [`Pretrained`]: a Hugging Face model that is ready to run.

mod batches;
mod entities;
mod head;
mod text;
mod weights;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use batches::{TEXTS_PER_ROUND, set_pause_hook};
use batches::{batches, map_texts, map_with_pauses};
pub use entities::Entity;
use head::Top;
pub use head::{Kind, Prediction};
use sinnet::{Error, Model, Plan, Quantization, QuantizeOptions, Ragged, Result, Tensor};
pub use text::TextOrPair;

use crate::weights::Checkpoint;
use crate::{Encoder, Files, Source, Subwords, settings};

/// A result for some texts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Output<T> {
    /// A row or an item for each text.
    pub values: T,
    /// How many of the texts were longer than the model's limit, and so were read only in part.
    pub cut_count: usize,
}

/// A pretrained encoder with its pooling or its classifier, compiled for prediction.
///
/// It never changes. Cloning it is cheap, and many threads may share it.
///
/// ```
/// use sinnet_transformer::Pretrained;
///
/// # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/encoders/embedder");
/// let pretrained = Pretrained::load(folder)?;
/// let vectors = pretrained.embed(&["Where is my card?", "It is lost."])?;
/// assert_eq!(vectors.values.shape(), [2, pretrained.output_width()]);
/// assert_eq!(vectors.cut_count, 0);
/// # Ok::<(), sinnet::Error>(())
/// ```
#[derive(Clone)]
pub struct Pretrained {
    network: Arc<Network>,
    plan: Plan<Ragged, Tensor>,
}

struct Network {
    encoder: Encoder,
    top: Top,
    kind: Kind,
    /// The encoder's layers and then the top's.
    model: Model<Ragged, Tensor>,
}

impl Network {
    /// The layers have no weights yet.
    fn new(files: Files) -> Result<Self> {
        let encoder = Encoder::from_files(files)?;
        let kind = Kind::of(&encoder);
        if kind == Kind::Scorer {
            // An unknown function is refused before any weights are fetched.
            head::applies_sigmoid(&encoder)?;
        }
        let top = Top::new(&encoder)?;
        let model = encoder.model().clone() >> top.model.clone();
        Ok(Self { encoder, top, kind, model })
    }

    fn compile(self) -> Result<Pretrained> {
        Ok(Pretrained {
            plan: self.model.compile_with(Encoder::passes())?,
            network: Arc::new(self),
        })
    }
}

impl Pretrained {
    /// Loads a Hugging Face folder, or a model of the hub by its name.
    pub fn load(name_or_folder: impl AsRef<Path>) -> Result<Self> {
        Self::from_source(&Source::open(name_or_folder)?)
    }

    /// Loads from a source that is open.
    pub fn from_source(source: &Source) -> Result<Self> {
        let load = || {
            let network = Network::new(settings::read_files(source)?)?;
            head::check_none_is_overlooked(&network.encoder, source)?;
            network.encoder.load_weights(source, &network.top.slots, network.top.uses_pooler)?;
            network.compile()
        };
        load().map_err(|error| settings::locate(source, error))
    }

    /// The files to fetch for [`Source::from_files`], as far as those in hand tell. Most are optional.
    ///
    /// Some files name others, so call it again until it gives no new name.
    pub fn file_names(in_hand: &Files) -> Result<Vec<String>> {
        let mut names = settings::file_names(in_hand)?;
        // A model that is refused should not cost the download of its weights.
        if !in_hand.contains_key(settings::CONFIG) {
            return Ok(names);
        }
        settings::Config::parse(in_hand)?;
        names.extend(Checkpoint::file_names(in_hand, "")?);
        for folder in settings::dense_folders(in_hand)? {
            names.extend(Checkpoint::file_names(in_hand, &format!("{folder}/"))?);
        }
        Ok(names)
    }

    /// What the model is for.
    pub fn kind(&self) -> Kind {
        self.network.kind
    }

    /// The labels, in the order of the columns of scores. An embedder has none.
    pub fn labels(&self) -> &[String] {
        match self.kind() {
            Kind::Embedder => &[],
            _ => &self.encoder().config.labels,
        }
    }

    /// The width of an embedder's vectors, or else the number of labels.
    pub fn output_width(&self) -> usize {
        match self.kind() {
            Kind::Embedder => self.encoder().pooled_width(),
            _ => self.labels().len(),
        }
    }

    /// The body, with its tokenizer and its limit. To train, use [`model`](Self::model).
    pub fn encoder(&self) -> &Encoder {
        &self.network.encoder
    }

    /// An embedder's vectors: `(texts, output_width)`.
    pub fn embed(&self, texts: &[impl TextOrPair]) -> Result<Output<Tensor>> {
        self.expect("embed", &[Kind::Embedder])?;
        self.run(texts)
    }

    /// A sequence classifier's scores before any softmax or sigmoid: `(texts, labels)`.
    pub fn scores(&self, texts: &[impl TextOrPair]) -> Result<Output<Tensor>> {
        self.expect_sequence_head("scores")?;
        self.run(texts)
    }

    /// A sequence classifier's probabilities: `(texts, labels)`. They are the softmax of the scores, or
    /// the sigmoid if there is one score or several labels may apply. A regression has none.
    pub fn predict_proba(&self, texts: &[impl TextOrPair]) -> Result<Output<Tensor>> {
        self.expect_sequence_head("predict_proba")?;
        let no_probabilities =
            || Error::invalid("a regression has no probabilities: use `predict`");
        if self.encoder().config.is_regression {
            return Err(no_probabilities());
        }
        let Output { values, cut_count } = self.run(texts)?;
        let values = self.probabilities_of(&values)?.ok_or_else(no_probabilities)?;
        Ok(Output { values, cut_count })
    }

    /// A sequence classifier's answer for each text or pair.
    pub fn predict(&self, texts: &[impl TextOrPair]) -> Result<Output<Vec<Prediction>>> {
        self.expect_sequence_head("predict")?;
        let Output { values, cut_count } = self.run(texts)?;
        Ok(Output { values: self.predictions_of(&values)?, cut_count })
    }

    /// The subwords that the model reads for each text or pair.
    pub fn tokenize(&self, texts: &[impl TextOrPair]) -> Result<Vec<Subwords>> {
        map_texts(texts, |text| {
            let (first, second) = text.parts();
            self.encoder().subwords_of_pair(first, second)
        })
    }

    /// The input of [`model`](Self::model) for these texts or pairs.
    pub fn input(&self, texts: &[impl TextOrPair]) -> Result<Output<Ragged>> {
        let subwords = self.tokenize(texts)?;
        let values = self.encoder().input(&Vec::from_iter(&subwords))?;
        Ok(Output { values, cut_count: count_cut(&subwords) })
    }

    /// The same model with dense layers that multiply integers, which is faster and less exact.
    ///
    /// `sample` is some dozens to hundreds of typical texts. Each of its output rows keeps a cosine of
    /// `min_cosine` with the full model's, such as 0.995.
    pub fn quantize(&self, sample: &[impl TextOrPair], min_cosine: f64) -> Result<Self> {
        let subwords = match self.kind() {
            Kind::TokenClassifier => {
                self.window_inputs(&map_texts(sample, |text| self.cover(text.parts().0))?)
            }
            _ => self.tokenize(sample)?,
        };
        let inputs = batches(&subwords).into_iter().map(|batch| self.encoder().input(&batch));
        let inputs: Vec<Ragged> = inputs.collect::<Result<_>>()?;
        let mut options = QuantizeOptions::default();
        options.min_cosine = min_cosine;
        options.passes = Encoder::passes();
        let plan = self.network.model.compile_quantized_with(&inputs, options)?;
        Ok(Self { network: self.network.clone(), plan })
    }

    /// The precision of each layer and the error on the sample, if this is [quantized](Self::quantize).
    pub fn quantization(&self) -> Option<&Quantization> {
        self.plan.quantization()
    }

    /// One row for each text.
    fn run(&self, texts: &[impl TextOrPair]) -> Result<Output<Tensor>> {
        let width = self.output_width();
        let limit = Tensor::MAX_LEN / width;
        if texts.len() > limit {
            return Err(Error::mismatch(format!("at most {limit} texts in one call"), texts.len()));
        }
        let mut values: Vec<f32> = Vec::with_capacity(texts.len() * width);
        let mut cut_count = 0;
        for round in texts.chunks(TEXTS_PER_ROUND) {
            let subwords = self.tokenize(round)?;
            cut_count += count_cut(&subwords);
            for rows in map_with_pauses(&batches(&subwords), |batch| self.run_batch(batch))? {
                values.extend_from_slice(rows.as_slice()?);
            }
        }
        Ok(Output { values: Tensor::new([texts.len(), width], values)?, cut_count })
    }

    fn run_batch(&self, batch: &[&Subwords]) -> Result<Tensor> {
        let rows = self.plan.predict(&self.encoder().input(batch)?)?.to_host()?;
        if !rows.as_slice::<f32>()?.iter().all(|value| value.is_finite()) {
            return Err(Error::invalid(
                "the model's output is not finite: its weights are damaged",
            ));
        }
        Ok(rows)
    }

    fn expect_sequence_head(&self, call: &str) -> Result<()> {
        self.expect(call, &[Kind::Classifier, Kind::MultiLabelClassifier, Kind::Scorer])
    }

    /// Fails unless the model is one of the `kinds` that `call` is for.
    fn expect(&self, call: &str, kinds: &[Kind]) -> Result<()> {
        if kinds.contains(&self.kind()) {
            return Ok(());
        }
        let advice = match self.kind() {
            Kind::Embedder => "has no classifier, and gives vectors: use `embed`",
            Kind::TokenClassifier => "is a token classifier: use `entities`",
            _ => "is a sequence classifier: use `predict`",
        };
        Err(Error::invalid(format!("`{call}` does not suit this model, which {advice}")))
    }
}

fn count_cut(texts: &[Subwords]) -> usize {
    texts.iter().filter(|text| text.is_cut).count()
}

impl fmt::Debug for Pretrained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pretrained({}, {:?})", self.kind().name(), self.encoder())
    }
}
