//! Text as spaCy sees it: a [`Doc`] of [`Token`]s, the rule [`Tokenizer`] that makes one, and the
//! [`Matcher`] that searches one. This crate knows no model.
//!
//! ```
//! use sinnet_text::{Tokenizer, TokenizerRules, Vocab};
//!
//! let rules = TokenizerRules { suffix_search: Some(r"[,!]$".into()), ..Default::default() };
//! let tokenizer = Tokenizer::new(Vocab::blank("en")?, rules)?;
//! let doc = tokenizer.tokenize("Well, hello!")?;
//! let words: Vec<&str> = doc.tokens().map(|token| token.text()).collect();
//! assert_eq!(words, ["Well", ",", "hello", "!"]);
//! # Ok::<(), sinnet_base::Error>(())
//! ```
#![forbid(unsafe_code)]

mod doc;
pub mod files;
pub mod formats;
mod matcher;
pub mod morphology;
mod regex;
pub mod scores;
mod tokenizer;
mod vocab;

pub use doc::{Alignment, Annotation, Doc, Encoder, Iob, Span, SpanGroup, Token, TokenRange};
pub use matcher::{Match, Matcher, PhraseMatcher};
pub use tokenizer::{SpecialToken, Tokenizer, TokenizerRules};
pub use vocab::{Attribute, Label, Language, Vectors, Vocab, characters, string_id, symbol_name};
