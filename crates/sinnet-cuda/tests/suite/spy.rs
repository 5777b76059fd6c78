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

static DOUBLE: LazyLock<[Library; 3]> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/gpu/double/build");
    let build = Command::new(script).arg(env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let folder = Path::new(str::from_utf8(&build.stdout).unwrap().trim());
    // SAFETY: the libraries were just built, and their initializers have no preconditions.
    ["libcuda.so", "libcublas.so", "libnvrtc.so"]
        .map(|name| unsafe { Library::new(folder.join(name)) }.unwrap())
});

/// What the backend has done so far.
#[derive(Default)]
pub struct Log {
    pub kernels: Vec<&'static str>,
    pub bytes_downloaded: usize,
    /// The size of each live allocation.
    pub allocations: HashMap<Address, usize>,
}

#[derive(Clone)]
pub struct Spy {
    pub gpu: Arc<dyn Driver>,
    pub capacity: usize,
    pub log: Arc<Mutex<Log>>,
}

impl Spy {
    pub fn on(number: usize) -> Self {
        LazyLock::force(&DOUBLE);
        let gpu = Arc::new(driver::open(number).unwrap());
        Self { gpu, capacity: usize::MAX, log: Arc::default() }
    }

    pub fn ops(&self) -> Ops {
        sinnet_cuda::ops_on(self.clone())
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
        self.log.lock().unwrap().kernels.push(launch.kernel);
        let kinds = launch.arguments.iter().map(|argument| match argument {
            Argument::Pointer(_) => b'w',
            Argument::Unsigned(_) => b'u',
            Argument::Double(_) => b'd',
        });
        let kinds = CString::new(kinds.collect::<Vec<_>>()).unwrap();
        // SAFETY: the double declares this function so, and copies the text.
        unsafe {
            let expect =
                DOUBLE[0].get::<unsafe extern "C" fn(*const c_char)>("double_expect_kinds");
            expect.unwrap()(kinds.as_ptr());
            self.gpu.launch(launch)
        }
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        unsafe { self.gpu.gemm(gemm) }
    }
}
