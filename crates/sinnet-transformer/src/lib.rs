//! Pretrained transformer encoders: their files, their subword tokenizers and their layers.
#![forbid(unsafe_code)]

mod source;
mod tokenizer;

pub use source::Source;
pub use tokenizer::{Files, Subword, SubwordTokenizer, Subwords};
