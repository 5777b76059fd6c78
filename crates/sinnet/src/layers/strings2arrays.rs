//! From words to ids, by hashing.

use sinnet_ops::hash::murmur3_32;

use super::Forward;
use crate::config::{Registry, Signature};
use crate::{Backprop, Mode, Model, Node, Sequences, Tensor};

/// The words of each sentence.
type Sentences = Vec<Vec<String>>;

/// Hashes each word of each sentence: a list of `u64` `(words, 1)`.
pub fn strings2arrays() -> Model<Vec<Vec<String>>, Sequences> {
    Model::new("strings2arrays", forward)
}

fn forward(node: &Node, sentences: Sentences, _: Mode) -> Forward<Sentences, Sequences> {
    // Thinc's hash is signed, and its sign fills the upper half.
    let hash = |word: &String| murmur3_32(word.as_bytes(), 0) as i32 as u64;
    let ids: Vec<u64> = sentences.iter().flatten().map(hash).collect();
    let ids = node.ops().upload(&Tensor::new([ids.len(), 1], ids)?)?;
    let lengths: Vec<usize> = sentences.iter().map(Vec::len).collect();
    // Text has no gradient, so it stands in for its own.
    let backprop = move |_| Ok(sentences.clone());
    Ok((Sequences::new(ids, &lengths)?, Backprop::new(backprop)))
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("strings2arrays.v1", Signature::new(), |_| Ok(strings2arrays()));
}
