use sinnet_ops::DropoutMask;

use super::Forward;
use crate::initializers::{Initializer, uniform_init};
use crate::{Attr, Backprop, Error, Mode, Model, Node, Result, Tensor, Value};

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
    n_out: usize,
    rows: usize,
    seed: Option<u32>,
    column: Option<usize>,
    dropout: Option<f64>,
    initializer: Initializer,
}

impl HashEmbed {
    /// A table of `rows` vectors of width `n_out`, uniform within 0.1 of zero at first.
    pub fn new(n_out: usize, rows: usize) -> Self {
        Self {
            n_out,
            rows,
            seed: None,
            column: None,
            dropout: None,
            initializer: uniform_init(-0.1, 0.1),
        }
    }

    /// Sets the seed of the hash. Without one, initializing draws it, and it is saved as any attr.
    pub fn seed(self, seed: impl Into<Option<u32>>) -> Self {
        Self { seed: seed.into(), ..self }
    }

    /// Reads this column of a matrix of ids.
    pub fn column(self, column: impl Into<Option<usize>>) -> Self {
        Self { column: column.into(), ..self }
    }

    /// In training, drops output columns at this rate, the same ones for the whole batch.
    pub fn dropout(self, rate: impl Into<Option<f64>>) -> Self {
        Self { dropout: rate.into(), ..self }
    }

    /// Changes where the table's first values come from.
    pub fn initializer(self, initializer: Initializer) -> Self {
        Self { initializer, ..self }
    }

    /// The layer. With a column, it is a chain of `ints-getitem` and `hashembed`.
    pub fn build(self) -> Model<Tensor, Tensor> {
        let embed = Model::new("hashembed", forward)
            .with_init(init)
            .with_dim("nO", self.n_out)
            .with_dim("nV", self.rows)
            .with_dim("nI", None)
            .with_param("E", &["nV", "nO"], self.initializer)
            .with_attr("column", self.column)
            .with_attr("seed", self.seed);
        if let Some(rate) = self.dropout {
            embed.set_attr("dropout_rate", rate);
        }
        match self.column {
            Some(column) => (id_column(column) >> embed).with_attr("column", column),
            None => embed,
        }
    }
}

fn init(node: &Node, _: Option<&Value>, _: Option<&Value>) -> Result<()> {
    if node.maybe_get_attr("seed") == Some(Attr::Nil) {
        node.set_attr("seed", node.random().below(1 << 31));
    }
    node.allocate_params()
}

fn forward(node: &Node, ids: Tensor, mode: Mode) -> Forward<Tensor, Tensor> {
    let (node, ops, table) = (node.clone(), node.ops(), node.get_param("E")?);
    let seed = node.get_attr("seed")?;
    let mask = match node.maybe_get_attr("dropout_rate") {
        Some(rate) if mode.is_train() && rate != Attr::Nil => Some(
            DropoutMask::new(node.get_attr("dropout_rate")?, &mut node.random())?.whole_columns(),
        ),
        _ => None,
    };
    let y = ops.hash_embed(&table, &ids, seed)?;
    let masked = move |x: Tensor| mask.map_or(Ok(x.clone()), |mask| ops.dropout(&x, &mask));
    let y = masked(y)?;
    let backprop = move |dy| {
        let dy = masked(dy)?;
        node.update_grad("E", |ops, d_table| {
            Ok(ops.backprop_hash_embed(d_table, &dy, &ids, seed)?)
        })?;
        Ok(node.ops().zeros_like(&ids)?)
    };
    Ok((y, Backprop::new(backprop)))
}

/// Takes one column of a matrix of ids. Ids have no gradient, so its callback returns zeros.
fn id_column(column: usize) -> Model<Tensor, Tensor> {
    Model::new("ints-getitem", move |node: &Node, ids: Tensor, _| {
        if !matches!(ids.shape(), &[_, width] if column < width) {
            return Err(Error::mismatch(
                format!("a matrix of ids with a column {column}"),
                format!("shape {:?}", ids.shape()),
            ));
        }
        let ops = node.ops();
        let y = ops.slice_columns(&ids, column..column + 1)?.reshape([ids.rows()])?;
        Ok((y, Backprop::new(move |_| Ok(ops.zeros_like(&ids)?))))
    })
}
