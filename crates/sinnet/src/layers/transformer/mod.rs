//! The layers of a transformer encoder such as BERT. All take a [`Ragged`](crate::Ragged) batch, so
//! nothing is padded.

mod attention;
mod embed;
mod encoder;

pub use attention::MultiHeadAttention;
pub use embed::TransformerEmbed;
pub use encoder::TransformerEncoder;

use super::linear;
use crate::config::Registry;
use crate::{Model, Tensor};

/// A dense layer whose widths are both known.
fn projection(n_in: usize, n_out: usize) -> Model<Tensor, Tensor> {
    linear(n_out).with_dim("nI", n_in)
}

pub(super) fn register(registry: &mut Registry) {
    attention::register(registry);
    embed::register(registry);
    encoder::register(registry);
}
