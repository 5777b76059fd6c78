//! What Sinnet's crates share apart from tensors: the error type, reading text and `.npy`
//! headers, saving files safely, and finding installed libraries.
#![forbid(unsafe_code)]

mod error;
pub mod files;
pub mod installed;
pub mod npy;
pub mod text;

pub use error::{Error, ErrorKind, Result};
