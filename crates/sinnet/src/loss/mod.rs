//! Losses, with Thinc's conventions.
//!
//! Cross-entropy takes probabilities, and gives the gradient at the softmax's logits: the
//! [`softmax`](crate::layers::softmax) layer passes it through. Except for
//! [`CosineDistance`], the number that is reported as the loss is the sum of the gradient's squares.
//! It shows progress, but is not the function that is minimized.
//!
//! A loss runs on the device of its guesses. Labels may be anywhere.

mod cross_entropy;
mod distance;
mod labels;

pub use cross_entropy::{CategoricalCrossentropy, SequenceCategoricalCrossentropy};
pub use distance::{CosineDistance, L2Distance};
pub use labels::Labels;
