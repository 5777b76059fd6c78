//! Pooling: one row for each sequence, from `(rows, width)` to `(sequences, width)`.

use sinnet_ops::Reduction;

use crate::config::{Registry, Signature};
use crate::lower::{Op, Storage, Traced};
use crate::{Backprop, Model, Ragged, Tensor};

/// The sum of each sequence's rows, or zeros if it has none.
pub fn reduce_sum() -> Model<Ragged, Tensor> {
    reduce("reduce_sum", Reduction::Sum)
}

/// The mean of each sequence's rows, or zeros if it has none.
pub fn reduce_mean() -> Model<Ragged, Tensor> {
    reduce("reduce_mean", Reduction::Mean)
}

/// The largest value in each column of each sequence. An empty sequence is an error.
pub fn reduce_max() -> Model<Ragged, Tensor> {
    reduce("reduce_max", Reduction::Max)
}

/// The first row of each sequence. An empty sequence is an error.
pub fn reduce_first() -> Model<Ragged, Tensor> {
    reduce("reduce_first", Reduction::First)
}

/// The last row of each sequence. An empty sequence is an error.
pub fn reduce_last() -> Model<Ragged, Tensor> {
    reduce("reduce_last", Reduction::Last)
}

fn reduce(name: &str, reduction: Reduction) -> Model<Ragged, Tensor> {
    let model = Model::new(name, move |node, x, _| {
        let ops = node.ops();
        let (y, reduced) = ops.reduce(reduction, &x)?;
        Ok((y, Backprop::new(move |dy| Ok(ops.backprop_reduce(&dy, &reduced)?))))
    });
    model.with_lowering(move |lowering, _, x| {
        let (rows, lengths) = x.stored_as(Storage::Ragged)?;
        lowering.graph.matrix_width(rows)?;
        Ok(Traced::Tensor(lowering.graph.push_same_type(Op::Reduce(reduction), &[rows, lengths])))
    })
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("reduce_first.v1", Signature::new(), |_| Ok(reduce_first()));
    registry.register_layer("reduce_last.v1", Signature::new(), |_| Ok(reduce_last()));
    registry.register_layer("reduce_max.v1", Signature::new(), |_| Ok(reduce_max()));
    registry.register_layer("reduce_mean.v1", Signature::new(), |_| Ok(reduce_mean()));
    registry.register_layer("reduce_sum.v1", Signature::new(), |_| Ok(reduce_sum()));
}
