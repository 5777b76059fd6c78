//! The backend for NVIDIA GPUs.
//!
//! The driver, cuBLAS and NVRTC are loaded at run time, so building needs no toolkit and a program
//! that never asks for a GPU runs anywhere. Use it through the `cuda` feature of `sinnet`.
//!
//! An operation passes through these modules:
//!
//! | Module | Its job |
//! |---|---|
//! | `backend` | Implements the backend interface of `sinnet-ops`, on the `memory` of one GPU |
//! | `launch` | Chooses the launches for each operation, with their grids and arguments |
//! | `kernels` | The CUDA C++ source of those kernels |
//! | `driver` | The few calls that the modules above need from a GPU, as a trait |
//! | `nvidia` | Implements that trait with NVIDIA's libraries |

mod backend;
#[doc(hidden)]
pub mod driver;
#[doc(hidden)]
pub mod exchange;
#[doc(hidden)]
pub mod kernels;
mod launch;
mod memory;
mod nvidia;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

#[doc(hidden)]
pub use backend::ops_on;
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
