//! Losses, with Thinc's conventions.
//!
//! Cross-entropy takes probabilities, and gives the gradient at the softmax's logits: the
//! [`softmax`](crate::layers::softmax) layer passes it through. Apart from the cosine, the reported
//! loss is the sum of the gradient's squares, a measure of progress rather than the loss itself.
//!
//! A loss runs on the device of its guesses. Labels may be anywhere.

mod cross_entropy;
mod distance;

pub use cross_entropy::{CategoricalCrossentropy, Labels, SequenceCategoricalCrossentropy};
pub use distance::{CosineDistance, L2Distance};
