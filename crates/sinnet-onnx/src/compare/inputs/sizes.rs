//! The sizes that open dimensions take.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::graph::Dim;

/// A way to give every open dimension a size.
///
/// There are several, because models put limits on their sizes that they do not declare: that two
/// are equal, for example, or that one divides by 32.
#[derive(Clone, Copy)]
pub(super) enum Sizing {
    /// Each dimension gets the next of these sizes, so that a model which mixes two up shows it.
    InTurn(&'static [usize]),
    /// One size for each input's first axis, and one for all other axes.
    ByAxis { first: usize, others: usize },
}

/// What every comparison tries.
pub(super) const USUAL: [Sizing; 7] = [
    Sizing::InTurn(&[3, 5, 2, 7, 4, 6]),
    Sizing::InTurn(&[8, 6, 9, 4, 10, 5]),
    Sizing::ByAxis { first: 1, others: 1 },
    Sizing::ByAxis { first: 4, others: 4 },
    Sizing::ByAxis { first: 2, others: 32 },
    Sizing::ByAxis { first: 17, others: 3 },
    Sizing::ByAxis { first: 1, others: 64 },
];

/// Only for models that are cheap at such sizes.
pub(super) const LARGE: [Sizing; 2] =
    [Sizing::ByAxis { first: 300, others: 2 }, Sizing::ByAxis { first: 2, others: 300 }];

/// For a model that ran at too few of the others.
pub(super) const FALLBACK: [Sizing; 6] = [
    Sizing::ByAxis { first: 2, others: 2 },
    Sizing::ByAxis { first: 3, others: 3 },
    Sizing::ByAxis { first: 12, others: 12 },
    Sizing::ByAxis { first: 16, others: 16 },
    Sizing::ByAxis { first: 2, others: 224 },
    Sizing::ByAxis { first: 3, others: 256 },
];

/// The ranks that an input takes in turn if it declares none.
pub(super) const FALLBACK_RANKS: [usize; 5] = [2, 1, 3, 4, 0];

/// The size of each open dimension, under the words that a report uses for it: `dimension "batch"`.
pub(super) type OpenSizes = IndexMap<String, usize>;

/// The names by which a caller can fix a symbol's size. For `past + 1` they are `past`, `1` and the whole.
pub(super) fn names_in_symbol(symbol: &str) -> impl Iterator<Item = &str> {
    symbol.split(['+', '*']).map(str::trim).chain([symbol])
}

/// Whether a symbol is a sum of products, as exporters write them: `past + 1` or `2*n`.
fn is_formula(symbol: &str) -> bool {
    let is_plain = |part: &str| !part.trim().is_empty() && !part.contains(['(', '/', '-']);
    symbol.contains(['+', '*']) && symbol.split(['+', '*']).all(is_plain)
}

/// Chooses the sizes for one set of inputs, so that dimensions of one name get one size.
pub(super) struct SizeChooser<'a> {
    pub(super) sizing: Sizing,
    /// The rank of inputs that declare none.
    pub(super) fallback_rank: usize,
    /// The named dimensions that are not free to vary.
    pub(super) fixed: &'a HashMap<String, usize>,
    /// The sizes that have been chosen so far. They are not chosen again.
    pub(super) chosen: OpenSizes,
}

impl SizeChooser<'_> {
    /// A shape for the input of this name, which declares `dims`.
    pub(super) fn shape(&mut self, input: &str, dims: Option<&[Dim]>) -> Vec<usize> {
        let mut shape = Vec::new();
        let Some(dims) = dims else {
            for axis in 0..self.fallback_rank {
                shape.push(self.choose(format!("axis {axis} of inputs with no rank"), axis));
            }
            return shape;
        };
        for (axis, dim) in dims.iter().enumerate() {
            shape.push(match (dim, dim.symbol()) {
                (Dim::Fixed(size), _) => *size,
                (_, Some(symbol)) => self.size_of_symbol(symbol, axis),
                (_, None) => self.choose(format!("axis {axis} of {input:?}"), axis),
            });
        }
        shape
    }

    fn size_of_symbol(&mut self, symbol: &str, axis: usize) -> usize {
        if self.fixed.contains_key(symbol) || !is_formula(symbol) {
            return self.size_of_name(symbol, axis);
        }
        let mut sum: usize = 0;
        for term in symbol.split('+') {
            let mut product: usize = 1;
            for factor in term.split('*').map(str::trim) {
                let size = factor.parse().unwrap_or_else(|_| self.size_of_name(factor, axis));
                product = product.saturating_mul(size);
            }
            sum = sum.saturating_add(product);
        }
        sum
    }

    fn size_of_name(&mut self, name: &str, axis: usize) -> usize {
        match self.fixed.get(name) {
            Some(&size) => size,
            None => self.choose(format!("dimension {name:?}"), axis),
        }
    }

    fn choose(&mut self, description: String, axis: usize) -> usize {
        let size = match self.sizing {
            Sizing::InTurn(sizes) => sizes[self.chosen.len() % sizes.len()],
            Sizing::ByAxis { first, .. } if axis == 0 => first,
            Sizing::ByAxis { others, .. } => others,
        };
        *self.chosen.entry(description).or_insert(size)
    }
}
