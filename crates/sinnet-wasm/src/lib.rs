//! The WebAssembly module behind the npm package in `js/`.
//!
//! JavaScript sends a [`Request`](engine::Request) as JSON, with the bytes of a file if it has any,
//! and gets JSON back. Each model has an instance of the module to itself. WebAssembly never returns
//! memory, so that is what lets the garbage collector free a model.

// Other targets compile everything but the boundary, so that it is linted with the workspace.
#![cfg_attr(not(target_family = "wasm"), allow(dead_code))]

mod archive;
#[cfg(target_family = "wasm")]
mod boundary;
mod engine;
mod folder;
mod model;
