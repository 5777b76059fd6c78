//! Layers that run one other layer on another kind of data, on another device, or under watch.

mod axes;
mod windows;
mod with_array;
mod with_cpu;
mod with_debug;
mod with_flatten;
mod with_getitem;
mod with_reshape;
mod with_sequences;

pub use windows::check_windows_are_padded;
pub use with_array::{with_array, with_array2d};
pub use with_cpu::with_cpu;
pub use with_debug::{Stage, with_debug, with_nvtx_range, with_signpost_interval};
pub use with_flatten::with_flatten;
pub use with_getitem::with_getitem;
pub(crate) use with_reshape::matrix_lengths;
pub use with_reshape::with_reshape;
pub use with_sequences::{with_list, with_padded, with_ragged};

use crate::config::Registry;

pub(super) fn register(registry: &mut Registry) {
    with_array::register(registry);
    with_cpu::register(registry);
    with_flatten::register(registry);
    with_getitem::register(registry);
    with_reshape::register(registry);
    with_sequences::register(registry);
}
