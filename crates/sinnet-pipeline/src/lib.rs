//! spaCy's trained pipelines, run from their own folders: raw text in, spaCy's annotations out.
//!
//! ```
//! let nlp = sinnet_pipeline::load("en_core_web_sm")?;
//! let doc = nlp.process("Apple is buying a startup in London.")?;
//! for entity in doc.ents() {
//!     println!("{} is {}", entity.text(), entity.label());
//! }
//! # Ok::<(), sinnet::Error>(())
//! ```
//!
//! A pipeline is a tokenizer and a list of components. A component's network is an ordinary tree of
//! Sinnet's layers, which runs as a compiled plan.
#![forbid(unsafe_code)]

mod architectures;
mod batches;
mod components;
mod evaluation;
mod layers;
mod loading;
mod location;
mod network;
mod pipeline;
mod selection;
pub mod training;
mod weights;

pub use architectures::register_architectures;
pub use batches::Round;
pub use loading::{LoadOptions, file_names, from_files, load, load_with};
pub use location::find_pipeline;
pub use pipeline::{ComponentInfo, Pipeline};
/// Documents, the tokenizer and token patterns.
pub use sinnet_text as text;
pub use sinnet_text::{Doc, Span, Token};
