//! Matmuls by cuBLAS.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use cudarc::cublas::sys;
use cudarc::driver::sys::CUstream;
use sinnet_ops::{DType, Result};

use super::status::check_blas;
use crate::driver::{Gemm, Operand};

/// A cuBLAS handle that queues its work on one stream. It is never destroyed.
pub(super) struct Blas {
    handle: Mutex<sys::cublasHandle_t>,
}

impl Blas {
    /// # Safety
    /// cuBLAS must be loaded, and `stream` must be a lasting stream of the current context.
    pub(super) unsafe fn new(stream: CUstream) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the caller vouches for the library and the stream, and the pointer is to a local.
        unsafe {
            check_blas("start", sys::cublasCreate_v2(&mut handle))?;
            check_blas("use the stream", sys::cublasSetStream_v2(handle, stream.cast()))?;
        }
        Ok(Self { handle: Mutex::new(handle) })
    }

    /// # Safety
    /// The handle's context must be current, and the three matrices must lie in its memory.
    pub(super) unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        let handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        // cuBLAS has a function for each float type, with the same arguments.
        macro_rules! call {
            ($function:path, $float:ty) => {
                $function(
                    *handle,
                    operation(&gemm.a),
                    operation(&gemm.b),
                    gemm.m as c_int,
                    gemm.n as c_int,
                    gemm.k as c_int,
                    &1.0, // The factor of `a b`.
                    gemm.a.address as *const $float,
                    gemm.a.leading_dimension as c_int,
                    gemm.b.address as *const $float,
                    gemm.b.leading_dimension as c_int,
                    &0.0, // The factor of what `c` held before.
                    gemm.c as *mut $float,
                    gemm.m as c_int,
                )
            };
        }
        // SAFETY: the caller vouches for the context and the matrices.
        let status = unsafe {
            match gemm.dtype {
                DType::F64 => call!(sys::cublasDgemm_v2, f64),
                _ => call!(sys::cublasSgemm_v2, f32),
            }
        };
        check_blas("multiply two matrices", status)
    }
}

fn operation(operand: &Operand) -> sys::cublasOperation_t {
    if operand.is_transposed {
        sys::cublasOperation_t::CUBLAS_OP_T
    } else {
        sys::cublasOperation_t::CUBLAS_OP_N
    }
}
