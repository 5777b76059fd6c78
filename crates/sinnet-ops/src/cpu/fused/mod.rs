//! Kernels that do the work of several operations, on `f32` in main memory.
//!
//! They are no part of the backend interface: every other device runs the same work unfused.

pub(crate) mod block;
mod copies;
mod dense;
mod lstm;
mod rows;
mod winograd;

pub use copies::join_rows;
pub use dense::{Dense, Source, Tail};
pub use lstm::PackedLstm;
pub use rows::RowChoice;
