//! The bridge between Sinnet's models and ONNX.
//!
//! [`export`] writes a model as an ONNX file, and [`onnx_wrapper`] makes a layer of an ONNX model.
//!
//! Both run ONNX models, in ONNX Runtime if it is installed. The default feature `embedded` adds an
//! evaluator for machines without it. Turn the feature off for a much shorter build.
#![forbid(unsafe_code)]

mod export;
mod signature;
mod tensors;
mod wrapper;

#[doc(hidden)]
pub use export::Convert;
pub use export::{ExportOptions, export, to_onnx};
pub use wrapper::{onnx_wrapper, register_layers};
