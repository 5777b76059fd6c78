//! A stack of transformer blocks.

use sinnet_ops::Activation;

use super::{MultiHeadAttention, projection};
use crate::config::Registry;
use crate::config::checked::{Rate, count, positive, required, size};
use crate::layers::{activation, chain, dropout, layer_norm_with_epsilon, residual, with_array};
use crate::{Error, Model, Ragged, Result};

const MAX_DEPTH: usize = 1000;

/// The activations that a config can name.
const ACTIVATIONS: [(&str, Activation); 4] = [
    ("gelu", Activation::Gelu),
    ("gelu_approx", Activation::GeluApprox),
    ("relu", Activation::Relu),
    ("swish", Activation::Swish),
];

/// The blocks of an encoder such as BERT: `(rows, width)` to `(rows, width)`.
///
/// Each child is a block, which computes `h = norm(x + attention(x))` and then
/// `norm(h + output(activation(hidden(h))))`. A block has the refs of [`MultiHeadAttention`], and
/// `attention_output_dropout`, `attention_norm`, `hidden`, `output` and `output_norm`.
///
/// ```
/// use sinnet::layers::TransformerEncoder;
/// use sinnet::ops::Activation;
/// use sinnet::{Ragged, Tensor};
///
/// let settings = TransformerEncoder {
///     width: 8,
///     depth: 2,
///     heads: 2,
///     hidden_width: 32,
///     activation: Activation::Gelu,
///     epsilon: 1e-12,
///     dropout: 0.1,
///     attention_dropout: 0.1,
///     position_buckets: None,
/// };
/// let encoder = settings.build()?;
/// let x = Ragged::new(Tensor::from_fn([5, 8], |index| index as f32)?, [2, 3])?;
/// encoder.initialize(&x, None)?;
/// assert_eq!(encoder.predict(&x)?.data().shape(), [5, 8]);
/// # Ok::<(), sinnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TransformerEncoder {
    /// The width of the input and the output.
    pub width: usize,
    /// The number of blocks, from 1 to 1,000.
    pub depth: usize,
    /// The number of attention heads.
    pub heads: usize,
    /// The width between a block's two dense layers.
    pub hidden_width: usize,
    /// What is applied there.
    pub activation: Activation,
    /// What the layer norms add to the variance.
    pub epsilon: f64,
    /// The rate at which training drops values before each residual sum.
    pub dropout: f64,
    /// The rate at which training drops attention weights.
    pub attention_dropout: f64,
    /// See [`MultiHeadAttention::position_buckets`]. All blocks share one table.
    pub position_buckets: Option<usize>,
}

impl TransformerEncoder {
    /// The layer.
    pub fn build(&self) -> Result<Model<Ragged, Ragged>> {
        if !(1..=MAX_DEPTH).contains(&self.depth) {
            return Err(Error::mismatch(format!("a depth from 1 to {MAX_DEPTH}"), self.depth));
        }
        let settings = MultiHeadAttention {
            width: self.width,
            heads: self.heads,
            dropout: self.attention_dropout,
            position_buckets: self.position_buckets,
        };
        let shared = settings.attention()?;
        let mut blocks = Vec::new();
        for _ in 0..self.depth {
            blocks.push(self.block(settings.around(&shared)?)?);
        }
        let model = chain(blocks);
        model.set_name("transformer_encoder");
        Ok(model)
    }

    fn block(&self, attention: Model<Ragged, Ragged>) -> Result<Model<Ragged, Ragged>> {
        let attention_output_dropout = dropout(self.dropout);
        let attention_norm = layer_norm_with_epsilon(self.width, self.epsilon);
        let hidden = projection(self.width, self.hidden_width);
        let output = projection(self.hidden_width, self.width);
        let output_norm = layer_norm_with_epsilon(self.width, self.epsilon);

        let attend = residual(chain([attention.clone(), attention_output_dropout.clone()]));
        let feed_forward = residual(chain([
            hidden.clone(),
            activation(self.activation),
            output.clone(),
            dropout(self.dropout),
        ]));
        let on_each_row = chain([attention_norm.clone(), feed_forward, output_norm.clone()]);
        let block = chain([attend, with_array(on_each_row, 0)]).with_dim("nO", self.width);

        block.set_name("transformer_block");
        for name in attention.ref_names() {
            block.set_ref(&name, Some(&attention.get_ref(&name)?))?;
        }
        block.set_ref("attention_output_dropout", Some(&attention_output_dropout))?;
        block.set_ref("attention_norm", Some(&attention_norm))?;
        block.set_ref("hidden", Some(&hidden))?;
        block.set_ref("output", Some(&output))?;
        block.set_ref("output_norm", Some(&output_norm))?;
        Ok(block)
    }
}

fn activation_named(name: String) -> Result<Activation> {
    match ACTIVATIONS.iter().find(|(known, _)| *known == name) {
        Some(&(_, function)) => Ok(function),
        None => Err(Error::unknown("activation", &name, ACTIVATIONS.map(|(known, _)| known))),
    }
}

pub(super) fn register(registry: &mut Registry) {
    let signature = required(&["nO", "depth", "nH"])
        .nullable(&["hidden_width"])
        .optional("activation", "gelu")
        .optional("epsilon", 1e-12)
        .optional("dropout", 0.0)
        .optional("attention_dropout", 0.0)
        .nullable(&["position_buckets"]);
    registry.register_layer("sinnet.TransformerEncoder.v1", signature, |args| {
        let width = count(args, "nO")?;
        let Rate(dropout) = args.get("dropout")?;
        let Rate(attention_dropout) = args.get("attention_dropout")?;
        TransformerEncoder {
            width,
            depth: count(args, "depth")?,
            heads: count(args, "nH")?,
            hidden_width: size(args, "hidden_width")?.unwrap_or(width.saturating_mul(4)),
            activation: args.get_with("activation", activation_named)?,
            epsilon: positive(args, "epsilon")?,
            dropout,
            attention_dropout,
            position_buckets: size(args, "position_buckets")?,
        }
        .build()
    });
}
