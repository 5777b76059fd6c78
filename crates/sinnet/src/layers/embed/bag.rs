//! A weighted sum of a table's rows for each example: a linear model over a vocabulary.

use sinnet_ops::table::WeakTable;

use super::{lowered_table, table_layout};
use crate::config::checked::size;
use crate::config::{Registry, Signature};
use crate::initializers::zero_init;
use crate::layers::{Forward, sizes};
use crate::lower::{Op, Traced, Type};
use crate::model::{Gradient, Wanted, Weights};
use crate::{Backprop, DType, Error, Lowering, Mode, Model, Node, Ops, Result, Tensor, Value};

/// Ids `(n)`, a value for each id `(n)`, and the number of ids in each example.
type Bags = (Tensor, Tensor, Tensor);

/// For each example, the sum of the rows of `E` `(nV, nO)` that its ids name, each times its value.
/// It maps ids, values and lengths to `(examples, nO)`. `E` is zero at first.
///
/// An id outside the table is an error. Ids and lengths are read in main memory, from any device.
///
/// ```
/// use sinnet::Tensor;
/// use sinnet::layers::embed_bag;
///
/// let model = embed_bag(1, 3);
/// model.initialize(None, None)?;
/// model.set_param("E", Tensor::new([3, 1], vec![1.0f32, 10.0, 100.0])?)?;
///
/// let ids = Tensor::new([3], vec![0u32, 2, 1])?;
/// let values = Tensor::new([3], vec![2.0f32, 0.5, 1.0])?;
/// let lengths = Tensor::new([2], vec![2, 1])?;
/// assert_eq!(model.predict(&(ids, values, lengths))?.to_vec::<f32>()?, [52.0, 10.0]);
/// # Ok::<(), sinnet::Error>(())
/// ```
pub fn embed_bag(
    n_out: impl Into<Option<usize>>,
    rows: impl Into<Option<usize>>,
) -> Model<Bags, Tensor> {
    Model::new("embed_bag", forward)
        .with_init(init)
        .with_lowering(lower)
        .with_dim("nO", n_out)
        .with_dim("nV", rows)
        .with_param("E", &["nV", "nO"], zero_init())
        .with_table("E", table_layout)
}

fn init(node: &Node, _: Option<&Value>, y: Option<&Value>) -> Result<()> {
    node.infer_dim("nO", y)?;
    node.allocate_params()
}

/// The weights of a forward pass, on which the gradient of the values depends.
enum KeptTable {
    Dense(Tensor),
    Lazy(WeakTable),
}

impl KeptTable {
    fn rows(&self, ops: &Ops, ids: &Tensor) -> Result<Tensor> {
        match self {
            Self::Dense(table) => Ok(ops.gather_add(table, ids)?),
            Self::Lazy(table) => {
                let table = table.upgrade().ok_or_else(|| {
                    Error::invalid(
                        "the table has changed since the forward pass, so the gradient of the values is lost",
                    )
                })?;
                Ok(table.sum_rows(&ops.indexed_picks(table.layout(), ids)?)?)
            }
        }
    }
}

fn forward(node: &Node, (ids, values, lengths): Bags, mode: Mode) -> Forward<Bags, Tensor> {
    let node = node.clone();
    let ops = node.ops();
    let host_ids = mode.keep(ids.to_host()?)?;
    let values = mode.keep(values)?;
    let bag_sizes = sizes(&lengths)?;
    let (y, kept) = match node.table_weights("E")? {
        Weights::Dense(table) => {
            let y = ops.embed_bag(&table, &host_ids, &values, &bag_sizes)?;
            (y, KeptTable::Dense(mode.keep(table)?))
        }
        Weights::Lazy(table) => {
            let y = table.sum_bags(&ops.bags(table.layout(), &host_ids, &values, &bag_sizes)?)?;
            (y, KeptTable::Lazy(table.downgrade()))
        }
    };

    let backprop = move |dy: Tensor, wanted| {
        node.update_table_grad("E", |ops, d_table| match d_table {
            Gradient::Dense(d_table) => {
                Ok(ops.backprop_embed_bag(d_table, &dy, &host_ids, &values, &bag_sizes)?)
            }
            Gradient::Rows(rows) => {
                let bags = ops.bags(rows.layout(), &host_ids, &values, &bag_sizes)?;
                Ok(rows.add_bags(&bags, &dy)?)
            }
        })?;
        // The values are nearly always data, and their gradient costs as much as the rest.
        if wanted == Wanted::Params {
            return Ok(None);
        }
        let found = kept.rows(&ops, &host_ids)?;
        let d_terms = ops.repeat_rows(&dy, &bag_sizes)?;
        let d_values = ops.row_dots(&d_terms, &found)?.reshape(values.shape())?;
        Ok(Some((ops.zeros_like(&ids)?, d_values, ops.zeros_like(&lengths)?)))
    };
    Ok((y, Backprop::on_demand(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let [ids, values, lengths] = x.items()?;
    let table = lowered_table(lowering, node)?;

    let graph = &mut *lowering.graph;
    let ids = ids.tensor()?;
    let values = values.tensor()?;
    let lengths = graph.lengths(lengths.tensor()?)?;
    let float_vector = Type::new(DType::F32, [None]);
    if graph.integer_dims(ids)? != [None] || *graph.type_of(values) != float_vector {
        return Err(Error::invalid(
            "its ids and values must be vectors of integers and of float32",
        ));
    }
    let sums = Type::new(DType::F32, [None, Some(table.width())]);
    Ok(Traced::Tensor(graph.push(Op::EmbedBag(table), [ids, values, lengths], sums)))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = Signature::new().nullable(&["nO", "nV"]);
    registry.register_layer("sinnet.EmbedBag.v1", signature, |args| {
        Ok(embed_bag(size(args, "nO")?, size(args, "nV")?))
    });
}
