//! Starts the driver, finds a GPU, and makes its context current for the length of a call.

use std::ffi::c_int;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUresult};
use sinnet_ops::{Error, Result};

use super::libraries::{MAJOR_VERSIONS, keep_out_working_folder};
use super::status::check;

/// Loads the driver's library, and returns the major version of CUDA that it is for.
pub(super) fn load_driver() -> Result<u32> {
    keep_out_working_folder()?;
    // SAFETY: this only opens NVIDIA's library, whose initializers have no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Backend(
            "the NVIDIA driver is missing: its library libcuda was not found".into(),
        ));
    }
    let mut version = 0;
    // SAFETY: the library is present, and the pointer is to a local.
    check("tell its version", unsafe { sys::cuDriverGetVersion(&mut version) })?;
    let major = version as u32 / 1000;
    // Older drivers may lack functions, on which `cudarc` would panic.
    if MAJOR_VERSIONS.iter().all(|&supported| major < supported) {
        return Err(Error::Backend(format!(
            "the NVIDIA driver is for CUDA {major}, but 12 or later is needed"
        )));
    }
    Ok(major)
}

/// Initializes the driver, and finds the GPU with this number.
///
/// # Safety
/// [`load_driver`] must have succeeded.
pub(super) unsafe fn find_device(number: usize) -> Result<sys::CUdevice> {
    let mut count = 0;
    // SAFETY: the caller vouches for the library.
    let status = unsafe { sys::cuInit(0) };
    if status != CUresult::CUDA_ERROR_NO_DEVICE {
        check("start", status)?;
        // SAFETY: the driver has started, and the pointer is to a local.
        check("count the GPUs", unsafe { sys::cuDeviceGetCount(&mut count) })?;
    }
    if number >= count as usize {
        return Err(Error::Backend(format!(
            "there is no device cuda:{number}: the NVIDIA driver sees {count} GPU(s), numbered from 0"
        )));
    }
    let mut device = 0;
    // SAFETY: as above.
    check("find the GPU", unsafe { sys::cuDeviceGet(&mut device, number as c_int) })?;
    Ok(device)
}

/// The primary context of a GPU, which other libraries in the process use too. It is never released.
pub(super) struct Context {
    handle: sys::CUcontext,
    pub(super) gpu_number: usize,
}

impl Context {
    /// # Safety
    /// `device` must come from [`find_device`] for `gpu_number`.
    pub(super) unsafe fn primary(device: sys::CUdevice, gpu_number: usize) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the caller vouches for the device, and the pointer is to a local.
        check("open the GPU", unsafe { sys::cuDevicePrimaryCtxRetain(&mut handle, device) })?;
        Ok(Self { handle, gpu_number })
    }

    /// Makes this the thread's current context, until the guard is dropped.
    pub(super) fn make_current(&self) -> Result<ContextGuard> {
        let mut previous = null_mut();
        // SAFETY: the pointer is to a local.
        check("select the GPU", unsafe { sys::cuCtxGetCurrent(&mut previous) })?;
        if previous == self.handle {
            return Ok(ContextGuard { restore: None });
        }
        // SAFETY: the context is never released.
        check("select the GPU", unsafe { sys::cuCtxSetCurrent(self.handle) })?;
        // To CuPy and PyTorch, no context means GPU 0. So that one can stay, which saves later calls.
        if previous.is_null() && self.gpu_number == 0 {
            return Ok(ContextGuard { restore: None });
        }
        Ok(ContextGuard { restore: Some(previous) })
    }
}

/// Restores the previous context when dropped. CuPy and PyTorch take the current context as their
/// user's choice of a GPU, so Sinnet must not leave its own in place.
pub(super) struct ContextGuard {
    restore: Option<sys::CUcontext>,
}

impl Drop for ContextGuard {
    fn drop(&mut self) {
        if let Some(previous) = self.restore {
            // SAFETY: it is null, or was current on this thread a moment ago.
            unsafe { sys::cuCtxSetCurrent(previous) };
        }
    }
}
