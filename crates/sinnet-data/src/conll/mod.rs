//! The simple form of CoNLL, which has a line for each word and a blank line after each sentence.
//!
//! The first column is the word, and the last is its tag. Tabs or spaces stand between columns.
//! There are no comments, so `#` is a word. Lines of `-DOCSTART-` are not words.
//!
//! ```
//! use sinnet_data::{Lines, conll};
//!
//! let mut lines = Lines::new("Oslo\tO\n".as_bytes(), "names.conll");
//! let sentence = conll::Reader::new(true).read(&mut lines)?.unwrap();
//! assert!(sentence.words().eq(["Oslo"]));
//!
//! let mut output = Vec::new();
//! sentence.write(&["B-LOC"], &mut output)?;
//! assert_eq!(output, b"Oslo\tB-LOC\n");
//! # Ok::<(), sinnet_base::Error>(())
//! ```

mod detect;
mod reader;
mod syntax;

pub use detect::is_conll;
pub use reader::{Reader, line_numbers};
pub(crate) use syntax::Layout;
pub use syntax::is_word;
