//! Taking a [`Pretrained`]'s layers out to train them, putting their weights back, and saving them.

use std::path::Path;

use sinnet::{Error, Model, Node, Order, Quantization, Ragged, Result, Tensor};

use super::{Network, Pretrained};
use crate::Files;

impl Pretrained {
    /// A copy of all layers, to train or to export. Its weights are shared until they change.
    ///
    /// It takes an [`input`](Self::input). It gives what [`embed`](Self::embed) or [`scores`](Self::scores)
    /// would, and for a token classifier a row of scores for each subword.
    pub fn model(&self) -> Result<Model<Ragged, Tensor>> {
        self.network.model.copy()
    }

    /// The same model with the present weights of `model`, which came from [`model`](Self::model).
    /// The result is not quantized.
    pub fn with_model(&self, model: &Node) -> Result<Self> {
        let network = Network::new(self.encoder().files().clone())?;
        copy_params(&self.encoder().pooler, &network.encoder.pooler)?;
        let copied = copy_params(model, &network.model);
        copied.map_err(|error| error.at("these are not the layers of this pretrained model"))?;
        network.compile()
    }

    /// Saves a folder that Sinnet, transformers and sentence-transformers load. The weights are in full
    /// precision, even if this is quantized.
    ///
    /// The folder must be new, empty, or an earlier save of this model.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.encoder().save_with_head(folder.as_ref(), &self.network.top.slots)
    }

    /// The weights, for [`from_parts`](Self::from_parts).
    #[doc(hidden)]
    pub fn weight_bytes(&self) -> Result<[Vec<u8>; 2]> {
        Ok([self.network.model.to_bytes()?, self.encoder().pooler.to_bytes()?])
    }

    /// Rebuilds a model in another process, from its encoder's files, its weights and its quantization.
    #[doc(hidden)]
    pub fn from_parts(
        files: Files,
        weights: [&[u8]; 2],
        quantization: Option<Quantization>,
    ) -> Result<Self> {
        let network = Network::new(files)?;
        network.model.from_bytes(weights[0])?;
        network.encoder.pooler.from_bytes(weights[1])?;
        let mut pretrained = network.compile()?;
        if let Some(quantization) = quantization {
            pretrained.plan = pretrained.plan.with_quantization(quantization);
        }
        Ok(pretrained)
    }
}

/// Gives the params of one tree to another that has the same layers.
fn copy_params(from: &Node, to: &Node) -> Result<()> {
    let sources = from.walk(Order::PreOrder);
    let targets = to.walk(Order::PreOrder);
    if sources.len() != targets.len() {
        return Err(Error::mismatch(format!("{} layers", targets.len()), sources.len()));
    }
    for (source, target) in sources.iter().zip(&targets) {
        if source.param_names() != target.param_names() {
            return Err(Error::mismatch(format!("the layer {}", target.name()), source.name()));
        }
        for name in source.param_names() {
            // Python may have a view of the source's values, and later steps would write to those.
            let value = source.maybe_get_param(&name).map(|value| value.detached()).transpose()?;
            target.set_param(&name, value)?;
        }
    }
    Ok(())
}
