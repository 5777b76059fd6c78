//! A table with a row for each id.

use super::{Table, finish_forward, lowered_table, table_settings};
use crate::config::checked::size;
use crate::config::{Registry, Signature};
use crate::initializers::Initializer;
use crate::layers::Forward;
use crate::lower::{Op, Traced, Type};
use crate::model::{Gradient, Weights};
use crate::{DType, Lowering, Mode, Model, Node, Result, Tensor, Value};

/// Looks ids up in a table `E` `(nV, nO)`: ids `(...)`, or one column of `(n, k)`, to `(..., nO)`.
///
/// A negative id counts from the end, and one outside the table is an error. That check reads the
/// ids in main memory.
#[derive(Clone, Debug)]
pub struct Embed {
    table: Table,
}

impl Embed {
    /// A table of `rows` vectors of width `n_out`, uniform within 0.1 of zero at first.
    pub fn new(n_out: impl Into<Option<usize>>, rows: impl Into<Option<usize>>) -> Self {
        Self { table: Table::new(n_out.into(), rows.into()) }
    }

    table_settings!();

    /// The layer.
    pub fn build(self) -> Model<Tensor, Tensor> {
        let layer = Model::new("embed", forward).with_init(init).with_lowering_for_training(lower);
        self.table.build(layer)
    }
}

fn init(node: &Node, _: Option<&Value>, y: Option<&Value>) -> Result<()> {
    node.infer_dim("nO", y)?;
    node.allocate_params()
}

fn forward(node: &Node, ids: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let table = node.table_weights("E")?;
    let flat_ids = mode.keep(ids.reshape([ids.len()])?.to_host()?)?;
    let ops = node.ops();
    let rows = match table {
        Weights::Dense(table) => ops.gather_add(&table, &flat_ids)?,
        Weights::Lazy(table) => table.sum_rows(&ops.indexed_picks(table.layout(), &flat_ids)?)?,
    };
    let vectors = rows.reshape([ids.shape(), &[rows.width()]].concat())?;
    finish_forward(node, ids, vectors, mode, move |ops, d_table, d_vectors| {
        let d_rows = d_vectors.reshape([flat_ids.len(), d_vectors.width()])?;
        match d_table {
            Gradient::Dense(d_table) => ops.scatter_add(d_table, &flat_ids, &d_rows),
            Gradient::Rows(rows) => {
                rows.add(&ops.indexed_picks(rows.layout(), &flat_ids)?, &d_rows)
            }
        }
    })
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let table = lowered_table(lowering, node)?;
    let ids = x.tensor()?;
    let mut dims = lowering.graph.integer_dims(ids)?.to_vec();
    dims.push(Some(table.width()));
    Ok(Traced::Tensor(lowering.graph.push(Op::Embed(table), [ids], Type::new(DType::F32, dims))))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = Signature::new().nullable(&["nO", "nV"]).nullable(&Table::ARGUMENTS);
    registry.register_layer("Embed.v1", signature, |args| {
        let mut embed = Embed::new(size(args, "nO")?, size(args, "nV")?);
        embed.table.configure(args)?;
        Ok(embed.build())
    });
}
