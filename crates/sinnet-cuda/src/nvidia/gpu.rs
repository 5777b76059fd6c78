//! The [`Driver`] of a real GPU.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CString, c_void};
use std::ptr::{from_ref, null_mut};
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::{self, CUresult};
use sinnet_ops::{DType, Device, Error, Result};

use super::blas::Blas;
use super::context::{Context, find_device, load_driver};
use super::libraries::CUBLAS;
use super::nvrtc::compile;
use super::status::check;
use crate::driver::{Address, Argument, Driver, Gemm, Launch};
use crate::kernels;

/// The kernels for one float type, by name.
type Module = HashMap<String, sys::CUfunction>;

/// One GPU with one stream and a memory pool. Once open, it lasts as long as the process.
pub(crate) struct Gpu {
    context: Context,
    /// The compute capability without its dot, such as 90.
    capability: u32,
    driver_major: u32,
    stream: sys::CUstream,
    pool: sys::CUmemoryPool,
    blas: Blas,
    /// That for `f32` is compiled when the GPU is opened, and that for `f64` on its first use.
    modules: Mutex<HashMap<DType, Module>>,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current,
// which every method ensures. The cuBLAS handle is behind a lock.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

impl Gpu {
    pub(crate) fn open(number: usize) -> Result<Self> {
        let driver_major = load_driver()?;
        // SAFETY: the driver is loaded.
        let device = unsafe { find_device(number)? };
        CUBLAS.load(driver_major)?;

        // SAFETY: both libraries are loaded, `device` has this number, and its context is current for
        // the calls that need that.
        let mut gpu = unsafe {
            let capability = compute_capability(device)?;
            let context = Context::primary(device, number)?;
            let _guard = context.make_current()?;
            let stream = create_stream()?;
            let pool = create_pool(device)?;
            let blas = Blas::new(stream)?;
            Self {
                context,
                capability,
                driver_major,
                stream,
                pool,
                blas,
                modules: Mutex::default(),
            }
        };

        // A GPU that cannot run kernels must not count as open.
        let module = gpu.load_module(DType::F32)?;
        gpu.modules = Mutex::new(HashMap::from([(DType::F32, module)]));
        Ok(gpu)
    }

    /// Compiles the kernels for one float type, and loads them onto the GPU.
    fn load_module(&self, dtype: DType) -> Result<Module> {
        let _guard = self.context.make_current()?;
        let source = kernels::source(dtype);
        let code = compile(&source, self.capability, self.driver_major)?;
        let mut handle = null_mut();
        // SAFETY: `code` is a whole image from NVRTC.
        let status = unsafe { sys::cuModuleLoadData(&mut handle, code.as_ptr().cast()) };
        check("load the kernels", status)?;

        let mut module = Module::new();
        for name in kernels::names(&source) {
            let symbol = CString::new(name).unwrap_or_default();
            let mut function = null_mut();
            // SAFETY: the module is never unloaded, and `symbol` outlives the call.
            let status =
                unsafe { sys::cuModuleGetFunction(&mut function, handle, symbol.as_ptr()) };
            check("find a kernel", status)?;
            module.insert(name.to_owned(), function);
        }
        Ok(module)
    }

    fn function(&self, kernel: &str, dtype: DType) -> Result<sys::CUfunction> {
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        let module = match modules.entry(dtype) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.load_module(dtype)?),
        };
        match module.get(kernel) {
            Some(&function) => Ok(function),
            None => Err(Error::Backend(format!("there is no kernel {kernel}"))),
        }
    }
}

/// # Safety
/// `device` must come from [`find_device`].
unsafe fn compute_capability(device: sys::CUdevice) -> Result<u32> {
    use sys::CUdevice_attribute::*;
    let attribute = |which| {
        let mut value = 0;
        // SAFETY: the caller vouches for the device, and the pointer is to a local.
        check("describe the GPU", unsafe { sys::cuDeviceGetAttribute(&mut value, which, device) })?;
        Ok::<_, Error>(value as u32)
    };
    let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(10 * major + minor)
}

/// A stream that CUDA orders with the default one, which CuPy and PyTorch use.
///
/// # Safety
/// A context must be current.
unsafe fn create_stream() -> Result<sys::CUstream> {
    let flags = sys::CUstream_flags::CU_STREAM_DEFAULT as u32;
    let mut stream = null_mut();
    // SAFETY: the caller vouches for the context, and the pointer is to a local.
    check("create a stream", unsafe { sys::cuStreamCreate(&mut stream, flags) })?;
    Ok(stream)
}

/// A memory pool that keeps what is freed, for the next allocation.
///
/// # Safety
/// The context of `device` must be current.
unsafe fn create_pool(device: sys::CUdevice) -> Result<sys::CUmemoryPool> {
    // SAFETY: all zeros are valid pool properties, and mean the defaults.
    let mut properties: sys::CUmemPoolProps = unsafe { std::mem::zeroed() };
    properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = device;
    let mut pool = null_mut();
    // SAFETY: the caller vouches for the context, and the pointers are to locals.
    check("create a memory pool", unsafe { sys::cuMemPoolCreate(&mut pool, &properties) })?;

    // By default the pool would give its memory back each time that the loss is read.
    let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    let mut threshold = u64::MAX;
    // SAFETY: the pool was just made, and this attribute is a `u64`.
    let status =
        unsafe { sys::cuMemPoolSetAttribute(pool, attribute, (&raw mut threshold).cast()) };
    check("set up the memory pool", status)?;
    Ok(pool)
}

/// The driver takes each argument of a kernel as a pointer to its value.
fn pointer_to(argument: &Argument) -> *mut c_void {
    let pointer: *const c_void = match argument {
        Argument::Pointer(address) => from_ref(address).cast(),
        Argument::Unsigned(number) => from_ref(number).cast(),
        Argument::Double(number) => from_ref(number).cast(),
    };
    pointer.cast_mut()
}

impl Driver for Gpu {
    fn device(&self) -> Device {
        Device::Cuda(self.context.gpu_number)
    }

    fn synchronize(&self) -> Result<()> {
        let _guard = self.context.make_current()?;
        // SAFETY: the context is current.
        check("finish its work", unsafe { sys::cuCtxSynchronize() })
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        let _guard = self.context.make_current()?;
        let mut address = 0;
        // SAFETY: the pool and the stream are never destroyed.
        let status =
            unsafe { sys::cuMemAllocFromPoolAsync(&mut address, bytes, self.pool, self.stream) };
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Err(Error::OutOfMemory { device: self.device(), bytes });
        }
        check("allocate memory", status)?;
        Ok(address)
    }

    unsafe fn free(&self, address: Address) {
        // This fails only if the whole GPU has failed, and then the next call reports it.
        if let Ok(_guard) = self.context.make_current() {
            // SAFETY: the caller owns the allocation.
            unsafe { sys::cuMemFreeAsync(address, self.stream) };
        }
    }

    unsafe fn upload(&self, bytes: &[u8], target: Address) -> Result<()> {
        let _guard = self.context.make_current()?;
        let source = bytes.as_ptr().cast();
        // SAFETY: the caller vouches for the target. The driver copies pageable memory before it returns.
        let status = unsafe { sys::cuMemcpyHtoDAsync_v2(target, source, bytes.len(), self.stream) };
        check("copy to the GPU", status)
    }

    unsafe fn download(&self, source: Address, bytes: &mut [u8]) -> Result<()> {
        let _guard = self.context.make_current()?;
        let len = bytes.len();
        let target = bytes.as_mut_ptr().cast();
        // SAFETY: the caller vouches for the source, and `bytes` stays borrowed until the copy is done.
        let status = unsafe { sys::cuMemcpyDtoHAsync_v2(target, source, len, self.stream) };
        check("copy from the GPU", status)?;
        // SAFETY: the stream is never destroyed.
        check("finish its work", unsafe { sys::cuStreamSynchronize(self.stream) })
    }

    unsafe fn copy(&self, source: Address, target: Address, bytes: usize) -> Result<()> {
        let _guard = self.context.make_current()?;
        // SAFETY: the caller vouches for both ranges.
        let status = unsafe { sys::cuMemcpyDtoDAsync_v2(target, source, bytes, self.stream) };
        check("copy memory", status)
    }

    unsafe fn zero(&self, target: Address, bytes: usize) -> Result<()> {
        let _guard = self.context.make_current()?;
        // SAFETY: the caller vouches for the range.
        check("clear memory", unsafe { sys::cuMemsetD8Async(target, 0, bytes, self.stream) })
    }

    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let _guard = self.context.make_current()?;
        let function = self.function(launch.kernel, launch.dtype)?;
        let mut arguments: Vec<_> = launch.arguments.iter().map(pointer_to).collect();
        let dynamic_shared_bytes = 0;
        // The grid and its blocks are lines, so their sizes in y and z are 1.
        // SAFETY: the caller vouches for the arguments, which the driver only reads, before it returns.
        let status = unsafe {
            sys::cuLaunchKernel(
                function,
                launch.blocks,
                1,
                1,
                launch.threads,
                1,
                1,
                dynamic_shared_bytes,
                self.stream,
                arguments.as_mut_ptr(),
                null_mut(),
            )
        };
        check("launch a kernel", status)
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        let _guard = self.context.make_current()?;
        // SAFETY: the context is current, and the caller vouches for the three matrices.
        unsafe { self.blas.gemm(gemm) }
    }
}
