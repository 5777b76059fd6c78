//! Tables of vectors for integer ids.

use sinnet_ops::DropoutMask;

use super::dropout::own_dropout;
use super::{Forward, Index, ints_getitem};
use crate::initializers::{Initializer, uniform_init};
use crate::layers::Kind;
use crate::{Attr, Backprop, Mode, Model, Node, Ops, Result, Tensor, Value};

/// Looks ids up in a table `E` `(nV, nO)`: ids `(...)`, or one column of `(n, k)`, to `(..., nO)`.
///
/// A negative id counts from the end, and one outside the table is an error. That check reads the
/// ids in main memory.
#[derive(Clone, Debug)]
pub struct Embed {
    table: Table,
}

/// Embeds integer ids of any range in a small table `E` `(nV, nO)`: each id is hashed to four
/// rows, which are summed. It maps ids `(n)`, or one column of `(n, k)`, to `(n, nO)`.
///
/// ```
/// use sinnet::Tensor;
/// use sinnet::layers::HashEmbed;
///
/// let embed = HashEmbed::new(8, 100).column(0).build() | HashEmbed::new(4, 50).column(1).build();
/// let ids = Tensor::new([3, 2], vec![7u64, 1, 99_999, 2, 7, 3])?;
/// embed.initialize(&ids, None)?;
/// assert_eq!(embed.predict(&ids)?.shape(), [3, 12]);
/// # Ok::<(), sinnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct HashEmbed {
    table: Table,
    seed: Option<u32>,
}

#[derive(Clone, Debug)]
struct Table {
    n_out: Option<usize>,
    rows: Option<usize>,
    column: Option<usize>,
    dropout: Option<f64>,
    initializer: Initializer,
}

impl Table {
    fn new(n_out: Option<usize>, rows: Option<usize>) -> Self {
        Self { n_out, rows, column: None, dropout: None, initializer: uniform_init(-0.1, 0.1) }
    }

    fn build(self, layer: Model<Tensor, Tensor>) -> Model<Tensor, Tensor> {
        let layer = layer.with_dim("nO", self.n_out).with_dim("nV", self.rows).with_param(
            "E",
            &["nV", "nO"],
            self.initializer,
        );
        if let Some(rate) = self.dropout {
            layer.set_attr("dropout_rate", rate);
        }
        let take = |column: usize| {
            ints_getitem([(..).into(), Index::At(column.try_into().unwrap_or(i64::MAX))])
        };
        self.column
            .map_or(layer.clone(), |column| take(column) >> layer)
            .with_attr("column", self.column)
    }
}

macro_rules! table_options {
    () => {
        /// Reads this column of a matrix of ids. The layer is then a chain that starts with
        /// [`ints_getitem`].
        pub fn column(mut self, column: impl Into<Option<usize>>) -> Self {
            self.table.column = column.into();
            self
        }

        /// In training, drops output columns at this rate, the same ones for the whole batch.
        pub fn dropout(mut self, rate: impl Into<Option<f64>>) -> Self {
            self.table.dropout = rate.into();
            self
        }

        /// Changes where the table's first values come from.
        pub fn initializer(mut self, initializer: Initializer) -> Self {
            self.table.initializer = initializer;
            self
        }
    };
}

impl Embed {
    /// A table of `rows` vectors of width `n_out`, uniform within 0.1 of zero at first.
    pub fn new(n_out: impl Into<Option<usize>>, rows: impl Into<Option<usize>>) -> Self {
        Self { table: Table::new(n_out.into(), rows.into()) }
    }

    table_options!();

    /// The layer.
    pub fn build(self) -> Model<Tensor, Tensor> {
        let layer = Model::new("embed", embed_forward).of_kind(Kind::Embed);
        self.table.build(
            layer.with_init(|node, _, y| {
                node.infer_dim("nO", y).and_then(|()| node.allocate_params())
            }),
        )
    }
}

impl HashEmbed {
    /// A table of `rows` vectors of width `n_out`, uniform within 0.1 of zero at first.
    pub fn new(n_out: usize, rows: usize) -> Self {
        Self { table: Table::new(Some(n_out), Some(rows)), seed: None }
    }

    /// Sets the seed of the hash. Without one, initializing draws it, and it is saved as any attr.
    pub fn seed(self, seed: impl Into<Option<u32>>) -> Self {
        Self { seed: seed.into(), ..self }
    }

    table_options!();

    /// The layer.
    pub fn build(self) -> Model<Tensor, Tensor> {
        let layer = Model::new("hashembed", hash_embed_forward)
            .of_kind(Kind::HashEmbed)
            .with_init(hash_embed_init);
        let layer = ["nO", "nV", "nI"].iter().fold(layer, |layer, dim| layer.with_dim(dim, None));
        let column = self.table.column;
        self.table.build(layer.with_attr("column", column).with_attr("seed", self.seed))
    }
}

fn hash_embed_init(node: &Node, _: Option<&Value>, _: Option<&Value>) -> Result<()> {
    if node.maybe_get_attr("seed") == Some(Attr::Nil) {
        node.set_attr("seed", node.random().below(1 << 31));
    }
    node.allocate_params()
}

fn embed_forward(node: &Node, ids: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let table = node.get_param("E")?;
    let flat = mode.keep(ids.reshape([ids.len()])?.to_host()?)?;
    let rows = node.ops().gather_add(&table, &flat)?;
    let y = rows.reshape([ids.shape(), &[rows.width()]].concat())?;
    finish(node, ids, y, mode, move |ops, d_table, dy| {
        ops.scatter_add(d_table, &flat, &dy.reshape([flat.len(), dy.width()])?)
    })
}

fn hash_embed_forward(node: &Node, ids: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let table = node.get_param("E")?;
    if node.maybe_get_attr("seed") == Some(Attr::Nil) {
        return Err(crate::Error::invalid("it has no seed: give it one, or initialize it"));
    }
    let seed = node.get_attr("seed")?;
    let ids = mode.keep(ids)?;
    let y = node.ops().hash_embed(&table, &ids, seed)?;
    finish(node, ids.clone(), y, mode, move |ops, d_table, dy| {
        ops.backprop_hash_embed(d_table, dy, &ids, seed)
    })
}

/// Applies dropout to the vectors `y`. The callback passes their gradient to `scatter`.
fn finish(
    node: &Node,
    ids: Tensor,
    y: Tensor,
    mode: Mode,
    scatter: impl Fn(&Ops, &mut Tensor, &Tensor) -> sinnet_ops::Result<()> + Send + Sync + 'static,
) -> Forward<Tensor, Tensor> {
    let (node, masked) = (node.clone(), own_dropout(node, mode, DropoutMask::whole_columns)?);
    let y = masked(y)?;
    let backprop = move |dy| {
        let dy = masked(dy)?;
        node.update_grad("E", |ops, d_table| Ok(scatter(ops, d_table, &dy)?))?;
        Ok(node.ops().zeros_like(&ids)?)
    };
    Ok((y, Backprop::new(backprop)))
}
