//! The backend for NVIDIA GPUs.
//!
//! The driver, cuBLAS and NVRTC are loaded at run time, so building needs no toolkit and a program
//! that never asks for a GPU runs anywhere. Use it through the `cuda` feature of `sinnet`.

mod backend;
#[doc(hidden)]
pub mod driver;
mod fusion;
#[doc(hidden)]
pub mod kernels;
mod launch;
mod memory;
mod nvidia;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

#[doc(hidden)]
pub use backend::{exchange, ops_on};
#[doc(hidden)]
pub use nvidia::Range;
use sinnet_ops::{Ops, Result};

/// The operations of the GPU with this number. The first call loads the libraries and compiles
/// the kernels. Later ones share its stream and memory pool.
pub fn ops(number: usize) -> Result<Ops> {
    static OPEN: Mutex<BTreeMap<usize, Ops>> = Mutex::new(BTreeMap::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(ops) = open.get(&number) {
        return Ok(ops.clone());
    }
    let ops = ops_on(driver::open(number)?);
    open.insert(number, ops.clone());
    Ok(ops)
}
