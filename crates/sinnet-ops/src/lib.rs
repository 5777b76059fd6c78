//! Tensors and the operations on them.
//!
//! [`Ops`] checks shapes, types and devices once, then hands a kernel to its backend. Layers
//! touch data only through it, so they run unchanged on any device.
//!
//! ```
//! use sinnet_ops::{Ops, Tensor};
//!
//! let x = Tensor::new([1, 2], vec![1.0f32, 2.0])?;
//! let w = Tensor::new([1, 2], vec![3.0f32, 4.0])?;
//! let b = Tensor::new([1], vec![0.5f32])?;
//! assert_eq!(Ops::cpu().affine(&x, &w, &b)?.as_slice::<f32>()?, [11.5]);
//! # Ok::<(), sinnet_ops::Error>(())
//! ```

mod activation;
mod argmax;
#[doc(hidden)]
pub mod backend;
mod cpu;
#[doc(hidden)]
pub mod difference;
mod dtype;
mod error;
#[doc(hidden)]
pub mod hash;
mod host;
mod ops;
mod random;
mod reference;
mod sequences;
mod tensor;
mod values;

pub use activation::Activation;
pub use argmax::argmax;
pub use backend::Device;
#[doc(hidden)]
pub use cpu::table;
pub use cpu::threads::{map_in_parallel, num_threads, set_num_threads};
pub use dtype::{DType, Element};
pub use error::{Error, Result};
#[doc(hidden)]
pub use ops::LstmPart;
pub use ops::{
    Attention, DropoutMask, Gradients, LstmGradients, LstmState, Ops, Reduced, Reduction, Winners,
};
pub use random::RandomStream;
pub use sequences::{Padded, Ragged};
pub use tensor::Tensor;

/// Operations that do the work of several layers at once.
#[doc(hidden)]
pub mod fused {
    pub use crate::backend::BlockSupport;
    pub use crate::cpu::fused::*;
    pub use crate::ops::{Block, BlockGradients, BlockState, Norm};
}
