//! The layers that spaCy adds to Thinc's. They have spaCy's names, dims, params and attrs.
//!
//! In spaCy, the layers at a network's start read `Doc`s. Here they read the tensors of an [`Input`],
//! which `network` makes of the documents. So the whole tree can be lowered, and a plan sees that
//! the embeddings and the word vectors depend on one row of ids.

mod encoder;
mod extract_features;
mod extract_ngrams;
mod extract_spans;
mod input;
mod listener;
mod precomputable_affine;
mod static_vectors;

pub(crate) use encoder::{
    PRETRAINED_ENCODER, attach_encoder, attached_encoder, find_encoder_layer, pretrained_encoder,
    saved_encoder,
};
pub(crate) use extract_features::{EXTRACT_FEATURES, bind_columns, extract_features};
pub(crate) use extract_ngrams::{EXTRACT_NGRAMS, extract_ngrams};
pub(crate) use extract_spans::extract_spans;
pub(crate) use input::Input;
pub(crate) use listener::{TOK2VEC_LISTENER, listener};
pub(crate) use precomputable_affine::precomputable_affine;
use sinnet::lower::Id;
use sinnet::{Backprop, DType, Lowering, Node, Ops, Result, Tensor};
pub(crate) use static_vectors::{STATIC_VECTORS, VectorSource, bind_vectors, static_vectors};

/// What a forward function returns.
type Forward<In, Out> = Result<(Out, Backprop<In, Out>)>;

/// `x Wᵀ`, where all axes of the layer's param `W` but the last make up its rows.
fn multiply(node: &Node, x: Tensor) -> Forward<Tensor, Tensor> {
    let node = node.clone();
    let ops = node.ops();
    let weights = node.get_param("W")?;
    let (matrix, zeros) = as_affine(&ops, &weights)?;
    let y = ops.affine(&x, &matrix, &zeros)?;
    let backprop = move |dy: Tensor| {
        let gradients = ops.backprop_affine(&dy, &x, &matrix)?;
        node.inc_grad("W", &gradients.weights.reshape(weights.shape())?)?;
        Ok(gradients.input)
    };
    Ok((y, Backprop::new(backprop)))
}

/// The step of [`multiply`].
fn lower_multiply(lowering: &mut Lowering<'_>, node: &Node, x: Id) -> Result<Id> {
    let (matrix, zeros) = as_affine(&Ops::cpu(), &lowering.param(node, "W")?)?;
    lowering.graph.affine(x, &matrix, &zeros)
}

/// `weights` as a matrix, and a bias of zeros for it.
fn as_affine(ops: &Ops, weights: &Tensor) -> Result<(Tensor, Tensor)> {
    let rows = weights.len() / weights.width().max(1);
    Ok((weights.reshape([rows, weights.width()])?, ops.zeros([rows], DType::F32)?))
}
