//! The lowered graph: what a model computes, as a list of coarse operations.
//!
//! *Lowering* turns a tree of layers into such a [`Graph`], for one kind of input. Compiled plans
//! run the graph, the exporter writes it as ONNX, and training searches it for fast paths.
//!
//! Each layer lowers itself, by the function that it gave to
//! [`with_lowering`](crate::Model::with_lowering). That function gets a [`Traced`] in place of real
//! data, and adds steps through the methods of [`Graph`], which check their types.

mod build;
mod graph;
mod op;
pub(crate) mod optimize;
mod sequences;
mod traced;

pub(crate) use build::expect_shape;
pub use graph::{Graph, Id, Step, Type};
pub use op::{Indexing, Op};
pub use traced::{Storage, Traced};
