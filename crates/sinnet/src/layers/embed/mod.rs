//! Tables of vectors for integer ids, and what they share.

mod bag;
mod hashed;
mod plain;

pub use bag::embed_bag;
pub use hashed::HashEmbed;
pub use plain::Embed;

use sinnet_ops::table::Layout;

use super::dropout::OwnDropout;
use super::{Forward, ints_getitem};
use crate::config::checked::Rate;
use crate::config::{Arguments, Registry};
use crate::index::column_index;
use crate::initializers::{Initializer, uniform_init};
use crate::lower::expect_shape;
use crate::model::{Gradient, State, Weights};
use crate::{Backprop, DType, Lowering, Mode, Model, Node, Ops, Result, Tensor};

/// The settings of a table.
#[derive(Clone, Debug)]
struct Table {
    n_out: Option<usize>,
    rows: Option<usize>,
    column: Option<usize>,
    dropout: Option<f64>,
    initializer: Initializer,
}

impl Table {
    /// The arguments that [`configure`](Self::configure) reads.
    const ARGUMENTS: [&str; 3] = ["column", "initializer", "dropout"];

    fn new(n_out: Option<usize>, rows: Option<usize>) -> Self {
        Self { n_out, rows, column: None, dropout: None, initializer: uniform_init(-0.1, 0.1) }
    }

    fn configure(&mut self, args: &Arguments<'_>) -> Result<()> {
        self.column = args.get("column")?;
        if let Some(Rate(rate)) = args.get("dropout")? {
            self.dropout = Some(rate);
        }
        if let Some(initializer) = args.get("initializer")? {
            self.initializer = initializer;
        }
        Ok(())
    }

    /// Gives `layer` the table `E`, and puts the choice of a column in front of it.
    fn build(self, layer: Model<Tensor, Tensor>) -> Model<Tensor, Tensor> {
        let mut model = layer
            .with_dim("nO", self.n_out)
            .with_dim("nV", self.rows)
            .with_param("E", &["nV", "nO"], self.initializer)
            .with_table("E", table_layout);
        if let Some(rate) = self.dropout {
            model.set_attr("dropout_rate", rate);
        }
        if let Some(column) = self.column {
            let column = i64::try_from(column).unwrap_or(i64::MAX);
            model = ints_getitem(column_index(column)) >> model;
        }
        model.with_attr("column", self.column)
    }
}

fn table_layout(_: &State, shape: &[usize]) -> Option<Layout> {
    let &[rows, width] = shape else { return None };
    Some(Layout { rows, width, is_by_column: false })
}

/// The builder methods that `Embed` and `HashEmbed` have, for a struct with a field `table`.
macro_rules! table_settings {
    () => {
        /// Reads this column of a matrix of ids. The layer is then a chain that starts with
        /// [`ints_getitem`](crate::layers::ints_getitem).
        pub fn column(mut self, column: impl Into<Option<usize>>) -> Self {
            self.table.column = column.into();
            self
        }

        /// In training, drops output columns at this rate, the same ones for the whole batch.
        pub fn dropout(mut self, rate: impl Into<Option<f64>>) -> Self {
            self.table.dropout = rate.into();
            self
        }

        /// Changes where the first values of the table come from.
        pub fn initializer(mut self, initializer: Initializer) -> Self {
            self.table.initializer = initializer;
            self
        }
    };
}
use table_settings;

/// Ends a forward pass that found the `vectors` of `ids`, by applying the layer's dropout.
///
/// The callback has `scatter` add the vectors' gradient to the table's.
fn finish_forward(
    node: &Node,
    ids: Tensor,
    vectors: Tensor,
    mode: Mode,
    scatter: impl Fn(&Ops, &mut Gradient, &Tensor) -> sinnet_ops::Result<()> + Send + Sync + 'static,
) -> Forward<Tensor, Tensor> {
    let node = node.clone();
    // Equal ids keep equal vectors under this mask, so training may compute each only once.
    let dropout = OwnDropout::draw(&node, mode)?.whole_columns();
    let y = dropout.apply(vectors)?;
    let backprop = move |dy| {
        let d_vectors = dropout.apply(dy)?;
        node.update_table_grad("E", |ops, d_table| Ok(scatter(ops, d_table, &d_vectors)?))?;
        Ok(node.ops().zeros_like(&ids)?)
    };
    Ok((y, Backprop::new(backprop)))
}

/// The table, for a lowered graph.
fn lowered_table(lowering: &Lowering<'_>, node: &Node) -> Result<Tensor> {
    // A search for patterns reads only the table's width, so no row is brought up to date for it.
    if lowering.is_for_training()
        && let Weights::Lazy(table) = node.table_weights("E")?
    {
        return Ok(node.ops().zeros([1, table.layout().width], DType::F32)?);
    }
    let table = lowering.param(node, "E")?;
    expect_shape(&table, &[table.rows(), table.width()])?;
    Ok(table)
}

pub(super) fn register(registry: &mut Registry) {
    bag::register(registry);
    hashed::register(registry);
    plain::register(registry);
}
