//! A pretrained encoder in the place of a `tok2vec`.
//!
//! A config only names the encoder, and that name means nothing to a saved pipeline. So the layer
//! is built empty, and then [gets its encoder](attach_encoder) from the name or from a saved network.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_value::Value as Packed;
use sinnet::{
    Attr, Backprop, CustomAttr, Data, Error, Mode, Model, ModelDict, Node, Order, Result, Sequences,
};
use sinnet_transformer::Encoder;

use super::Forward;
use super::input::{Input, TracedInput, required};

pub(crate) const PRETRAINED_ENCODER: &str = "pretrained_encoder";
const FILES: &str = "encoder_files";

/// For each text, `(tokens, width)`: the mean of each token's subwords.
pub(crate) fn pretrained_encoder(
    name: String,
    is_frozen: bool,
    learn_rate_factor: f64,
) -> Model<Input, Sequences> {
    Model::new(PRETRAINED_ENCODER, forward)
        .with_lowering(|lowering, node, x| {
            lowering.layer(&node.child(0)?, TracedInput::of(&x)?.subwords.clone())
        })
        .with_dim("nO", None)
        .with_attr("name", name)
        .with_attr("frozen", is_frozen)
        .with_attr("learn_rate_factor", learn_rate_factor)
}

fn forward(node: &Node, x: Input, mode: Mode) -> Forward<Input, Sequences> {
    let is_frozen: bool = node.get_attr("frozen")?;
    let mode = if is_frozen { Mode::Predict } else { mode };
    let (y, backprop_words) = node.child(0)?.call(required(&x.subwords, "subwords")?, mode)?;
    let backprop = move |dy: Sequences| {
        if !is_frozen {
            backprop_words.call_for_params(dy.into_value())?;
        }
        x.zero_gradient()
    };
    Ok((Sequences::from_value(y)?, Backprop::new(backprop)))
}

/// The layer of a network that stands for an encoder, if it has one.
pub(crate) fn find_encoder_layer(model: &Node) -> Result<Option<Node>> {
    let mut layers = model.walk(Order::PreOrder);
    layers.retain(|layer| layer.name() == PRETRAINED_ENCODER);
    if layers.len() > 1 {
        return Err(Error::mismatch("at most one encoder in a network", layers.len()));
    }
    Ok(layers.pop())
}

/// Puts the layers of `encoder` below `layer`. They stay the encoder's own, so it sees their weights.
pub(crate) fn attach_encoder(layer: &Node, encoder: &Arc<Encoder>) -> Result<()> {
    layer.set_dim("nO", encoder.width())?;
    layer.set_attr(FILES, Attr::custom(Attached(encoder.clone())));
    let words = encoder.word_vectors()?;
    words.set_learn_rate_factor(layer.get_attr("learn_rate_factor")?);
    layer.set_children(vec![words.into()])
}

pub(crate) fn attached_encoder(layer: &Node) -> Result<Arc<Encoder>> {
    match layer.maybe_get_attr(FILES).as_ref().and_then(Attr::downcast_ref::<Attached>) {
        Some(Attached(encoder)) => Ok(encoder.clone()),
        None => Err(Error::invalid("its encoder is loaded only within a pipeline")),
    }
}

/// The encoder of a saved network, without its weights.
pub(crate) fn saved_encoder(saved: &ModelDict) -> Result<Encoder> {
    let mut attrs = saved.nodes.iter().flat_map(|node| &node.attrs);
    let Some((_, bytes)) = attrs.find(|(name, _)| name == FILES) else {
        return Err(Error::invalid("the config has an encoder, but this network has none"));
    };
    let in_files = |error: Error| error.at("the encoder's files");
    let files: BTreeMap<String, &[u8]> =
        rmp_serde::from_slice(bytes).map_err(|error| in_files(Error::invalid(error)))?;
    let files = files.into_iter().map(|(name, content)| (name, content.to_vec()));
    Encoder::from_files(files.collect()).map_err(in_files)
}

/// The attr that holds the encoder. It is saved as the encoder's small files, so that a network's one
/// file has all that it needs, under whatever component it is put.
#[derive(Clone, Debug)]
struct Attached(Arc<Encoder>);

impl CustomAttr for Attached {
    fn to_bytes(&self) -> Result<Option<Vec<u8>>> {
        let mut files = BTreeMap::new();
        for (name, content) in self.0.files() {
            files.insert(name, Packed::Bytes(content.clone()));
        }
        rmp_serde::to_vec(&files).map(Some).map_err(Error::invalid)
    }

    /// With another vocabulary, the weights would fit and give nonsense.
    fn load(&self, bytes: &[u8]) -> Result<Attr> {
        if self.to_bytes()?.as_deref() != Some(bytes) {
            return Err(Error::invalid("the weights are for an encoder with other files"));
        }
        Ok(Attr::custom(self.clone()))
    }
}
