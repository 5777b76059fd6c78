//! The first half of a parser's hidden layer, which does not depend on the parser's state.

use sinnet::initializers::{normal_init, zero_init};
use sinnet::lower::Traced;
use sinnet::{Model, Tensor};

use super::{lower_multiply, multiply};

/// What each token would add to a maxout in each of `slots` roles, such as being on top of the stack:
/// `(tokens, nI)` to `(tokens, nF * nO * nP)`, with `W` `(nF, nO, nP, nI)`.
///
/// The steps of the parser use the other two params: the maxout's bias `b` `(nO, nP)`, and `pad`
/// `(1, nF, nO, nP)`, which stands in for the products of a slot that has no token.
pub(crate) fn precomputable_affine(
    n_out: Option<usize>,
    n_in: usize,
    slots: usize,
    pieces: usize,
) -> Model<Tensor, Tensor> {
    let with_leading_one = |dims: &[usize]| [&[1], dims].concat();
    // With these weights, the sum over all slots has the variance of an input.
    let first_weights = normal_init(1.0 / (slots as f64 * n_in as f64).sqrt());
    Model::new("precomputable_affine", |node, x, _| multiply(node, x))
        .with_lowering(|lowering, node, x| {
            Ok(Traced::Tensor(lower_multiply(lowering, node, x.tensor()?)?))
        })
        .with_dim("nO", n_out)
        .with_dim("nI", n_in)
        .with_dim("nF", slots)
        .with_dim("nP", pieces)
        .with_param("W", &["nF", "nO", "nP", "nI"], first_weights)
        .with_param("b", &["nO", "nP"], zero_init())
        .with_shaped_param("pad", &["nF", "nO", "nP"], with_leading_one, normal_init(1.0))
}
