//! DocBin, spaCy's file of many documents, whose name ends in `.spacy`.
//!
//! It is one MessagePack map, compressed with zlib. The tokens of all documents are one table of
//! 64-bit numbers with a column for each attribute, and `strings` has the text of the ids in it.
//!
//! A file may unpack to 4 GiB, which is about 40 million tokens. A [`Doc`](crate::Doc) has no place
//! for knowledge-base ids and user data, so those are not read.
//!
//! ```
//! use sinnet_text::formats::docbin::{self, DocBinWriter};
//! use sinnet_text::{Doc, Vocab};
//!
//! let vocab = Vocab::blank("en")?;
//! let mut writer = DocBinWriter::new();
//! writer.add(&Doc::from_words(vocab.clone(), [("Hello", false), ("!", false)])?)?;
//! let mut bytes = Vec::new();
//! writer.finish(&mut bytes)?;
//! assert_eq!(docbin::from_bytes(&bytes, &vocab)?[0].text(), "Hello!");
//! # Ok::<(), sinnet_base::Error>(())
//! ```

mod reader;
mod span_groups;
mod strings;
mod values;
mod writer;

pub use reader::{from_bytes, read};
pub use writer::DocBinWriter;

/// The most that a file may unpack to. MessagePack has no room for a longer table of tokens.
const MAX_BYTES: u64 = u32::MAX as u64;

/// The one column that is no [`Attribute`](crate::Attribute): the distance from a token to its head.
const HEAD: &str = "HEAD";
