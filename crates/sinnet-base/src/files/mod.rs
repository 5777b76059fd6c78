//! Saving files so that an interruption loses nothing and leaves nothing behind.

mod new_file;
mod system;
pub mod temporary;

pub use new_file::{NewFile, replace_file, replace_file_with};
pub use system::rename;

/// The hidden subfolder that holds a model folder's new files while they are moved into place.
pub const COMMITTED: &str = ".sinnet-committed";
