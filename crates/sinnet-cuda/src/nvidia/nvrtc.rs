use std::ffi::{CStr, CString};

use cudarc::nvrtc::{result, sys};
use sinnet_ops::{Error, Result};

use super::libraries::NVRTC;

/// Compiles CUDA C++ to machine code for a compute capability, such as 90. It needs no GPU.
///
/// Machine code loads on any driver of the same major version. PTX would need a driver as new as NVRTC.
pub(super) fn compile(source: &str, capability: u32, driver_major: u32) -> Result<Vec<u8>> {
    NVRTC.load(driver_major)?;
    let failed = |detail: &dyn std::fmt::Debug| {
        Error::Backend(format!(
            "NVRTC cannot compile the kernels for compute capability {capability}: {detail:?}"
        ))
    };
    let source = CString::new(source).map_err(|error| failed(&error))?;
    let program =
        result::create_program(&source, Some(c"sinnet.cu")).map_err(|error| failed(&error.0))?;
    // SAFETY: `program` lives until the last line, and the output has the size that NVRTC reported.
    unsafe {
        let mut size = 0;
        let code =
            result::compile_program(program, &[format!("--gpu-architecture=sm_{capability}")])
                .and_then(|()| sys::nvrtcGetCUBINSize(program, &mut size).result())
                .and_then(|()| {
                    let mut code = vec![0u8; size];
                    sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result().map(|()| code)
                })
                .map_err(|error| match result::get_program_log(program) {
                    Ok(log) if log.len() > 1 => failed(&CStr::from_ptr(log.as_ptr())),
                    _ => failed(&error.0),
                });
        let _ = result::destroy_program(program);
        code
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
            for section in kernels::names(&source).map(|name| format!(".text.{name}\0")) {
                assert!(
                    code.windows(section.len()).any(|bytes| bytes == section.as_bytes()),
                    "{section}"
                );
            }
        }
        assert!(compile("not C++", 90, newest).unwrap_err().to_string().contains("sinnet.cu(1)"));
        Ok(())
    }
}
