//! The real driver: NVIDIA's libraries, through `cudarc`.
#![allow(unsafe_code)]

mod gpu;
mod libraries;
mod nvrtc;

pub(crate) use gpu::Gpu;
pub use nvrtc::compile;
