//! Documents as CoNLL-U, the format of Universal Dependencies.
//!
//! ```
//! use sinnet_data::Lines;
//! use sinnet_text::formats::conllu;
//! use sinnet_text::{Doc, Vocab};
//!
//! let vocab = Vocab::blank("en")?;
//! let doc = Doc::from_words(vocab.clone(), [("Hello", false), ("!", false)])?;
//! let mut bytes = Vec::new();
//! conllu::write(&doc, &mut bytes)?;
//! assert!(bytes.starts_with(b"# newdoc\n# text = Hello!\n1\tHello\t"));
//! assert_eq!(conllu::read(Lines::new(&bytes[..], "hello.conllu"), &vocab)?[0].len(), 2);
//! # Ok::<(), sinnet_base::Error>(())
//! ```

mod contractions;
mod reader;
mod writer;

pub use reader::read;
pub(crate) use reader::read_numbered;
pub use writer::{write, write_numbered};

/// A cell with no value.
const NO_VALUE: &str = "_";
/// In MISC, it says that the next word follows directly.
const NO_SPACE_AFTER: &str = "SpaceAfter=No";
