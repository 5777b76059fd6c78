//! Pretrained transformer encoders: their files, their subword tokenizers and their layers.
#![forbid(unsafe_code)]

mod encoder;
mod pooling;
mod pretrained;
mod settings;
mod source;
mod tokenizer;
mod warning;
mod weights;
mod windows;
mod words;

pub use encoder::Encoder;
#[doc(hidden)]
pub use pretrained::set_pause_hook;
pub use pretrained::{Entity, Kind, Output, Prediction, Pretrained, TEXTS_PER_ROUND, TextOrPair};
pub use source::Source;
pub use tokenizer::{Files, Subword, SubwordTokenizer, Subwords};
#[doc(hidden)]
pub use warning::set_warning_hook;
pub use words::WordPieces;
