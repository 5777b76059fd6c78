//! What can be tested without a GPU. `docs/gpu.md` says what that proves, and what it does not.
#![cfg(target_os = "linux")]

mod devices;
mod kernels;
mod spy;
mod training;
