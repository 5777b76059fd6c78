use std::collections::HashMap;
use std::ffi::{CString, c_int, c_void};
use std::ptr::{from_ref, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudarc::cublas::sys as blas;
use cudarc::driver::sys::{self, CUresult};
use sinnet_ops::{DType, Device, Error, Result};

use super::libraries::{CUBLAS, MAJOR_VERSIONS};
use super::nvrtc::compile;
use crate::driver::{Address, Argument, Driver, Gemm, Launch, Operand};
use crate::kernels;

/// One GPU with one stream and a memory pool. Once open, it lasts as long as the process.
pub(crate) struct Gpu {
    number: usize,
    capability: u32,
    driver_major: u32,
    context: sys::CUcontext,
    stream: sys::CUstream,
    pool: sys::CUmemoryPool,
    blas: Mutex<blas::cublasHandle_t>,
    /// For each float type that has been compiled, its kernels by name.
    functions: Mutex<HashMap<DType, HashMap<String, sys::CUfunction>>>,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current,
// which every method ensures. The cuBLAS handle is behind a lock.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

fn check(action: &str, result: CUresult) -> Result<()> {
    match result {
        CUresult::CUDA_SUCCESS => Ok(()),
        code => Err(Error::Backend(format!("the NVIDIA driver could not {action}: {code:?}"))),
    }
}

fn check_blas(action: &str, status: blas::cublasStatus_t) -> Result<()> {
    status
        .result()
        .map_err(|error| Error::Backend(format!("cuBLAS could not {action}: {:?}", error.0)))
}

/// Calls a function that returns its result through a pointer.
fn output<T>(action: &str, mut value: T, call: impl FnOnce(&mut T) -> CUresult) -> Result<T> {
    check(action, call(&mut value)).map(|()| value)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the driver, and returns its major version and the number of GPUs.
fn start_driver() -> Result<(u32, usize)> {
    // SAFETY: the library is present before any call into it, and the pointers are to locals.
    unsafe {
        if !sys::is_culib_present() {
            return Err(Error::Backend(
                "the NVIDIA driver is missing: its library libcuda was not found".into(),
            ));
        }
        let major = output("tell its version", 0, |version| sys::cuDriverGetVersion(version))?
            as u32
            / 1000;
        // Older drivers may lack functions, on which `cudarc` would panic.
        if MAJOR_VERSIONS.iter().all(|&supported| major < supported) {
            return Err(Error::Backend(format!(
                "the NVIDIA driver is for CUDA {major}, but 12 or later is needed"
            )));
        }
        match sys::cuInit(0) {
            CUresult::CUDA_ERROR_NO_DEVICE => return Ok((major, 0)),
            result => check("start", result)?,
        }
        Ok((major, output("count the GPUs", 0, |count| sys::cuDeviceGetCount(count))? as usize))
    }
}

/// Keeps a context current on this thread. CuPy and PyTorch take the current context as their
/// user's choice of a GPU, so the one from before comes back on drop.
struct Bound(Option<sys::CUcontext>);

impl Bound {
    /// # Safety
    /// `context` must be the live primary context of the GPU with this number.
    unsafe fn new(context: sys::CUcontext, number: usize) -> Result<Self> {
        // SAFETY: the pointer is to a local.
        let before = output("select the GPU", null_mut(), |current| unsafe {
            sys::cuCtxGetCurrent(current)
        })?;
        if before == context {
            return Ok(Self(None));
        }
        // SAFETY: the caller vouches for the context.
        check("select the GPU", unsafe { sys::cuCtxSetCurrent(context) })?;
        // To those libraries no context means GPU 0, so that one may stay, which saves later calls.
        Ok(Self((number > 0 || !before.is_null()).then_some(before)))
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        if let Some(before) = self.0 {
            // SAFETY: it is null, or was current on this thread a moment ago.
            unsafe { sys::cuCtxSetCurrent(before) };
        }
    }
}

impl Gpu {
    pub(crate) fn open(number: usize) -> Result<Self> {
        use sys::CUdevice_attribute::*;
        let (driver_major, count) = start_driver()?;
        if number >= count {
            return Err(Error::Backend(format!(
                "there is no device cuda:{number}: the NVIDIA driver sees {count} GPU(s), numbered from 0"
            )));
        }
        CUBLAS.load(driver_major)?;
        // SAFETY: both libraries are present, each handle is used after the call that made it, and
        // the pointers are to locals. All zeros are valid pool properties, and mean the defaults.
        let gpu = unsafe {
            let device =
                output("find the GPU", 0, |device| sys::cuDeviceGet(device, number as c_int))?;
            let attribute = |which| {
                output("describe the GPU", 0, |value| {
                    sys::cuDeviceGetAttribute(value, which, device)
                })
            };
            let capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            // The primary context is the one that other libraries in the process use too.
            let context = output("open the GPU", null_mut(), |context| {
                sys::cuDevicePrimaryCtxRetain(context, device)
            })?;
            let _bound = Bound::new(context, number)?;
            // This kind of stream takes turns with the default one, which CuPy and PyTorch use.
            let flags = sys::CUstream_flags::CU_STREAM_DEFAULT as u32;
            let stream =
                output("create a stream", null_mut(), |stream| sys::cuStreamCreate(stream, flags))?;

            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = device;
            let pool = output("create a memory pool", null_mut(), |pool| {
                sys::cuMemPoolCreate(pool, &properties)
            })?;
            // By default the pool would give its memory back each time that the loss is read.
            let (threshold, mut never) =
                (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
            check(
                "set up the memory pool",
                sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut never).cast()),
            )?;

            let mut handle = null_mut();
            check_blas("start", blas::cublasCreate_v2(&mut handle))?;
            check_blas("use the stream", blas::cublasSetStream_v2(handle, stream.cast()))?;
            let (blas, functions) = (Mutex::new(handle), Mutex::default());
            Self {
                number,
                capability: capability as u32,
                driver_major,
                context,
                stream,
                pool,
                blas,
                functions,
            }
        };
        // A GPU that cannot run kernels must not count as open.
        locked(&gpu.functions).insert(DType::F32, gpu.load_kernels(DType::F32)?);
        Ok(gpu)
    }

    fn bind(&self) -> Result<Bound> {
        // SAFETY: the context is never released.
        unsafe { Bound::new(self.context, self.number) }
    }

    fn load_kernels(&self, dtype: DType) -> Result<HashMap<String, sys::CUfunction>> {
        let (source, _bound) = (kernels::source(dtype), self.bind()?);
        let code = compile(&source, self.capability, self.driver_major)?;
        // SAFETY: `code` is a whole image from NVRTC.
        let module = output("load the kernels", null_mut(), |module| unsafe {
            sys::cuModuleLoadData(module, code.as_ptr().cast())
        })?;
        let find = |name: &str| {
            let symbol = CString::new(name).unwrap_or_default();
            // SAFETY: the module is never unloaded, and `symbol` outlives the call.
            let function = output("find a kernel", null_mut(), |function| unsafe {
                sys::cuModuleGetFunction(function, module, symbol.as_ptr())
            })?;
            Ok((name.to_owned(), function))
        };
        kernels::names(&source).map(find).collect()
    }

    fn function(&self, kernel: &str, dtype: DType) -> Result<sys::CUfunction> {
        let mut functions = locked(&self.functions);
        if let std::collections::hash_map::Entry::Vacant(slot) = functions.entry(dtype) {
            slot.insert(self.load_kernels(dtype)?);
        }
        functions[&dtype]
            .get(kernel)
            .copied()
            .ok_or_else(|| Error::Backend(format!("there is no kernel {kernel}")))
    }
}

impl Driver for Gpu {
    fn device(&self) -> Device {
        Device::Cuda(self.number)
    }

    fn synchronize(&self) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the context is current.
        check("finish its work", unsafe { sys::cuCtxSynchronize() })
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        let _bound = self.bind()?;
        let mut address = 0;
        // SAFETY: the pool and the stream are never destroyed.
        match unsafe { sys::cuMemAllocFromPoolAsync(&mut address, bytes, self.pool, self.stream) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                Err(Error::OutOfMemory { device: self.device(), bytes })
            }
            result => check("allocate memory", result).map(|()| address),
        }
    }

    unsafe fn free(&self, address: Address) {
        // This fails only if the GPU has, which the next call reports.
        if let Ok(_bound) = self.bind() {
            // SAFETY: the caller owns the allocation.
            unsafe { sys::cuMemFreeAsync(address, self.stream) };
        }
    }

    unsafe fn upload(&self, bytes: &[u8], target: Address) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the caller vouches for the target. The driver copies pageable memory before it returns.
        check("copy to the GPU", unsafe {
            sys::cuMemcpyHtoDAsync_v2(target, bytes.as_ptr().cast(), bytes.len(), self.stream)
        })
    }

    unsafe fn download(&self, source: Address, bytes: &mut [u8]) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the caller vouches for the source, and `bytes` stays borrowed until the copy is done.
        unsafe {
            check(
                "copy from the GPU",
                sys::cuMemcpyDtoHAsync_v2(
                    bytes.as_mut_ptr().cast(),
                    source,
                    bytes.len(),
                    self.stream,
                ),
            )?;
            check("finish its work", sys::cuStreamSynchronize(self.stream))
        }
    }

    unsafe fn copy(&self, source: Address, target: Address, bytes: usize) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the caller vouches for both ranges.
        check("copy memory", unsafe {
            sys::cuMemcpyDtoDAsync_v2(target, source, bytes, self.stream)
        })
    }

    unsafe fn zero(&self, target: Address, bytes: usize) -> Result<()> {
        let _bound = self.bind()?;
        // SAFETY: the caller vouches for the range.
        check("clear memory", unsafe { sys::cuMemsetD8Async(target, 0, bytes, self.stream) })
    }

    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let _bound = self.bind()?;
        let (function, &Launch { blocks, threads, .. }) =
            (self.function(launch.kernel, launch.dtype)?, launch);
        let pointer = |argument: &Argument| match argument {
            Argument::Pointer(address) => from_ref(address).cast::<c_void>().cast_mut(),
            Argument::Unsigned(number) => from_ref(number).cast::<c_void>().cast_mut(),
            Argument::Double(number) => from_ref(number).cast::<c_void>().cast_mut(),
        };
        let mut arguments: Vec<_> = launch.arguments.iter().map(pointer).collect();
        // SAFETY: the caller vouches for the arguments, which the driver only reads, before it returns.
        let result = unsafe {
            sys::cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                self.stream,
                arguments.as_mut_ptr(),
                null_mut(),
            )
        };
        check("launch a kernel", result)
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        use blas::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
        let _bound = self.bind()?;
        let (handle, Gemm { a, b, c, .. }) = (locked(&self.blas), gemm);
        let [turn_a, turn_b] = [a, b]
            .map(|operand: &Operand| if operand.is_transposed { CUBLAS_OP_T } else { CUBLAS_OP_N });
        let [m, n, k, lda, ldb] =
            [gemm.m, gemm.n, gemm.k, a.leading_dimension, b.leading_dimension]
                .map(|size| size as c_int);
        let (a, b, c) = (a.address as *const c_void, b.address as *const c_void, *c as *mut c_void);
        // SAFETY: the caller vouches for the three matrices.
        let status = unsafe {
            match gemm.dtype {
                DType::F64 => blas::cublasDgemm_v2(
                    *handle,
                    turn_a,
                    turn_b,
                    m,
                    n,
                    k,
                    &1.0,
                    a.cast(),
                    lda,
                    b.cast(),
                    ldb,
                    &0.0,
                    c.cast(),
                    m,
                ),
                _ => blas::cublasSgemm_v2(
                    *handle,
                    turn_a,
                    turn_b,
                    m,
                    n,
                    k,
                    &1.0,
                    a.cast(),
                    lda,
                    b.cast(),
                    ldb,
                    &0.0,
                    c.cast(),
                    m,
                ),
            }
        };
        check_blas("multiply two matrices", status)
    }
}
