//! Finds NVRTC and cuBLAS, in the system or in NVIDIA's pip wheels.
//!
//! `cudarc` opens a library by its bare name, and panics if there is none. Opening it here first,
//! by its full path, makes that name resolve to it.

use std::path::{Path, PathBuf};

use sinnet_base::installed::{entries, listed, prefixes, python_path, site_folders};
use sinnet_ops::{Error, Result};

/// Folders to search first, separated as in `PATH`.
const VARIABLE: &str = "SINNET_CUDA_PATH";
/// The CUDA releases that Sinnet works with, newest first.
pub(super) const MAJOR_VERSIONS: [u32; 2] = [13, 12];

pub(super) struct Library {
    /// Its name in messages.
    title: &'static str,
    /// As in `libNAME.so.12`.
    name: &'static str,
    /// On Windows, what follows the major version, as in `NAME64_120_0.dll`.
    version_suffix: &'static str,
    /// A library that this one opens by name, from the same folder.
    companion: &'static str,
    /// The wheels for each of [`MAJOR_VERSIONS`].
    wheels: [&'static str; 2],
    /// `cudarc`'s own search for it.
    is_present: unsafe fn() -> bool,
}

pub(super) const NVRTC: Library = Library {
    title: "NVRTC",
    name: "nvrtc",
    version_suffix: "0_0",
    companion: "nvrtc-builtins",
    wheels: ["'nvidia-cuda-nvrtc<14'", "nvidia-cuda-nvrtc-cu12"],
    is_present: cudarc::nvrtc::sys::is_culib_present,
};

pub(super) const CUBLAS: Library = Library {
    title: "cuBLAS",
    name: "cublas",
    version_suffix: "",
    companion: "cublasLt",
    wheels: ["'nvidia-cublas<14'", "nvidia-cublas-cu12"],
    is_present: cudarc::cublas::sys::is_culib_present,
};

impl Library {
    /// Makes sure that `cudarc` will find this library, in a version no newer than the driver.
    pub(super) fn load(&self, driver_major: u32) -> Result<()> {
        let is_found = self.open_from(&listed(VARIABLE), driver_major)
            || self.is_found_by_name()
            || self.open_from(&usual_folders(), driver_major);
        if is_found {
            return Ok(());
        }
        let newest_usable = MAJOR_VERSIONS.iter().position(|&major| major <= driver_major);
        let wheel = self.wheels[newest_usable.unwrap_or(0)];
        Err(Error::Backend(format!(
            "{} is missing: install the CUDA toolkit, run `pip install {wheel}`, or put its folder in {VARIABLE}",
            self.title
        )))
    }

    /// Whether the library is open already, or on the system's library path.
    fn is_found_by_name(&self) -> bool {
        // SAFETY: this only opens NVIDIA's library, whose initializers have no preconditions.
        unsafe { (self.is_present)() }
    }

    /// Opens the newest version in `folders` that suits the driver. Returns whether that worked.
    fn open_from(&self, folders: &[PathBuf], driver_major: u32) -> bool {
        for major in MAJOR_VERSIONS {
            if major <= driver_major && folders.iter().any(|folder| self.open(folder, major)) {
                return self.is_found_by_name();
            }
        }
        false
    }

    fn open(&self, folder: &Path, major: u32) -> bool {
        let mut file_name = versioned_name(self.name, major);
        if cfg!(windows) {
            file_name = format!("{file_name}{}.dll", self.version_suffix);
        }
        let path = folder.join(file_name);
        if !path.is_file() {
            return false;
        }
        for companion in entries(folder, &versioned_name(self.companion, major)) {
            open_permanently(&companion);
        }
        open_permanently(&path)
    }
}

/// How the name of a library's file starts.
fn versioned_name(name: &str, major: u32) -> String {
    if cfg!(windows) { format!("{name}64_{major}") } else { format!("lib{name}.so.{major}") }
}

/// Makes it safe to open libraries by their bare names, as `cudarc` does. Opening one runs its code, and
/// Windows and macOS would look for it in the working folder too.
pub(super) fn keep_out_working_folder() -> Result<()> {
    if cfg!(target_os = "macos") {
        return Err(Error::Backend("macOS has no CUDA".into()));
    }
    #[cfg(windows)]
    {
        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn GetDllDirectoryW(buffer_len: u32, buffer: *mut u16) -> u32;
            fn SetDllDirectoryW(folder: *const u16) -> i32;
        }
        // Any folder that is set takes the working folder's place, and so does an empty name.
        // SAFETY: without a buffer, the first only measures the name with its NUL. The second reads an
        // empty one.
        let has_failed = unsafe {
            GetDllDirectoryW(0, std::ptr::null_mut()) <= 1 && SetDllDirectoryW([0].as_ptr()) == 0
        };
        if has_failed {
            return Err(Error::Backend(std::io::Error::last_os_error().to_string()));
        }
    }
    Ok(())
}

/// Opens a library and never closes it. Returns whether it could be opened.
fn open_permanently(path: &Path) -> bool {
    // SAFETY: the path names one of NVIDIA's libraries, whose initializers have no preconditions.
    let Ok(library) = (unsafe { libloading::Library::new(path) }) else {
        return false;
    };
    std::mem::forget(library);
    true
}

/// Every folder that may hold one of NVIDIA's libraries.
pub(super) fn search_folders() -> Vec<PathBuf> {
    [listed(VARIABLE), usual_folders()].concat()
}

/// The library folders of the Python environments and CUDA toolkits that can be found.
fn usual_folders() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for site in python_path() {
        folders.extend(wheel_folders(&site));
    }

    let toolkits = [listed("CUDA_HOME"), listed("CUDA_PATH")].concat();
    let mut installations = prefixes(toolkits);
    installations.push("/usr/local/cuda".into());
    for prefix in installations {
        for site in site_folders(&prefix) {
            folders.extend(wheel_folders(&site));
        }
        folders.extend(library_folders(&prefix));
    }
    folders
}

/// The library folders of NVIDIA's wheels in one folder of Python packages.
fn wheel_folders(site: &Path) -> Vec<PathBuf> {
    let wheels = entries(&site.join("nvidia"), "");
    wheels.iter().flat_map(|wheel| library_folders(wheel)).collect()
}

/// Where a toolkit, a conda environment or a wheel may keep its libraries.
fn library_folders(top: &Path) -> Vec<PathBuf> {
    let names: &[&str] = if cfg!(windows) {
        &["bin", r"bin\x64", r"bin\x86_64", r"Library\bin"]
    } else {
        &["lib64", "lib"]
    };
    names.iter().map(|name| top.join(name)).collect()
}
