//! Finding ONNX Runtime's shared library.

use std::path::{Path, PathBuf};

use sinnet_base::installed::{entries, prefixes, python_path, site_folders};
use sinnet_base::{Error, Result};

/// The library that `ORT_DYLIB_PATH` names.
pub(in crate::evaluate) fn library_in_environment() -> Option<PathBuf> {
    std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The library that `ORT_DYLIB_PATH` names, or else that of an installed Python wheel.
pub(in crate::evaluate) fn find_library() -> Result<PathBuf> {
    library_in_environment().or_else(library_in_installed_wheel).ok_or_else(|| {
        Error::invalid(
            "ONNX Runtime is missing: run `pip install onnxruntime`, or put its library's path in ORT_DYLIB_PATH",
        )
    })
}

fn library_in_installed_wheel() -> Option<PathBuf> {
    let site_packages = prefixes(Vec::new()).into_iter().flat_map(|prefix| site_folders(&prefix));
    let mut folders = python_path().into_iter().chain(site_packages);
    folders.find_map(|folder| library_in_wheel(&folder.join("onnxruntime")))
}

/// The library in the folder of the Python package `onnxruntime`.
#[doc(hidden)]
pub fn library_in_wheel(package: &Path) -> Option<PathBuf> {
    let folder = package.join("capi");
    let name_prefixes = ["libonnxruntime.", "onnxruntime.dll"];
    name_prefixes.into_iter().find_map(|prefix| entries(&folder, prefix).pop())
}

/// The path to hand the system's loader.
///
/// Loading a library runs its code, so it comes from the working folder only if the caller passed
/// such a path as an argument.
pub(super) fn path_for_loader(path: &Path) -> Result<PathBuf> {
    let is_bare_name = path.file_name() == Some(path.as_os_str());
    if is_bare_name && cfg!(target_os = "linux") {
        // Linux searches only its own folders for it. Other systems would try the working folder too.
        return Ok(path.into());
    }
    let is_from_environment = std::env::var_os("ORT_DYLIB_PATH").is_some_and(|named| named == path);
    if is_bare_name || (path.is_relative() && is_from_environment) {
        return Err(Error::invalid("expected the absolute path of ONNX Runtime's library"));
    }
    Ok(std::path::absolute(path)?)
}
