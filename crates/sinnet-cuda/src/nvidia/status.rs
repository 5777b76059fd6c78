//! Turns the status codes of NVIDIA's libraries into errors. `action` completes "could not ...".

use cudarc::cublas::sys::cublasStatus_t;
use cudarc::driver::sys::CUresult;
use sinnet_ops::{Error, Result};

pub(super) fn check(action: &str, result: CUresult) -> Result<()> {
    match result {
        CUresult::CUDA_SUCCESS => Ok(()),
        code => Err(Error::Backend(format!("the NVIDIA driver could not {action}: {code:?}"))),
    }
}

pub(super) fn check_blas(action: &str, status: cublasStatus_t) -> Result<()> {
    match status {
        cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
        code => Err(Error::Backend(format!("cuBLAS could not {action}: {code:?}"))),
    }
}
