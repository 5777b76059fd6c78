//! Saving files so that an interruption loses nothing and leaves nothing behind.

mod new_file;
pub mod temporary;

pub use new_file::{NewFile, replace_file, replace_file_with};
