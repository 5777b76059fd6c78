//! CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, which declares its columns.
//!
//! A file has a row of tab-separated cells for each word, and a blank line after each sentence.
//! Comments, multi-word ranges (ID `1-2`) and empty nodes (ID `1.1`) are not words.
//!
//! ```
//! use sinnet_data::{Lines, conllu};
//!
//! let input = "# global.columns = ID FORM UPOS\n1\tHi\t_\n\n";
//! let mut lines = Lines::new(input.as_bytes(), "greeting.conllup");
//! let sentence = conllu::Reader::new("UPOS")?.read(&mut lines)?.unwrap();
//! assert!(sentence.words().eq(["Hi"]));
//!
//! let mut output = Vec::new();
//! sentence.write(&["INTJ"], &mut output)?;
//! assert!(output.ends_with(b"1\tHi\tINTJ\n\n"));
//! # Ok::<(), sinnet_base::Error>(())
//! ```

mod detect;
mod reader;
mod row;
mod syntax;

pub use detect::{is_conllu, looks_like_conllu};
pub(crate) use detect::{is_meant_as_conllu, is_standard_row};
pub use reader::Reader;
pub use row::{Column, Row};
pub(crate) use syntax::Layout;

pub use crate::sentence::Sentence;
