//! Layers that run one other layer on another kind of data, on another device, or under watch.

mod windows;
pub(crate) mod with_array;
mod with_cpu;
mod with_debug;
mod with_flatten;
mod with_getitem;
mod with_reshape;
mod with_sequences;

pub use with_array::{with_array, with_array2d};
pub(crate) use with_array::{with_array_v1, with_array2d_v1};
pub use with_cpu::with_cpu;
pub use with_debug::{Stage, with_debug, with_nvtx_range, with_signpost_interval};
pub use with_flatten::with_flatten;
pub(crate) use with_flatten::with_flatten_v1;
pub use with_getitem::with_getitem;
pub use with_reshape::with_reshape;
pub(crate) use with_reshape::{matrix_lengths, with_reshape_v1};
pub use with_sequences::{with_list, with_padded, with_ragged};
