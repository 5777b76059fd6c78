//! The sizes that symbolic dimensions take.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::graph::{Dim, Type};

/// A way to give every open dimension a size. Models put limits on their sizes that they do not
/// declare, such as that two are equal or that one divides by 32, so there are several.
#[derive(Clone, Copy)]
pub(super) enum Sizing {
    /// Each name gets the next of these, so that mixing two up shows.
    ByName(&'static [usize]),
    /// One size for first axes, and one for the others.
    ByAxis(usize, usize),
}

pub(super) const USUAL: [Sizing; 7] = [
    Sizing::ByName(&[3, 5, 2, 7, 4, 6]),
    Sizing::ByName(&[8, 6, 9, 4, 10, 5]),
    Sizing::ByAxis(1, 1),
    Sizing::ByAxis(4, 4),
    Sizing::ByAxis(2, 32),
    Sizing::ByAxis(17, 3),
    Sizing::ByAxis(1, 64),
];

/// Only for models that are cheap at such sizes.
pub(super) const LARGE: [Sizing; 2] = [Sizing::ByAxis(300, 2), Sizing::ByAxis(2, 300)];

/// For a model that ran at too few of the others.
pub(super) const SPARE: [Sizing; 6] = [
    Sizing::ByAxis(2, 2),
    Sizing::ByAxis(3, 3),
    Sizing::ByAxis(12, 12),
    Sizing::ByAxis(16, 16),
    Sizing::ByAxis(2, 224),
    Sizing::ByAxis(3, 256),
];

/// The ranks that an input takes in turn if it declares none.
const RANKS: [usize; 5] = [2, 1, 3, 4, 0];

/// The dimensions of the tensors in a value, unless they are not declared.
pub(super) fn dims_of(value_type: &Type) -> Option<&[Dim]> {
    match value_type {
        Type::Tensor(_, dims) => dims.as_deref(),
        Type::Sequence(item) | Type::Optional(item) => dims_of(item),
        _ => Some(&[]),
    }
}

/// Sizes that are being chosen for one set of inputs.
pub(super) struct Chooser<'a> {
    sizing: Sizing,
    turn: usize,
    fixed: &'a HashMap<String, usize>,
    /// The size of each open dimension, by a description of it.
    pub(super) chosen: IndexMap<String, usize>,
}

impl<'a> Chooser<'a> {
    pub(super) fn new(sizing: Sizing, turn: usize, fixed: &'a HashMap<String, usize>) -> Self {
        Self { sizing, turn, fixed, chosen: IndexMap::new() }
    }

    pub(super) fn shape(&mut self, input: &str, dims: Option<&[Dim]>) -> Vec<usize> {
        let Some(dims) = dims else {
            let rank = RANKS[self.turn % RANKS.len()];
            return (0..rank)
                .map(|axis| self.choose(format!("axis {axis} of inputs with no rank"), axis))
                .collect();
        };
        let size = |(axis, dim): (usize, &Dim)| match (dim, dim.symbol()) {
            (Dim::Fixed(size), _) => *size,
            (_, Some(name)) => self.formula(name, axis),
            _ => self.choose(format!("axis {axis} of {input:?}"), axis),
        };
        dims.iter().enumerate().map(size).collect()
    }

    /// Exporters write names such as `past + 1` and `2*n`.
    fn formula(&mut self, name: &str, axis: usize) -> usize {
        if let Some(&size) = self.fixed.get(name) {
            return size;
        }
        let is_formula = name.contains(['+', '*'])
            && name
                .split(['+', '*'])
                .all(|part| !part.trim().is_empty() && !part.contains(['(', '/', '-']));
        let mut factor = |part: &str| {
            let number = part.parse().ok().filter(|_| is_formula).or(self.fixed.get(part).copied());
            number.unwrap_or_else(|| self.choose(format!("dimension {part:?}"), axis))
        };
        if !is_formula {
            return factor(name);
        }
        let terms = name.split('+').map(|term| {
            term.split('*').map(|part| factor(part.trim())).fold(1, usize::saturating_mul)
        });
        terms.fold(0, usize::saturating_add)
    }

    fn choose(&mut self, description: String, axis: usize) -> usize {
        let size = match self.sizing {
            Sizing::ByName(sizes) => sizes[self.chosen.len() % sizes.len()],
            Sizing::ByAxis(first, _) if axis == 0 => first,
            Sizing::ByAxis(_, other) => other,
        };
        *self.chosen.entry(description).or_insert(size)
    }
}
