//! Reads, writes, compares, rewrites and optimizes ONNX models.
//!
//! - [`Model`] is an editable graph. Loading and saving it keeps every field of the file.
//! - [`compare`] says whether two models compute the same thing, or that it could not tell. Its
//!   [`Report`] also says which nodes add the most error, and which model is faster.
//! - [`optimize`] simplifies a model with built-in rules and [your own](rewrite), and compares the
//!   result with the original.
//!
//! An [`Evaluator`] runs the models: ONNX Runtime if it is installed, and otherwise tract. The cargo
//! feature `embedded`, which is on by default, builds tract in. Leave it out for a much shorter build.

mod compare;
mod evaluate;
mod file;
mod fold;
mod graph;
mod infer;
mod npz;
mod optimize;
mod protobuf;
pub mod rewrite;

#[doc(hidden)]
pub use compare::Tolerance;
pub use compare::{
    Args, CompareOptions, Discrepancy, IntoModel, OnProgress, OutputReport, Progress, Report,
    Timing, ValueReport, Verdict, assert_numerically_equal, compare, generate_inputs,
    generate_random_inputs,
};
pub use evaluate::{Evaluator, Inputs, OptimizationLevel, Session, Value};
#[doc(hidden)]
pub use evaluate::{Staged, library_in_wheel};
#[doc(hidden)]
pub use fold::{cast, transpose};
pub use graph::{
    Attribute, AttributeValue, DataType, Dim, Element, Function, Graph, Model, Node, Opset,
    SparseTensor, Tensor, Type, ValueInfo,
};
pub use npz::{load_npz, save_npz};
pub use optimize::{Fault, OptimizeOptions, Optimized, built_in_names, optimize};
pub use sinnet_base::{Error, ErrorKind, Result};
pub use sinnet_ops::difference::Closeness;
