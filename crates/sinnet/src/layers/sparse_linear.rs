use sinnet_ops::Reduction;
use sinnet_ops::hash::murmur3_32;

use super::Forward;
use super::convert::sizes;
use crate::initializers::zero_init;
use crate::layers::Kind;
use crate::{Backprop, Error, Mode, Model, Node, Ragged, Result, Tensor};

/// Integer keys `(n)`, their values `(n)`, and the number of keys in each example.
type Features = (Tensor, Tensor, Tensor);

/// A linear model over keys of any range: each is hashed to two of `length` weights for each class.
/// It maps keys, values and lengths to `(examples, nO)`. `W` is `(nO * length)`, and zero at first.
///
/// This is Thinc's `SparseLinear.v2`. Keys and lengths are read in main memory, from any device.
pub fn sparse_linear(n_out: impl Into<Option<usize>>, length: usize) -> Model<Features, Tensor> {
    Model::new("sparse_linear", forward)
        .of_kind(Kind::SparseLinear)
        .with_init(|node, _, y| node.infer_dim("nO", y).and_then(|()| node.allocate_params()))
        .with_dim("nO", n_out)
        .with_dim("length", length)
        .with_shaped_param(
            "W",
            &["nO", "length"],
            |dims| vec![dims[0].saturating_mul(dims[1])],
            zero_init(),
        )
        .with_param("b", &["nO"], zero_init())
        .with_attr("v1_indexing", false)
}

/// [`sparse_linear`] with the indexing of Thinc's first version, in which classes share weights and
/// most are never used. It serves to run stored models.
pub fn sparse_linear_v1(n_out: impl Into<Option<usize>>, length: usize) -> Model<Features, Tensor> {
    sparse_linear(n_out, length).with_attr("v1_indexing", true)
}

/// How a key finds its weights in `W`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Indexing {
    pub classes: usize,
    pub length: usize,
    pub is_v1: bool,
}

pub(crate) fn indexing(node: &Node) -> Result<Indexing> {
    match (node.get_dim("nO")?, node.get_dim("length")?) {
        (_, 0) => Err(Error::mismatch("a length of 1 or more", 0)),
        (classes, length) => Ok(Indexing { classes, length, is_v1: node.get_attr("v1_indexing")? }),
    }
}

/// The two positions in `W` for each key and class: `(keys * nO, 2)`.
pub(crate) fn positions(
    Indexing { classes, length, is_v1 }: Indexing,
    keys: &Tensor,
) -> Result<Tensor> {
    let mut positions = Vec::new();
    for key in keys.to_integers()? {
        let hashes = [0, 1].map(|seed| murmur3_32(&(key as u64).to_le_bytes(), seed) as usize);
        let (starts, stride) = match is_v1 {
            true => (hashes.map(|hash| hash & (length - 1)), 1),
            false => (hashes.map(|hash| hash % length), length),
        };
        positions.extend(
            (0..classes).flat_map(|class| starts.map(|start| (start + class * stride) as u32)),
        );
    }
    Ok(Tensor::new([positions.len() / 2, 2], positions)?)
}

fn forward(
    node: &Node,
    (keys, values, lengths): Features,
    mode: Mode,
) -> Forward<Features, Tensor> {
    if keys.shape() != [keys.len()] || values.shape() != keys.shape() {
        return Err(Error::mismatch(
            "keys and values of one shape [n]",
            format!("{:?} and {:?}", keys.shape(), values.shape()),
        ));
    }
    let values = mode.keep(values)?;
    let (node, ops, w, b) = (node.clone(), node.ops(), node.get_param("W")?, node.get_param("b")?);
    let (positions, column) = (positions(indexing(&node)?, &keys)?, [w.len(), 1]);
    let weights =
        ops.gather_add(&w.reshape(column)?, &positions)?.reshape([keys.len(), b.len()])?;
    let terms = Ragged::new(ops.scale_rows(&weights, &values)?, sizes(&lengths)?)?;
    let (sums, reduced) = ops.reduce(Reduction::Sum, &terms)?;
    let y = ops.add(&sums, &b)?;
    let backprop = move |dy| {
        let d_terms = ops.backprop_reduce(&dy, &reduced)?;
        let d_weights = ops.scale_rows(d_terms.data(), &values)?.reshape([positions.rows(), 1])?;
        node.inc_grad("b", &ops.sum_rows(&dy)?)?;
        node.update_grad("W", |ops, d_w| {
            // The old handle is dropped at once, so the values change in place.
            *d_w = d_w.reshape(column)?;
            let added = ops.scatter_add(d_w, &positions, &d_weights);
            *d_w = d_w.reshape([column[0]])?;
            Ok(added?)
        })?;
        let d_values = ops.row_dots(d_terms.data(), &weights)?.reshape(values.shape())?;
        Ok((ops.zeros_like(&keys)?, d_values, ops.zeros_like(&lengths)?))
    };
    Ok((y, Backprop::new(backprop)))
}
