//! MessagePack as Thinc writes it, to and from [`Attr`](crate::Attr).
//!
//! `rmp` encodes and decodes each value. The walk through lists and maps is done here, since `rmpv`
//! cannot check declared sizes first (test `declared_sizes_and_depth_are_checked_before_use`).

mod numpy;
mod read;
mod write;

pub(crate) use numpy::plain_scalar;
pub use read::decode;
pub(crate) use read::decode_from;
pub use write::encode;
pub(crate) use write::encode_to;
pub(super) use write::{start_list, start_map, write_bytes};

use crate::{Error, Result};

/// The deepest nesting of lists and maps. A model file needs five levels.
const MAX_DEPTH: usize = 64;

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::invalid(format!("values nest deeper than the limit of {MAX_DEPTH}")));
    }
    Ok(())
}
