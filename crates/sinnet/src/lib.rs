//! Composable neural networks, after the design of [Thinc](https://thinc.ai).
//!
//! A [`Model`] is a function that returns its output and a [`Backprop`] callback. Models compose
//! with `>>` (chain), `|` (concatenate) and `+` (add), and infer their sizes from sample data.
//!
//! ```
//! use sinnet::layers::{relu, softmax};
//! use sinnet::loss::CategoricalCrossentropy;
//! use sinnet::{Optimizer, Tensor};
//!
//! let x = Tensor::new([4, 2], vec![0.0f32, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0])?;
//! let y = Tensor::new([4, 2], vec![1.0f32, 0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0])?;
//!
//! let model = relu(32) >> softmax(None);
//! model.seed_random(0);
//! model.initialize(&x, &y)?;
//!
//! let (loss, mut adam) = (CategoricalCrossentropy::new(), Optimizer::adam(0.05));
//! for _ in 0..100 {
//!     let (guess, backprop) = model.begin_update(&x)?;
//!     backprop.call(loss.gradient(&guess, &y)?)?;
//!     model.finish_update(&mut adam)?;
//! }
//! assert!(loss.loss(&model.predict(&x)?, &y)? < 1e-4);
//! # Ok::<(), sinnet::Error>(())
//! ```
#![forbid(unsafe_code)]

pub mod config;
mod error;
mod format;
pub mod initializers;
pub mod layers;
pub mod loss;
mod model;
mod optimizer;
mod random;
mod value;

pub use error::{Error, ErrorKind, Result};
pub use format::{ModelDict, NodeDict};
pub use model::{
    AnyModel, Attr, Backprop, Chain, CustomAttr, Mode, Model, Node, Order, ParamKey, Presence,
    Restore, Shim,
};
pub use optimizer::Optimizer;
pub use random::fix_random_seed;
/// Tensors and the operations on them.
pub use sinnet_ops as ops;
pub use sinnet_ops::{
    DType, Device, Ops, Padded, Ragged, RandomStream, Tensor, num_threads, set_num_threads,
};
pub use value::{Data, Rows, Sequences, Value};
