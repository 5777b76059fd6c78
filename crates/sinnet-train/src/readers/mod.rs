//! Streaming readers of users' files. Every error names the file and the line.

pub(crate) mod conllu;
mod lines;
pub(crate) mod table;

pub(crate) use lines::{Line, Lines};
