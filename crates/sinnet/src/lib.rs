//! Composable neural networks, after the design of [Thinc](https://thinc.ai).
//!
//! A [`Model`] is a function that returns its output and a [`Backprop`] callback. Models compose
//! with `>>` (chain), `|` (concatenate) and `+` (add), and infer their sizes from sample data.
//! See [`Model`] for a layer of your own, and [`layers`] for the built-in ones.
#![forbid(unsafe_code)]

// Modules import in one direction: `value`, `lower`, `model`, `format`, `optimizer`, `config`,
// `layers`, `plan`, `builtin`. `tests/suite/imports.rs` has the whole order, and checks it.

#[doc(hidden)]
pub mod bindings;
mod builtin;
pub mod config;
mod device;
mod distinct;
mod format;
mod index;
pub mod initializers;
pub mod layers;
pub mod loss;
pub mod lower;
mod model;
mod optimizer;
mod pause;
mod plan;
mod random;
pub mod schedules;
mod value;

pub use device::{current_ops, get_ops, prefer_gpu, require_cpu, require_gpu, use_ops};
pub use format::{ModelDict, NodeDict};
#[doc(hidden)]
pub use layers::Chain;
pub use model::{
    AnyModel, Attr, Backprop, CustomAttr, Fallback, Lowering, Mode, Model, Node, Optimize, Order,
    ParamKey, Presence, Restore, Shim,
};
pub use optimizer::Optimizer;
pub use plan::{Passes, Plan, Quantization, QuantizeOptions, QuantizedLayer};
pub use random::fix_random_seed;
pub use sinnet_base::{Error, ErrorKind, Result};
/// Tensors and the operations on them.
pub use sinnet_ops as ops;
#[doc(inline)]
pub use sinnet_ops::fused::Precision;
pub use sinnet_ops::{
    DType, Device, Ops, Padded, Ragged, RandomStream, Tensor, num_threads, set_num_threads,
};
pub use value::{Data, Rows, Sequences, Value};
