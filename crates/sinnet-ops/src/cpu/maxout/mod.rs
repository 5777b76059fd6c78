//! Maxout: each output is the largest of a few affine *pieces*.
//!
//! The weights are `(n_out, pieces, n_in)`. One row of them, which is one piece of one output, is
//! called a *unit*. Its index is `output * pieces + piece`.

mod backward;
mod forward;
mod strips;
mod weighted_sum;

pub(super) use backward::Backward;
pub(super) use forward::{column_weights, forward, pack, pick_winners, unit_of_column};
