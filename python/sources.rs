//! The sources of Sinnet's Python package, for Rust programs that embed it.

/// The path and the text of each file, such as `sinnet/api.py`.
pub const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));
