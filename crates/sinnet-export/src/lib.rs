//! Exporting Sinnet's models to ONNX, and using ONNX models as layers.
//!
//! [`export`] writes a model as an ONNX file, and [`onnx_wrapper`] makes a layer of an ONNX model.
//!
//! Both need to run ONNX models, since an export is checked against the original. They use ONNX
//! Runtime if it is installed, and otherwise tract, which the default feature `embedded` compiles in.
//! Turn that feature off for a much shorter build.
#![forbid(unsafe_code)]

mod export;
mod signature;
mod tensors;
mod wrapper;

#[doc(hidden)]
pub use export::Convert;
pub use export::{ExportOptions, export, to_onnx};
pub use wrapper::{onnx_wrapper, register_layers};
