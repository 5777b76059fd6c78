//! Layers that are made of other layers.

mod add;
mod bidirectional;
mod chain;
mod concatenate;
mod map_list;
mod operators;
mod parallel;
mod residual;
mod resizable;
mod siamese;
mod tuplify;
mod uniqued;

pub use add::add;
pub use bidirectional::bidirectional;
pub(crate) use bidirectional::reversed_rows;
pub use chain::{chain, clone, noop};
pub use concatenate::concatenate;
pub use map_list::map_list;
pub(super) use map_list::{call_on_each_item, lower_on_each_sequence};
pub use operators::Chain;
pub use residual::residual;
pub use resizable::{Resizer, resizable, resize_model};
pub use siamese::siamese;
pub use tuplify::{tuplify, tuplify_all};
pub(crate) use uniqued::distinct_keys;
pub use uniqued::uniqued;

use crate::config::Registry;

pub(super) fn register(registry: &mut Registry) {
    add::register(registry);
    bidirectional::register(registry);
    chain::register(registry);
    concatenate::register(registry);
    residual::register(registry);
    resizable::register(registry);
    siamese::register(registry);
    tuplify::register(registry);
    uniqued::register(registry);
}
