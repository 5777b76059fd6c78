//! The sizes that open dimensions take.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::graph::{Dim, size_of_formula};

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

/// Where speed is measured, unless the caller chooses: one sequence of a usual length.
pub(super) const TYPICAL: Sizing = Sizing::ByAxis { first: 1, others: 64 };

/// The ranks that an input takes in turn if it declares none.
pub(super) const FALLBACK_RANKS: [usize; 5] = [2, 1, 3, 4, 0];

/// The size of each open dimension, under the words that a report uses for it: `dimension "batch"`.
pub(super) type OpenSizes = IndexMap<String, usize>;

/// Three named dimensions, of which one is as large as the two others together.
pub(super) struct Sum {
    pub(super) total: String,
    pub(super) parts: [String; 2],
}

/// Chooses the sizes for one set of inputs, so that dimensions of one name get one size.
pub(super) struct SizeChooser<'a> {
    pub(super) sizing: Sizing,
    /// The rank of inputs that declare none.
    pub(super) fallback_rank: usize,
    /// The named dimensions that are not free to vary.
    pub(super) fixed: &'a HashMap<String, usize>,
    pub(super) sum: Option<&'a Sum>,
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
                (_, Some(symbol)) => match self.size_from_sum(symbol, axis) {
                    Some(size) => size,
                    None => self.size_of_symbol(symbol, axis),
                },
                (_, None) => self.choose(format!("axis {axis} of {input:?}"), axis),
            });
        }
        shape
    }

    /// The size of `symbol`, if it is the one in the sum that follows from the two others.
    fn size_from_sum(&mut self, symbol: &str, axis: usize) -> Option<usize> {
        let Sum { total, parts: [a, b] } = self.sum?;
        let dependent = [total, b, a].into_iter().find(|name| !self.fixed.contains_key(*name))?;
        if symbol != dependent {
            return None;
        }
        if dependent == total {
            return Some(self.size_of_symbol(a, axis).saturating_add(self.size_of_symbol(b, axis)));
        }
        let other_part = if dependent == a { b } else { a };
        Some(self.size_of_symbol(total, axis).saturating_sub(self.size_of_symbol(other_part, axis)))
    }

    fn size_of_symbol(&mut self, symbol: &str, axis: usize) -> usize {
        if !self.fixed.contains_key(symbol)
            && let Some(size) = size_of_formula(symbol, |name| Some(self.size_of_name(name, axis)))
        {
            return size;
        }
        self.size_of_name(symbol, axis)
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
