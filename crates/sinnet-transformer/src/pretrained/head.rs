//! The layers that each family puts on its body to classify, and what their scores mean.

use sinnet::layers::{activation, dropout, list2array, ragged2list, reduce_first};
use sinnet::ops::{Activation, argmax};
use sinnet::{Error, Model, Ops, Ragged, Result, Tensor};

use crate::pooling::dense;
use crate::settings::{CONFIG, Family, Head};
use crate::weights::{Checkpoint, Slot};
use crate::{Encoder, Source};

/// What a pretrained model is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It gives a vector for each text.
    Embedder,
    /// It gives one label for each text or pair.
    Classifier,
    /// It gives any number of labels for each text or pair.
    MultiLabelClassifier,
    /// It gives numbers for each text or pair: it is a cross-encoder with one score, or a regression.
    Scorer,
    /// It gives a label for each subword.
    TokenClassifier,
}

impl Kind {
    pub(super) fn of(encoder: &Encoder) -> Self {
        let config = &encoder.config;
        match config.head {
            None => Self::Embedder,
            Some(Head::Token) => Self::TokenClassifier,
            Some(Head::Sequence) if config.is_multi_label => Self::MultiLabelClassifier,
            Some(Head::Sequence) if config.is_regression || config.labels.len() == 1 => {
                Self::Scorer
            }
            Some(Head::Sequence) => Self::Classifier,
        }
    }

    /// Its name in Python and in the command's output, such as `token_classifier`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Embedder => "embedder",
            Self::Classifier => "classifier",
            Self::MultiLabelClassifier => "multi_label_classifier",
            Self::Scorer => "scorer",
            Self::TokenClassifier => "token_classifier",
        }
    }
}

/// The answer for one text or pair.
#[derive(Clone, Debug, PartialEq)]
pub enum Prediction {
    /// A classifier's most probable label.
    Label(String),
    /// The labels to which a multi-label classifier gives more than an even chance.
    Labels(Vec<String>),
    /// A scorer's only number.
    Number(f32),
    /// The numbers of a regression that has several.
    Numbers(Vec<f32>),
}

/// The layers after the body.
pub(super) struct Top {
    /// Gives a row for each text, or in a token classifier for each subword.
    pub(super) model: Model<Ragged, Tensor>,
    /// The params that the body's file has for them.
    pub(super) slots: Vec<Slot>,
    pub(super) uses_pooler: bool,
}

impl Top {
    pub(super) fn new(encoder: &Encoder) -> Result<Self> {
        let config = &encoder.config;
        let Some(head) = config.head else {
            return Ok(Self { model: encoder.pooling()?, slots: Vec::new(), uses_pooler: false });
        };
        let hidden = dense(config.width, config.width);
        let output = dense(config.width, config.labels.len());
        let drop_out = || dropout::<Tensor>(config.head_dropout);
        let tanh = activation(Activation::Tanh);
        let mut slots = Vec::new();
        let mut output_name = "classifier";
        let features = match (head, config.family) {
            (Head::Token, _) => ragged2list() >> list2array(),
            (Head::Sequence, Family::Bert) => reduce_first() >> encoder.pooler.clone() >> tanh,
            (Head::Sequence, Family::DistilBert) => {
                slots.extend(Slot::dense("pre_classifier", &hidden));
                reduce_first() >> hidden >> activation(Activation::Relu)
            }
            (Head::Sequence, Family::Roberta | Family::XlmRoberta | Family::Mpnet) => {
                slots.extend(Slot::dense("classifier.dense", &hidden));
                output_name = "classifier.out_proj";
                reduce_first() >> drop_out() >> hidden >> tanh
            }
        };
        slots.extend(Slot::dense(output_name, &output));
        let uses_pooler = head == Head::Sequence && config.family == Family::Bert;
        Ok(Self { model: features >> drop_out() >> output, slots, uses_pooler })
    }
}

/// Fails if the weights have a classifier, and the settings do not say what the model is for. BERT's
/// classifiers of texts and of tokens have the same weights, so these cannot tell.
pub(super) fn check_none_is_overlooked(encoder: &Encoder, source: &Source) -> Result<()> {
    if encoder.config.names_architecture || encoder.modules.has_pooling {
        return Ok(());
    }
    if !Checkpoint::open(source, "")?.has_any_under("classifier.") {
        return Ok(());
    }
    let family = encoder.config.family.class_prefix();
    let problem = format!(
        "architectures is missing, and the weights have a classifier: set it to \
         [\"{family}ForSequenceClassification\"], [\"{family}ForTokenClassification\"] or, for \
         vectors, [\"{family}Model\"]"
    );
    Err(Error::invalid(problem).at(CONFIG))
}

/// Whether a scorer's predictions are the sigmoid of its scores. The folder may say. Otherwise those
/// of a regression are not, and those of a cross-encoder are.
pub(super) fn applies_sigmoid(encoder: &Encoder) -> Result<bool> {
    let named = encoder.modules.score_function.as_ref().or(encoder.config.score_function.as_ref());
    let Some(class) = named else { return Ok(!encoder.config.is_regression) };
    match class.rsplit_once('.') {
        Some((package, "Identity")) if package.starts_with("torch.nn") => Ok(false),
        Some((package, "Sigmoid")) if package.starts_with("torch.nn") => Ok(true),
        _ => Err(Error::invalid(format!(
            "activation_fn = {class:?} is not supported; PyTorch's Identity and Sigmoid are"
        ))),
    }
}

impl super::Pretrained {
    /// The probabilities `(texts, labels)` for a sequence classifier's [`scores`](Self::scores).
    /// It is `None` for a regression.
    pub fn probabilities_of(&self, scores: &Tensor) -> Result<Option<Tensor>> {
        let ops = Ops::cpu();
        Ok(match self.kind() {
            Kind::Classifier | Kind::TokenClassifier => Some(ops.softmax(scores, 1.0)?),
            Kind::Embedder => None,
            Kind::Scorer if self.encoder().config.is_regression => None,
            Kind::Scorer | Kind::MultiLabelClassifier => {
                Some(ops.activate(Activation::Sigmoid, scores)?)
            }
        })
    }

    /// The answers for a sequence classifier's [`scores`](Self::scores).
    pub fn predictions_of(&self, scores: &Tensor) -> Result<Vec<Prediction>> {
        self.expect_sequence_head("predict")?;
        let labels = self.labels();
        if scores.width() != labels.len() {
            return Err(Error::mismatch(format!("{} scores a text", labels.len()), scores.width()));
        }
        let mut scores = scores.clone();
        if self.kind() == Kind::Scorer && applies_sigmoid(self.encoder())? {
            scores = Ops::cpu().activate(Activation::Sigmoid, &scores)?;
        }
        let predict = |row: &[f32]| match (self.kind(), row) {
            (Kind::Scorer, [only]) => Prediction::Number(*only),
            (Kind::Scorer, _) => Prediction::Numbers(row.to_vec()),
            (Kind::MultiLabelClassifier, _) => {
                let likely = labels.iter().zip(row).filter(|(_, score)| **score > 0.0);
                Prediction::Labels(likely.map(|(label, _)| label.clone()).collect())
            }
            _ => Prediction::Label(labels[argmax(row)].clone()),
        };
        Ok(scores.as_slice::<f32>()?.chunks(labels.len()).map(predict).collect())
    }
}
