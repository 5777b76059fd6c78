//! The embeddings of a subword, its position and its type.

use crate::config::Registry;
use crate::config::checked::{Rate, count, positive, required};
use crate::layers::{Embed, add, chain, dropout, layer_norm_with_epsilon, with_array};
use crate::{Model, Ragged, Result};

/// Sums three embeddings and normalizes them: integers `(rows, 3)` to `(rows, width)`.
///
/// The columns are a subword's id, its position and its type, which tells the two texts of a pair
/// apart. Positions are part of the input because each family of encoders counts them in its own way.
/// Its refs are `tokens`, `positions`, `types` and `norm`.
#[derive(Clone, Debug)]
pub struct TransformerEmbed {
    /// The width of the output.
    pub width: usize,
    /// The number of ids.
    pub vocabulary_size: usize,
    /// The number of positions.
    pub position_count: usize,
    /// The number of types. With 0 there is no such table, and the last column is not read.
    pub type_count: usize,
    /// What the layer norm adds to the variance.
    pub epsilon: f64,
    /// The rate at which training drops the outputs.
    pub dropout: f64,
}

impl TransformerEmbed {
    /// The layer.
    pub fn build(&self) -> Result<Model<Ragged, Ragged>> {
        let mut sizes = vec![("tokens", self.vocabulary_size), ("positions", self.position_count)];
        if self.type_count > 0 {
            sizes.push(("types", self.type_count));
        }
        let mut columns = Vec::new();
        for (column, &(_, rows)) in sizes.iter().enumerate() {
            columns.push(Embed::new(self.width, rows).column(column).build());
        }
        let norm = layer_norm_with_epsilon(self.width, self.epsilon);
        let model =
            with_array(chain([add(columns.clone()), norm.clone(), dropout(self.dropout)]), 0);

        model.set_name("transformer_embed");
        for (&(name, _), column) in sizes.iter().zip(&columns) {
            // The first child picks the column, and the second has the table.
            model.set_ref(name, Some(&column.child(1)?))?;
        }
        model.set_ref("norm", Some(&norm))?;
        Ok(model)
    }
}

pub(super) fn register(registry: &mut Registry) {
    let signature = required(&["nO", "nV", "position_count"])
        .optional("type_count", 2)
        .optional("epsilon", 1e-12)
        .optional("dropout", 0.0);
    registry.register_layer("sinnet.TransformerEmbed.v1", signature, |args| {
        let Rate(dropout) = args.get("dropout")?;
        TransformerEmbed {
            width: count(args, "nO")?,
            vocabulary_size: count(args, "nV")?,
            position_count: count(args, "position_count")?,
            type_count: args.get("type_count")?,
            epsilon: positive(args, "epsilon")?,
            dropout,
        }
        .build()
    });
}
