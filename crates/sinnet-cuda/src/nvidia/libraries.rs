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
    title: &'static str,
    /// As in `libNAME.so.12`.
    name: &'static str,
    /// A library that this one opens by name, from the same folder.
    companion: &'static str,
    /// The wheels for each of [`MAJOR_VERSIONS`].
    wheels: [&'static str; 2],
    is_present: unsafe fn() -> bool,
}

pub(super) const NVRTC: Library = Library {
    title: "NVRTC",
    name: "nvrtc",
    companion: "nvrtc-builtins",
    wheels: ["'nvidia-cuda-nvrtc<14'", "nvidia-cuda-nvrtc-cu12"],
    is_present: cudarc::nvrtc::sys::is_culib_present,
};

pub(super) const CUBLAS: Library = Library {
    title: "cuBLAS",
    name: "cublas",
    companion: "cublasLt",
    wheels: ["'nvidia-cublas<14'", "nvidia-cublas-cu12"],
    is_present: cudarc::cublas::sys::is_culib_present,
};

impl Library {
    /// Makes sure that `cudarc` will find this library. `newest` is the driver's major version.
    pub(super) fn load(&self, newest: u32) -> Result<()> {
        // SAFETY: this only opens NVIDIA's library, whose initializers have no preconditions.
        let is_present = || unsafe { (self.is_present)() };
        let open_from = |folders: Vec<PathBuf>| {
            let mut majors = MAJOR_VERSIONS.into_iter().filter(|&major| major <= newest);
            majors.any(|major| folders.iter().any(|folder| self.open(folder, major)))
                && is_present()
        };
        if open_from(listed(VARIABLE)) || is_present() || open_from(usual_folders()) {
            return Ok(());
        }
        let wheel =
            self.wheels[MAJOR_VERSIONS.iter().position(|&major| major <= newest).unwrap_or(0)];
        Err(Error::Backend(format!(
            "{} is missing: install the CUDA toolkit, run `pip install {wheel}`, or put its folder in {VARIABLE}",
            self.title
        )))
    }

    fn open(&self, folder: &Path, major: u32) -> bool {
        let path = folder.join(format!("lib{}.so.{major}", self.name));
        path.is_file() && {
            for companion in entries(folder, &format!("lib{}.so.{major}", self.companion)) {
                open_for_good(&companion);
            }
            open_for_good(&path)
        }
    }
}

fn open_for_good(path: &Path) -> bool {
    // SAFETY: the path names one of NVIDIA's libraries, whose initializers have no preconditions.
    unsafe { libloading::Library::new(path) }.map(std::mem::forget).is_ok()
}

/// Every folder that may hold one of NVIDIA's libraries.
pub(super) fn search_folders() -> Vec<PathBuf> {
    [listed(VARIABLE), usual_folders()].concat()
}

/// The library folders of the toolkits and Python environments in view.
fn usual_folders() -> Vec<PathBuf> {
    let toolkits = [listed("CUDA_HOME"), listed("CUDA_PATH")].concat();
    let in_wheels = |site: PathBuf| {
        entries(&site.join("nvidia"), "").into_iter().map(|wheel| wheel.join("lib"))
    };
    let mut folders: Vec<_> = python_path().into_iter().flat_map(in_wheels).collect();
    for prefix in prefixes(toolkits).into_iter().chain(["/usr/local/cuda".into()]) {
        folders.extend(site_folders(&prefix).into_iter().flat_map(in_wheels));
        folders.extend([prefix.join("lib64"), prefix.join("lib")]);
    }
    folders
}
