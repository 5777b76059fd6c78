//! The real driver: NVIDIA's libraries, through `cudarc`.
#![allow(unsafe_code)]

mod gpu;
mod libraries;
mod nvrtc;
mod nvtx;

pub(crate) use gpu::Gpu;
pub use nvtx::Range;
