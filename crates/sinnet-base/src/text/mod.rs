//! Reading users' text files line by line, for configs and data alike, and quoting from them.

mod compression;
mod decoder;
mod encoding;
mod lines;
mod markup;
mod shorten;

pub use encoding::Encoding;
pub use lines::{Line, Lines, MAX_RECORD_BYTES};
pub use markup::escape;
pub use shorten::shortened;
