//! Streaming readers of users' files. Every error names the file and the line.

pub(crate) mod conllu;
mod csv;
mod json_lines;
mod numbers;
pub(crate) mod table;

pub(crate) use sinnet::text::{Line, Lines};
