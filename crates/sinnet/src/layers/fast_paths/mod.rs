//! Faster ways through common arrangements of layers, for passes that run without a plan.
//!
//! A plan packs its weights, which training changes at each step. So training lowers a few layers
//! anew before each pass, asks the [graph optimizer](crate::lower::optimize) what they amount to,
//! and only then runs them. A fast path uses the layers' own params, random streams and gradients,
//! so nothing changes but rounding. Once it runs, its errors are the model's errors.

mod blocks;
mod distinct_rows;
mod trace;

pub(super) use blocks::Blocks;
use distinct_rows::OnDistinctRows;

use super::Forward;
use crate::{Mode, Node, Value};

/// How many of a chain's next children are searched. It keeps a very long chain's cost linear.
const MAX_LOOK_AHEAD: usize = 32;

/// A fast path through some consecutive children of a chain.
pub(super) enum FastPath {
    DistinctRows(OnDistinctRows),
    Blocks(Blocks),
}

impl FastPath {
    /// The fast path that starts at the child in position `first`, which gets `x`, if there is one.
    pub(super) fn find(children: &[Node], first: usize, x: &Value) -> Option<Self> {
        let rows = match x {
            Value::Tensor(tensor) => tensor,
            Value::Ragged(ragged) => ragged.data(),
            Value::Sequences(list) => list.data(),
            _ => return None,
        };
        let end = children.len().min(first + MAX_LOOK_AHEAD);
        let candidates = &children[first..end];
        if !rows.dtype().is_float() {
            return OnDistinctRows::find(candidates, first, x, rows).map(Self::DistinctRows);
        }
        let Value::Tensor(x) = x else { return None };
        Blocks::find_in_chain(candidates, first, x).map(Self::Blocks)
    }

    /// How many children it stands for.
    pub(super) fn child_count(&self) -> usize {
        match self {
            Self::DistinctRows(path) => path.child_count,
            Self::Blocks(path) => path.child_count,
        }
    }

    /// Does what those children would do with `x`, one after another.
    pub(super) fn run(self, x: Value, mode: Mode) -> Forward<Value, Value> {
        match self {
            Self::DistinctRows(path) => path.run(x, mode),
            Self::Blocks(path) => path.run(x.rows()?.clone(), &[], mode),
        }
    }
}
