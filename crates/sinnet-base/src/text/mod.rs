//! Reading users' text files line by line, for configs and data alike.

mod compression;
mod decoder;
mod encoding;
mod lines;

pub use encoding::Encoding;
pub use lines::{Line, Lines, MAX_RECORD_BYTES};
