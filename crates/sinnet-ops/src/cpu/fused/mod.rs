//! Kernels that do the work of several operations, on `f32` in main memory.
//!
//! Their intermediate results stay in cache. [`Dense`], [`PackedLstm`] and [`SlotScorer`] serve prediction with fixed
//! weights, which they pack once. They are no part of the backend interface, so other devices run the
//! same work as separate operations. The `block` module is this CPU's kernel for `Ops::block`.

pub(crate) mod block;
mod copies;
mod dense;
mod folded;
mod gelu;
mod lstm;
mod pieces;
mod rows;
mod sides;
mod slots;
mod source;
mod tail;
#[cfg(test)]
mod tests;
mod weights;
mod winograd;

pub use copies::join_rows;
pub use dense::Dense;
pub use folded::Embedding;
pub use lstm::PackedLstm;
pub use rows::RowChoice;
pub use slots::SlotScorer;
pub use source::Source;
pub use tail::Tail;
pub use weights::Rounding;

pub use super::quantized::Precision;
pub use super::recycle::with_short_lived_tensors;
