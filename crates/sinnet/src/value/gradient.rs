//! Adding up values, and the gradients that have their structure.

use super::Value;
use crate::{Ops, Result};

impl Value {
    /// Zeros with this value's structure: the gradient of an input that has no effect on the
    /// output, or that cannot have a gradient, such as ids.
    pub fn zero_gradient(&self) -> Result<Self> {
        self.map_tensors(&|tensor| Ok(tensor.ops().zeros_like(tensor)?))
    }

    /// The sum of two values with the same layout.
    pub(crate) fn plus(&self, other: &Self, ops: &Ops) -> Result<Self> {
        self.layout().expect("a summand that is", other)?;
        self.with_rows(ops.add(self.rows()?, other.rows()?)?)
    }

    /// The sum of two gradients of the same input. Ids and placeholders add nothing.
    pub(crate) fn plus_gradient(self, other: &Self, ops: &Ops) -> Result<Self> {
        match (self, other) {
            (Self::Tuple(left), Self::Tuple(right)) if left.len() == right.len() => {
                Ok(Self::Tuple(add_gradients_pairwise(left, right, ops)?))
            }
            (Self::List(left), Self::List(right)) if left.len() == right.len() => {
                Ok(Self::List(add_gradients_pairwise(left, right, ops)?))
            }
            (left, right) if right.is_placeholder() => Ok(left),
            (left, right) if left.is_placeholder() => Ok(right.clone()),
            (left, _) if !left.rows()?.dtype().is_float() => Ok(left),
            (left, right) => left.plus(right, ops),
        }
    }

    /// Whether this is text, an opaque object or an empty list. A layer returns one of those when
    /// its input has no gradient.
    fn is_placeholder(&self) -> bool {
        match self {
            Self::Sequences(sequences) => sequences.lengths().is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Opaque(_) | Self::String(_) => true,
            _ => false,
        }
    }
}

fn add_gradients_pairwise(left: Vec<Value>, right: &[Value], ops: &Ops) -> Result<Vec<Value>> {
    left.into_iter().zip(right).map(|(left, right)| left.plus_gradient(right, ops)).collect()
}
