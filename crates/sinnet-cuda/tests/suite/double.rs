//! A stand-in for a GPU: the real kernels compiled for the host, guarded allocations, and a plain
//! column-major product.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use libloading::Library;
use sinnet_cuda::driver::{Address, Argument, Driver, Gemm, Launch, Operand};
use sinnet_cuda::kernels;
use sinnet_ops::{DType, Device, Error, Ops, Result};

/// Bytes on each side of an allocation. They and new memory hold all ones, which as floats are
/// NaN, so a stray read spoils the result and a stray write is found.
const GUARD: usize = 4096;

/// The kernels for `f32` and `f64`. They keep their state in globals, hence the lock.
static LIBRARIES: LazyLock<Mutex<[Library; 2]>> =
    LazyLock::new(|| Mutex::new([DType::F32, DType::F64].map(build)));

fn build(dtype: DType) -> Library {
    let (folder, source) = (tempfile::tempdir().unwrap(), kernels::source(dtype));
    let exports: String = kernels::names(&source).map(|name| format!("EXPORT({name})\n")).collect();
    let [input, output] = ["kernels.cpp", "kernels.so"].map(|name| folder.path().join(name));
    std::fs::write(&input, [include_str!("host.h"), &source, &exports].concat()).unwrap();
    // Without -Bsymbolic, the kernel `step` would resolve to the C library's function of that name.
    let flags =
        ["-std=c++17", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-Wl,-Bsymbolic", "-o"];
    let compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()))
        .args(flags)
        .args([&output, &input])
        .output();
    let compiler = compiler.expect("these tests need a C++ compiler");
    assert!(compiler.status.success(), "{}", String::from_utf8_lossy(&compiler.stderr));
    // SAFETY: the library was just built, and has no initializers.
    unsafe { Library::new(&output) }.unwrap()
}

/// What the backend has done so far.
#[derive(Default)]
pub struct Log {
    pub kernels: Vec<&'static str>,
    pub bytes_downloaded: usize,
    /// Each live allocation with its guards, and its size.
    pub allocations: HashMap<Address, (Vec<u64>, usize)>,
}

#[derive(Clone)]
pub struct Double {
    pub number: usize,
    pub capacity: usize,
    pub log: Arc<Mutex<Log>>,
}

impl Double {
    pub fn new() -> Self {
        Self { number: 0, capacity: usize::MAX, log: Arc::default() }
    }

    pub fn ops(&self) -> Ops {
        sinnet_cuda::ops_on(self.clone())
    }

    /// Fails unless `address` starts a live allocation of at least `bytes` whose guards are whole.
    fn check(&self, address: Address, bytes: usize) -> Result<()> {
        let size = self.log.lock().unwrap().allocations.get(&address).map(|(_, size)| *size);
        let size = size
            .filter(|&size| size >= bytes)
            .ok_or(Error::Backend("memory is freed or too small".into()))?;
        // SAFETY: both guards belong to the allocation.
        let guards = [address as usize - GUARD, address as usize + size]
            .map(|start| unsafe { *(start as *const [u8; GUARD]) });
        if guards == [[0xff; GUARD]; 2] {
            Ok(())
        } else {
            Err(Error::Backend("a write went out of bounds".into()))
        }
    }
}

impl Driver for Double {
    fn device(&self) -> Device {
        Device::Cuda(self.number)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        let allocations = &mut self.log.lock().unwrap().allocations;
        if allocations.values().map(|(_, size)| size).sum::<usize>() + bytes > self.capacity {
            return Err(Error::OutOfMemory { device: self.device(), bytes });
        }
        let mut words = vec![u64::MAX; (bytes + 2 * GUARD).div_ceil(8)];
        let address = (words.as_mut_ptr() as usize + GUARD) as Address;
        allocations.insert(address, (words, bytes));
        Ok(address)
    }

    unsafe fn free(&self, address: Address) {
        self.log.lock().unwrap().allocations.remove(&address).expect("memory is freed twice");
    }

    unsafe fn upload(&self, bytes: &[u8], target: Address) -> Result<()> {
        // SAFETY: the range is checked first.
        self.check(target, bytes.len())
            .map(|()| unsafe { bytes.as_ptr().copy_to(target as *mut u8, bytes.len()) })
    }

    unsafe fn download(&self, source: Address, bytes: &mut [u8]) -> Result<()> {
        self.log.lock().unwrap().bytes_downloaded += bytes.len();
        // SAFETY: the range is checked first.
        self.check(source, bytes.len())
            .map(|()| unsafe { bytes.as_mut_ptr().copy_from(source as *const u8, bytes.len()) })
    }

    unsafe fn copy(&self, source: Address, target: Address, bytes: usize) -> Result<()> {
        self.check(source, bytes)?;
        // SAFETY: both ranges are checked first.
        self.check(target, bytes)
            .map(|()| unsafe { (target as *mut u8).copy_from(source as *const u8, bytes) })
    }

    unsafe fn zero(&self, target: Address, bytes: usize) -> Result<()> {
        // SAFETY: the range is checked first.
        self.check(target, bytes).map(|()| unsafe { (target as *mut u8).write_bytes(0, bytes) })
    }

    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let check_pointers = || {
            launch.arguments.iter().try_for_each(|argument| match *argument {
                Argument::Pointer(address) if address != 0 => self.check(address, 0),
                _ => Ok(()),
            })
        };
        let encode = |argument: &Argument| match *argument {
            Argument::Pointer(address) => (b'p', address),
            Argument::Unsigned(number) => (b'u', number.into()),
            Argument::Double(number) => (b'd', number.to_bits()),
        };
        let (kinds, slots): (Vec<u8>, Vec<u64>) = launch.arguments.iter().map(encode).unzip();
        check_pointers()?;
        self.log.lock().unwrap().kernels.push(launch.kernel);
        let library = &LIBRARIES.lock().unwrap()[usize::from(launch.dtype == DType::F64)];
        // SAFETY: this is the signature of `EXPORT`, which returns null or a string literal.
        unsafe {
            type Export =
                unsafe extern "C" fn(u32, u32, *const c_char, *const u64) -> *const c_char;
            let export = library.get::<Export>(format!("launch_{}", launch.kernel)).unwrap();
            let problem = export(
                launch.blocks,
                launch.threads,
                CString::new(kinds).unwrap().as_ptr(),
                slots.as_ptr(),
            );
            if !problem.is_null() {
                return Err(Error::Backend(format!(
                    "{}: {:?}",
                    launch.kernel,
                    CStr::from_ptr(problem)
                )));
            }
        }
        check_pointers()
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        let Gemm { dtype, m, n, k, .. } = *gemm;
        // `op(operand)` in row-major order.
        let read = |operand: &Operand, rows: usize, columns: usize| {
            let (height, count) =
                if operand.is_transposed { (columns, rows) } else { (rows, columns) };
            assert!(operand.leading_dimension >= height && height > 0);
            let mut bytes = vec![0; operand.leading_dimension * count * dtype.size()];
            self.check(operand.address, bytes.len())?;
            // SAFETY: the range was just checked.
            unsafe { bytes.as_mut_ptr().copy_from(operand.address as *const u8, bytes.len()) };
            let values =
                sinnet_ops::Tensor::from_le_bytes([bytes.len() / dtype.size()], dtype, &bytes)?
                    .to_f64_vec()?;
            sinnet_ops::Tensor::from_fn([rows, columns], |at| {
                let (row, column) = if operand.is_transposed {
                    (at % columns, at / columns)
                } else {
                    (at / columns, at % columns)
                };
                values[column * operand.leading_dimension + row]
            })
        };
        // The row-major `(a b)ᵀ = bᵀ aᵀ` is the column-major `a b`.
        let c = Ops::reference().gemm(&read(&gemm.b, k, n)?, &read(&gemm.a, m, k)?, true, true)?;
        // SAFETY: `upload` checks the range.
        unsafe { self.upload(&c.to_float(dtype)?.to_le_bytes()?, gemm.c) }
    }
}
