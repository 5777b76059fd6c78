//! Layers that are made of other layers.

mod bidirectional;
mod chain;
mod map_list;
mod parallel;
mod residual;
mod resizable;
mod siamese;
mod uniqued;

pub use bidirectional::bidirectional;
pub(crate) use bidirectional::{bidirectional_v1, reversed_rows};
pub use chain::{chain, clone, noop};
pub use map_list::map_list;
pub(crate) use map_list::map_list_forward;
pub use parallel::{add, concatenate, tuplify, tuplify_all};
pub use residual::residual;
pub use resizable::{Resizer, resizable, resize_model};
pub use siamese::siamese;
pub(crate) use uniqued::group_rows;
pub use uniqued::uniqued;
