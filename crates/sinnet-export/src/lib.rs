//! The bridge between Sinnet's models and ONNX.
//!
//! [`export`] writes a model as an ONNX file, and [`onnx_wrapper`] makes a layer of an ONNX model.
#![forbid(unsafe_code)]

mod export;
mod wrapper;

#[doc(hidden)]
pub use export::Convert;
pub use export::{ExportOptions, export, to_onnx};
pub use wrapper::{onnx_wrapper, register_layers};
