//! Compiles the kernels at run time.

use std::ffi::{CStr, CString};
use std::fmt::Debug;

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;
use sinnet_ops::{Error, Result};

use super::libraries::NVRTC;

/// Compiles CUDA C++ to machine code for a compute capability, such as 90. It needs no GPU.
///
/// Machine code loads on any driver of the same major version. PTX would need a driver as new as NVRTC.
pub(super) fn compile(source: &str, capability: u32, driver_major: u32) -> Result<Vec<u8>> {
    NVRTC.load(driver_major)?;
    let failure = |detail: &dyn Debug| {
        Error::Backend(format!(
            "NVRTC cannot compile the kernels for compute capability {capability}: {detail:?}"
        ))
    };
    let source = CString::new(source).map_err(|error| failure(&error))?;
    let handle =
        result::create_program(&source, Some(c"sinnet.cu")).map_err(|error| failure(&error.0))?;
    let program = Program { handle };
    program.machine_code(capability).map_err(|error| match program.log() {
        Some(log) => failure(&log),
        None => failure(&error.0),
    })
}

/// A program of NVRTC's, which is destroyed on drop.
struct Program {
    handle: sys::nvrtcProgram,
}

impl Program {
    fn machine_code(&self, capability: u32) -> Result<Vec<u8>, NvrtcError> {
        let options = [format!("--gpu-architecture=sm_{capability}")];
        // SAFETY: the program is alive, and `code` has the size that NVRTC reported.
        unsafe {
            result::compile_program(self.handle, &options)?;
            let mut size = 0;
            sys::nvrtcGetCUBINSize(self.handle, &mut size).result()?;
            let mut code = vec![0u8; size];
            sys::nvrtcGetCUBIN(self.handle, code.as_mut_ptr().cast()).result()?;
            Ok(code)
        }
    }

    /// The compiler's messages, if it has any.
    fn log(&self) -> Option<CString> {
        // SAFETY: the program is alive.
        match unsafe { result::get_program_log(self.handle) } {
            // SAFETY: the log ends in NUL. An empty one is just that.
            Ok(log) if log.len() > 1 => Some(unsafe { CStr::from_ptr(log.as_ptr()) }.to_owned()),
            _ => None,
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is alive, and is not used again.
        let _ = unsafe { result::destroy_program(self.handle) };
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use sinnet_ops::DType;

    use super::*;
    use crate::kernels;
    use crate::nvidia::libraries::MAJOR_VERSIONS;

    /// Needs NVIDIA's wheel, which `scripts/test` installs.
    #[test]
    fn nvrtc_compiles_every_kernel() -> Result<()> {
        let newest = MAJOR_VERSIONS[0];
        for (capability, dtype) in
            [(75, DType::F32), (75, DType::F64), (90, DType::F32), (90, DType::F64)]
        {
            let source = kernels::source(dtype);
            let code = compile(&source, capability, newest)?;
            for name in kernels::names(&source) {
                let section = format!(".text.{name}\0");
                let is_present =
                    code.windows(section.len()).any(|bytes| bytes == section.as_bytes());
                assert!(is_present, "there is no code for {name}");
            }
        }
        assert!(compile("not C++", 90, newest).unwrap_err().to_string().contains("sinnet.cu(1)"));
        Ok(())
    }
}
