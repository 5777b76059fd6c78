//! The three kinds of model behind one set of calls. `js/src/types.ts` documents their answers.

mod encoder;
mod trained;

use serde::{Deserialize, Serialize};
use sinnet::{Error, Result, Tensor};
use sinnet_pipeline::Pipeline;
use sinnet_train::Record;
use sinnet_transformer::{Files, Pretrained};

use crate::engine::Reply;
use encoder::EncoderModel;
use trained::TrainedModel;

/// One of the inputs of a call.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Input {
    Text(String),
    /// A tagger's words, or an encoder's pair of texts.
    List(Vec<String>),
    /// A row of a table, as a JSON object.
    Row(String),
}

/// What a loaded model tells of itself.
#[derive(Serialize)]
pub(crate) struct Description {
    kind: &'static str,
    labels: Vec<String>,
    /// Whether it takes rows of a table, and not texts.
    #[serde(rename = "takesRows")]
    takes_rows: bool,
    /// The names of a pipeline's components that run.
    components: Vec<String>,
}

pub(crate) enum Model {
    Pipeline { pipeline: Pipeline, warnings: Vec<String> },
    Trained(Box<TrainedModel>),
    Encoder(EncoderModel),
}

impl Model {
    pub(crate) fn of_pipeline(pipeline: Pipeline) -> Self {
        Self::Pipeline { warnings: pipeline.warnings(), pipeline }
    }

    pub(crate) fn of_trained(files: &Files) -> Result<Self> {
        Ok(Self::Trained(Box::new(TrainedModel::load(files)?)))
    }

    pub(crate) fn of_encoder(pretrained: Pretrained) -> Self {
        Self::Encoder(EncoderModel::new(pretrained))
    }

    pub(crate) fn describe(&self) -> Description {
        match self {
            Self::Pipeline { pipeline, .. } => {
                let enabled = pipeline.components().iter().filter(|info| info.is_enabled());
                let components = enabled.map(|info| info.name().to_owned()).collect();
                Description { kind: "pipeline", labels: Vec::new(), takes_rows: false, components }
            }
            Self::Trained(model) => model.describe(),
            Self::Encoder(model) => model.describe(),
        }
    }

    pub(crate) fn predict(&mut self, inputs: &[Input]) -> Result<Reply> {
        match self {
            Self::Pipeline { pipeline, .. } => Reply::json(&pipeline.process_all(&texts(inputs)?)?),
            Self::Trained(model) => model.predict(inputs),
            Self::Encoder(model) => model.predict(inputs),
        }
    }

    /// The probabilities `(inputs, labels)`.
    pub(crate) fn predict_proba(&mut self, inputs: &[Input]) -> Result<Reply> {
        match self {
            Self::Pipeline { .. } => {
                Err(Error::invalid("a pipeline's probabilities are in each document's `cats`"))
            }
            Self::Trained(model) => matrix(&model.predict_proba(inputs)?),
            Self::Encoder(model) => matrix(&model.predict_proba(inputs)?),
        }
    }

    /// The vectors `(inputs, width)`.
    pub(crate) fn embed(&mut self, inputs: &[Input]) -> Result<Reply> {
        match self {
            Self::Encoder(model) => matrix(&model.embed(inputs)?),
            _ => Err(Error::invalid("only a pretrained encoder can embed: use `predict`")),
        }
    }

    pub(crate) fn take_warnings(&mut self) -> Vec<String> {
        match self {
            Self::Pipeline { warnings, .. } => std::mem::take(warnings),
            Self::Trained(model) => Vec::from_iter(model.take_cut_warning()),
            Self::Encoder(model) => Vec::from_iter(model.take_cut_warning()),
        }
    }
}

fn matrix(tensor: &Tensor) -> Result<Reply> {
    Ok(Reply::Bytes(tensor.to_le_bytes()?))
}

/// The inputs of a model that takes nothing but texts.
fn texts(inputs: &[Input]) -> Result<Vec<&str>> {
    let mut texts = Vec::with_capacity(inputs.len());
    for (index, input) in inputs.iter().enumerate() {
        let Input::Text(text) = input else {
            return Err(Record::locate(index, Error::invalid("this model takes only strings")));
        };
        texts.push(text.as_str());
    }
    Ok(texts)
}
