//! The real driver: NVIDIA's libraries, through `cudarc`.
#![allow(unsafe_code)]

mod blas;
mod context;
mod gpu;
mod libraries;
mod nvrtc;
mod nvtx;
mod status;

pub(crate) use gpu::Gpu;
pub use nvtx::Range;
