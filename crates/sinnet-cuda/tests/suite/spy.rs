//! The real driver code on the double of NVIDIA's libraries, with a log of what it is asked to do.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CString, c_char};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use libloading::Library;
use sinnet_cuda::driver::{self, Address, Argument, Driver, Gemm, Launch};
use sinnet_ops::{Device, Error, Ops, Result};

/// The double's driver library. Once it and the other two are open, NVIDIA's names resolve to them.
static DOUBLE: LazyLock<Library> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/gpu/double/build");
    let build = Command::new(script).arg(env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let folder = Path::new(str::from_utf8(&build.stdout).unwrap().trim());
    // SAFETY: the libraries were just built, and their initializers have no preconditions.
    let open = |name| unsafe { Library::new(folder.join(name)) }.unwrap();
    std::mem::forget(open("libcublas.so"));
    std::mem::forget(open("libnvrtc.so"));
    open("libcuda.so")
});

/// What the backend has done so far.
#[derive(Default)]
struct Log {
    launches: Vec<&'static str>,
    bytes_downloaded: usize,
    /// The size of each live allocation.
    allocations: HashMap<Address, usize>,
}

/// One GPU of the double. Clones share it, and its log.
#[derive(Clone)]
pub struct Spy {
    gpu: Arc<dyn Driver>,
    capacity: usize,
    log: Arc<Mutex<Log>>,
}

impl Spy {
    pub fn on(number: usize) -> Self {
        LazyLock::force(&DOUBLE);
        let gpu = Arc::new(driver::open(number).unwrap());
        Self { gpu, capacity: usize::MAX, log: Arc::default() }
    }

    /// Makes the GPU run out of memory beyond this many bytes.
    pub fn with_capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    pub fn ops(&self) -> Ops {
        sinnet_cuda::ops_on(self.clone())
    }

    /// The names of the kernels that were launched since the last call.
    pub fn take_launches(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.log.lock().unwrap().launches)
    }

    /// The bytes that were copied from the GPU since the last call.
    pub fn take_bytes_downloaded(&self) -> usize {
        std::mem::take(&mut self.log.lock().unwrap().bytes_downloaded)
    }

    pub fn live_allocations(&self) -> usize {
        self.log.lock().unwrap().allocations.len()
    }
}

/// Has the double check that the next kernel on this thread declares arguments of these types.
fn expect_argument_types(arguments: &[Argument]) {
    // The letters are those of `launch.h` in the double.
    let letters = arguments.iter().map(|argument| match argument {
        Argument::Pointer(_) => b'w',
        Argument::Unsigned(_) => b'u',
        Argument::Double(_) => b'd',
    });
    let letters = CString::new(letters.collect::<Vec<_>>()).unwrap();
    // SAFETY: the double declares this function so, and copies the text.
    unsafe {
        let expect = DOUBLE.get::<unsafe extern "C" fn(*const c_char)>("double_expect_kinds");
        expect.unwrap()(letters.as_ptr());
    }
}

#[allow(clippy::undocumented_unsafe_blocks, reason = "each caller promises what is passed on")]
impl Driver for Spy {
    fn device(&self) -> Device {
        self.gpu.device()
    }

    fn synchronize(&self) -> Result<()> {
        self.gpu.synchronize()
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        let allocations = &mut self.log.lock().unwrap().allocations;
        if allocations.values().sum::<usize>() + bytes > self.capacity {
            return Err(Error::OutOfMemory { device: self.device(), bytes });
        }
        let address = self.gpu.allocate(bytes)?;
        allocations.insert(address, bytes);
        Ok(address)
    }

    unsafe fn free(&self, address: Address) {
        self.log.lock().unwrap().allocations.remove(&address).expect("memory is freed twice");
        unsafe { self.gpu.free(address) }
    }

    unsafe fn upload(&self, bytes: &[u8], target: Address) -> Result<()> {
        unsafe { self.gpu.upload(bytes, target) }
    }

    unsafe fn download(&self, source: Address, bytes: &mut [u8]) -> Result<()> {
        self.log.lock().unwrap().bytes_downloaded += bytes.len();
        unsafe { self.gpu.download(source, bytes) }
    }

    unsafe fn copy(&self, source: Address, target: Address, bytes: usize) -> Result<()> {
        unsafe { self.gpu.copy(source, target, bytes) }
    }

    unsafe fn zero(&self, target: Address, bytes: usize) -> Result<()> {
        unsafe { self.gpu.zero(target, bytes) }
    }

    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        assert_eq!(launch.threads % 32, 0, "{} has a part of a warp", launch.kernel);
        self.log.lock().unwrap().launches.push(launch.kernel);
        expect_argument_types(launch.arguments);
        unsafe { self.gpu.launch(launch) }
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        unsafe { self.gpu.gemm(gemm) }
    }
}
