//! Reads, writes, compares, rewrites, optimizes and exports ONNX models.
//!
//! [`Model`] is an editable graph that loses nothing of a file. [`compare`] says whether two models
//! compute the same thing, and never says yes on no evidence. [`optimize`] simplifies a model with
//! built-in rules and [your own](rewrite), and compares the result with the original.
//! [`export`] writes one of Sinnet's models as ONNX, and [`onnx_wrapper`] makes a layer of an ONNX model.

mod compare;
mod evaluate;
mod export;
mod file;
mod fold;
mod frozen;
mod graph;
mod infer;
mod optimize;
pub mod rewrite;

pub use compare::{
    Args, CompareOptions, Discrepancy, IntoModel, OutputReport, Report, Verdict,
    assert_numerically_equal, compare, generate_inputs, generate_random_inputs,
};
pub use evaluate::{Evaluator, Inputs, OptimizationLevel, Session, Value};
#[doc(hidden)]
pub use evaluate::{Staged, library_in_wheel};
#[doc(hidden)]
pub use export::Convert;
pub use export::{ExportOptions, export, to_onnx};
pub use file::{load_npz, save_npz};
pub use frozen::{onnx_wrapper, register_layers};
pub use graph::{
    Attribute, AttributeValue, DataType, Dim, Element, Function, Graph, Model, Node, Opset,
    SparseTensor, Tensor, Type, ValueInfo,
};
pub use optimize::{Fault, OptimizeOptions, Optimized, built_in_names, optimize};
pub use sinnet::{Error, ErrorKind, Result};
