//! A small table whose rows are shared by hashing.

use super::{Table, finish_forward, lowered_table, table_settings};
use crate::config::Registry;
use crate::config::checked::{count, required};
use crate::initializers::Initializer;
use crate::layers::Forward;
use crate::lower::{Op, Traced, Type};
use crate::model::{Gradient, Weights};
use crate::{Attr, DType, Error, Lowering, Mode, Model, Node, Result, Tensor, Value};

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

impl HashEmbed {
    /// A table of `rows` vectors of width `n_out`, uniform within 0.1 of zero at first.
    pub fn new(n_out: usize, rows: usize) -> Self {
        Self { table: Table::new(Some(n_out), Some(rows)), seed: None }
    }

    /// Sets the seed of the hash. Without one, initializing draws it, and it is saved as any attr.
    pub fn seed(self, seed: impl Into<Option<u32>>) -> Self {
        Self { seed: seed.into(), ..self }
    }

    table_settings!();

    /// The layer.
    pub fn build(self) -> Model<Tensor, Tensor> {
        // The dims and attrs are declared here so that they have the order of Thinc's files.
        let layer = Model::new("hashembed", forward)
            .with_init(init)
            .with_lowering_for_training(lower)
            .with_dim("nO", None)
            .with_dim("nV", None)
            .with_dim("nI", None)
            .with_attr("column", self.table.column)
            .with_attr("seed", self.seed);
        self.table.build(layer)
    }
}

fn init(node: &Node, _: Option<&Value>, _: Option<&Value>) -> Result<()> {
    if lacks_seed(node) {
        node.set_attr("seed", node.random().below(1 << 31));
    }
    node.allocate_params()
}

fn lacks_seed(node: &Node) -> bool {
    node.maybe_get_attr("seed") == Some(Attr::Nil)
}

fn forward(node: &Node, ids: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let table = node.table_weights("E")?;
    if lacks_seed(node) {
        return Err(Error::invalid("it has no seed: give it one, or initialize it"));
    }
    let seed = node.get_attr("seed")?;
    let ids = mode.keep(ids)?;
    let ops = node.ops();
    let vectors = match table {
        Weights::Dense(table) => ops.hash_embed(&table, &ids, seed)?,
        Weights::Lazy(table) => table.sum_rows(&ops.hashed_picks(table.layout(), &ids, seed)?)?,
    };
    finish_forward(node, ids.clone(), vectors, mode, move |ops, d_table, d_vectors| match d_table {
        Gradient::Dense(d_table) => ops.backprop_hash_embed(d_table, d_vectors, &ids, seed),
        Gradient::Rows(rows) => rows.add(&ops.hashed_picks(rows.layout(), &ids, seed)?, d_vectors),
    })
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let table = lowered_table(lowering, node)?;
    let graph = &mut *lowering.graph;
    let ids = graph.id_vector(x.tensor()?)?;
    let seed = node.get_attr("seed")?;
    let output = Type::new(DType::F32, [graph.type_of(ids).dims[0], Some(table.width())]);
    Ok(Traced::Tensor(graph.push(Op::HashEmbed { table, seed }, [ids], output)))
}

pub(super) fn register(registry: &mut Registry) {
    let signature = required(&["nO", "nV"]).nullable(&["seed"]).nullable(&Table::ARGUMENTS);
    registry.register_layer("HashEmbed.v1", signature, |args| {
        let mut embed = HashEmbed::new(count(args, "nO")?, count(args, "nV")?);
        embed.seed = args.get("seed")?;
        embed.table.configure(args)?;
        Ok(embed.build())
    });
}
