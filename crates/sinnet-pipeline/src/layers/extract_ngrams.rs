//! The bag of n-grams of each text.

use sinnet::{Backprop, Model, Tensor};
use sinnet_text::string_id;

use super::input::{Input, TracedInput, required};

pub(crate) const EXTRACT_NGRAMS: &str = "extract_ngrams";

/// The keys, counts and lengths that `sparse_linear` takes, for runs of up to `ngram_size` words.
pub(crate) fn extract_ngrams(ngram_size: usize) -> Model<Input, (Tensor, Tensor, Tensor)> {
    let layer = Model::new(EXTRACT_NGRAMS, |_, x: Input, _| {
        Ok((required(&x.ngrams, "n-grams")?, Backprop::new(move |_| x.zero_gradient())))
    });
    layer
        .with_lowering(|_, _, x| Ok(TracedInput::of(&x)?.ngrams.clone()))
        .with_attr("ngram_size", ngram_size)
        .with_attr("attr", string_id("ORTH"))
}
