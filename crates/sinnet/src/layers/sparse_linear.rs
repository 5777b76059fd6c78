//! A linear model over hashed features, such as a text's n-grams.

use sinnet_ops::Reduction;
use sinnet_ops::hash::murmur3_32;
use sinnet_ops::table::{Layout, Picks};

use super::Forward;
use super::form::sizes;
use crate::config::checked::{count, size};
use crate::config::{Registry, Signature};
use crate::initializers::zero_init;
use crate::lower::{Indexing, Op, Traced, Type, expect_shape};
use crate::model::{Gradient, State, Weights};
use crate::{
    Attr, Backprop, DType, Error, Lowering, Mode, Model, Node, Ops, Ragged, Result, Tensor, Value,
};

/// Integer keys `(n)`, their values `(n)`, and the number of keys in each example.
type Features = (Tensor, Tensor, Tensor);

/// A linear model over keys of any range: each is hashed to two of `length` weights for each class.
/// It maps keys, values and lengths to `(examples, nO)`. `W` is `(nO * length)`, and zero at first.
///
/// This is Thinc's `SparseLinear.v2`. Keys and lengths are read in main memory, from any device.
pub fn sparse_linear(n_out: impl Into<Option<usize>>, length: usize) -> Model<Features, Tensor> {
    let weights_shape = |dims: &[usize]| vec![dims[0].saturating_mul(dims[1])];
    Model::new("sparse_linear", forward)
        .with_init(init)
        .with_lowering(lower)
        .with_dim("nO", n_out)
        .with_dim("length", length)
        .with_shaped_param("W", &["nO", "length"], weights_shape, zero_init())
        .with_table("W", table_layout)
        .with_param("b", &["nO"], zero_init())
        .with_attr("v1_indexing", false)
}

/// [`sparse_linear`] with the indexing of Thinc's first version, in which classes share weights and
/// most are never used. It serves to run stored models.
pub fn sparse_linear_v1(n_out: impl Into<Option<usize>>, length: usize) -> Model<Features, Tensor> {
    sparse_linear(n_out, length).with_attr("v1_indexing", true)
}

/// `W` as a table with a row for each bucket, and a column for each class. The first version has no
/// such rows, since its classes overlap.
fn table_layout(state: &State, _: &[usize]) -> Option<Layout> {
    if state.attrs.get("v1_indexing") != Some(&Attr::Bool(false)) {
        return None;
    }
    let rows = state.get_dim("length").ok()?;
    let width = state.get_dim("nO").ok()?;
    Some(Layout { rows, width, is_by_column: true })
}

fn init(node: &Node, _: Option<&Value>, y: Option<&Value>) -> Result<()> {
    node.infer_dim("nO", y)?;
    node.allocate_params()
}

fn forward(node: &Node, features: Features, mode: Mode) -> Forward<Features, Tensor> {
    let (keys, values, lengths) = features;
    if keys.shape() != [keys.len()] || values.shape() != keys.shape() {
        let shapes = format!("{:?} and {:?}", keys.shape(), values.shape());
        return Err(Error::mismatch("keys and values of one shape [n]", shapes));
    }
    let node = node.clone();
    let ops = node.ops();
    let values = mode.keep(values)?;
    let w = node.table_weights("W")?;
    let b = node.get_param("b")?;
    let indexing = indexing_of(&node)?;
    let buckets = buckets_of(indexing, &keys)?;

    let found = match w {
        // As a table of one column, `W` can be read with the operations of an embedding.
        Weights::Dense(w) => {
            ops.gather_add(&w.reshape([w.len(), 1])?, &positions_of(indexing, &buckets)?)?
        }
        Weights::Lazy(table) => table.sum_rows(&Picks::new(buckets.clone()))?,
    };
    let key_weights = found.reshape([keys.len(), b.len()])?;
    let terms = Ragged::new(ops.scale_rows(&key_weights, &values)?, sizes(&lengths)?)?;
    let (sums, reduced) = ops.reduce(Reduction::Sum, &terms)?;
    let y = ops.add(&sums, &b)?;

    let backprop = move |dy| {
        let d_terms = ops.backprop_reduce(&dy, &reduced)?;
        let d_found = ops.scale_rows(d_terms.data(), &values)?;
        node.inc_grad("b", &ops.sum_rows(&dy)?)?;
        node.update_table_grad("W", |ops, d_w| match d_w {
            Gradient::Dense(d_w) => scatter(ops, d_w, &positions_of(indexing, &buckets)?, &d_found),
            Gradient::Rows(rows) => Ok(rows.add(&Picks::new(buckets.clone()), &d_found)?),
        })?;
        let d_values = ops.row_dots(d_terms.data(), &key_weights)?.reshape(values.shape())?;
        Ok((ops.zeros_like(&keys)?, d_values, ops.zeros_like(&lengths)?))
    };
    Ok((y, Backprop::new(backprop)))
}

/// Adds each value of `d_found` to its two `positions` in the dense gradient `d_w`.
fn scatter(ops: &Ops, d_w: &mut Tensor, positions: &Tensor, d_found: &Tensor) -> Result<()> {
    let d_found = d_found.reshape([positions.rows(), 1])?;
    let weight_count = d_w.len();
    // Each reshape replaces the only handle, so the values change in place.
    *d_w = d_w.reshape([weight_count, 1])?;
    let added = ops.scatter_add(d_w, positions, &d_found);
    *d_w = d_w.reshape([weight_count])?;
    Ok(added?)
}

fn indexing_of(node: &Node) -> Result<Indexing> {
    let classes = node.get_dim("nO")?;
    let length = node.get_dim("length")?;
    if length == 0 {
        return Err(Error::mismatch("a length of 1 or more", 0));
    }
    Ok(Indexing { classes, length, is_v1: node.get_attr("v1_indexing")? })
}

/// The two positions in `W` for each key and class: `(keys * nO, 2)`.
pub(crate) fn weight_positions(indexing: Indexing, keys: &Tensor) -> Result<Tensor> {
    positions_of(indexing, &buckets_of(indexing, keys)?)
}

/// The two buckets that each key is hashed to.
fn buckets_of(indexing: Indexing, keys: &Tensor) -> Result<Vec<[u32; 2]>> {
    let Indexing { length, is_v1, .. } = indexing;
    let bucket = |hash: usize| if is_v1 { hash & (length - 1) } else { hash % length };
    let mut buckets = Vec::new();
    for key in keys.to_integers()? {
        let bytes = (key as u64).to_le_bytes();
        buckets.push([0, 1].map(|seed| bucket(murmur3_32(&bytes, seed) as usize) as u32));
    }
    Ok(buckets)
}

/// [`weight_positions`] for the keys that have these `buckets`.
fn positions_of(indexing: Indexing, buckets: &[[u32; 2]]) -> Result<Tensor> {
    let Indexing { classes, length, is_v1 } = indexing;
    // In the first version the classes of a key are neighbours. In the second each has its own range.
    let class_stride = if is_v1 { 1 } else { length };
    let mut positions = Vec::new();
    for pair in buckets {
        let of_class =
            |class: usize| pair.map(|bucket| (bucket as usize + class * class_stride) as u32);
        positions.extend((0..classes).flat_map(of_class));
    }
    Ok(Tensor::new([positions.len() / 2, 2], positions)?)
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let [keys, values, lengths] = x.items()?;
    let indexing = indexing_of(node)?;
    let weights = lowering.param(node, "W")?;
    let bias = lowering.param(node, "b")?;
    expect_shape(&weights, &[indexing.classes.saturating_mul(indexing.length)])?;

    let graph = &mut *lowering.graph;
    let keys = keys.tensor()?;
    let values = values.tensor()?;
    let lengths = graph.lengths(lengths.tensor()?)?;
    let float_vector = Type::new(DType::F32, [None]);
    if graph.integer_dims(keys)? != [None] || *graph.type_of(values) != float_vector {
        return Err(Error::invalid(
            "its keys and values must be vectors of integers and of float32",
        ));
    }
    let scores = Type::new(DType::F32, [None, Some(indexing.classes)]);
    let key_weights = graph.push(Op::SparseWeights { weights, indexing }, [keys], scores);
    let terms = graph.push_same_type(Op::ScaleRows, &[key_weights, values]);
    let sums = graph.push_same_type(Op::Reduce(Reduction::Sum), &[terms, lengths]);
    Ok(Traced::Tensor(graph.add_bias(sums, bias)?))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = Signature::new().nullable(&["nO"]).optional("length", 1 << 18);
    registry.register_layer("SparseLinear.v1", signature.clone(), |args| {
        Ok(sparse_linear_v1(size(args, "nO")?, count(args, "length")?))
    });
    registry.register_layer("SparseLinear.v2", signature, |args| {
        Ok(sparse_linear(size(args, "nO")?, count(args, "length")?))
    });
}
