//! The built-in layers and combinators.
//!
//! One that Thinc has too builds the same tree as there, node for node, because files are read by
//! position. A width given as `None` is inferred by [`initialize`](crate::Model::initialize).

// A layer's file has, in this order: its constructor, init, the forward function with its callback,
// its lowering, and its entry in the registry.

mod activation;
mod adapters;
mod attention;
mod cauchy;
mod children;
mod combinators;
mod convert;
mod dense;
mod dropout;
mod embed;
mod expand_window;
mod fast_paths;
mod form;
mod getitem;
mod layer_norm;
mod lstm;
mod probabilities;
mod reduce;
mod remap_ids;
mod sparse_linear;
mod strings2arrays;
mod transformer;

pub use activation::{activation, logistic, sigmoid_activation, softmax_activation};
pub use adapters::{
    Stage, with_array, with_array2d, with_cpu, with_debug, with_flatten, with_getitem, with_list,
    with_nvtx_range, with_padded, with_ragged, with_reshape, with_signpost_interval,
};
pub use attention::{parametric_attention, parametric_attention_v2};
pub use cauchy::cauchy_similarity;
pub use combinators::{
    Resizer, add, bidirectional, chain, clone, concatenate, map_list, noop, residual, resizable,
    resize_model, siamese, tuplify, tuplify_all, uniqued,
};
pub use convert::{list2array, list2padded, list2ragged, padded2list, ragged2list};
pub use dense::{
    clipped_linear, dish, gelu, hard_sigmoid, hard_swish, hard_swish_mobilenet, hard_tanh, linear,
    maxout, mish, multi_softmax, relu, relu_k, sigmoid, softmax, swish,
};
pub use dropout::dropout;
pub use embed::{Embed, HashEmbed, embed_bag};
pub use expand_window::expand_window;
pub use getitem::{array_getitem, floats_getitem, ints_getitem};
pub use layer_norm::{layer_norm, layer_norm_with_epsilon};
pub use lstm::Lstm;
pub use probabilities::probabilities;
pub use reduce::{reduce_first, reduce_last, reduce_max, reduce_mean, reduce_sum};
pub use remap_ids::{premap_ids, remap_ids, remap_ids_v1};
pub use sparse_linear::{sparse_linear, sparse_linear_v1};
pub use strings2arrays::strings2arrays;
pub use transformer::{MultiHeadAttention, TransformerEmbed, TransformerEncoder};

pub use crate::index::Index;

// For `bindings` and the macro `chain!`.
#[doc(hidden)]
pub use {adapters::check_windows_are_padded, combinators::Chain, getitem::IndexAttr};
// A plan runs some steps through the code of their layers.
pub(crate) use {
    adapters::matrix_lengths,
    combinators::{distinct_keys, reversed_rows},
    form::sizes,
    remap_ids::id_column,
    sparse_linear::weight_positions,
};

use crate::config::Registry;
use crate::{Backprop, Result};

/// What a forward function returns: its output, and the callback for the backward pass.
type Forward<In, Out> = Result<(Out, Backprop<In, Out>)>;

/// Adds every layer that a config can name.
pub(crate) fn register(registry: &mut Registry) {
    activation::register(registry);
    adapters::register(registry);
    attention::register(registry);
    cauchy::register(registry);
    combinators::register(registry);
    convert::register(registry);
    dense::register(registry);
    dropout::register(registry);
    embed::register(registry);
    expand_window::register(registry);
    layer_norm::register(registry);
    lstm::register(registry);
    probabilities::register(registry);
    reduce::register(registry);
    remap_ids::register(registry);
    sparse_linear::register(registry);
    strings2arrays::register(registry);
    transformer::register(registry);
}
