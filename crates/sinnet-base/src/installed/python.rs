//! The folders that hold Python's packages.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::paths::{entries, listed};

/// The `sys.path` of the Python that this library is loaded into, if any.
static RUNNING_PYTHON_PATH: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Records the `sys.path` of the running Python, whose environment may not be the active one.
/// Only the first call counts.
pub fn set_python_path(mut folders: Vec<PathBuf>) {
    // `python -m` adds the working folder without being asked.
    let working_folder = env::current_dir().ok();
    folders.retain(|folder| folder.is_absolute() && Some(folder) != working_folder.as_ref());
    RUNNING_PYTHON_PATH.get_or_init(|| folders);
}

/// The folders from which the running Python imports, or else those of `PYTHONPATH`.
pub fn python_path() -> Vec<PathBuf> {
    match RUNNING_PYTHON_PATH.get() {
        Some(folders) => folders.clone(),
        None => listed("PYTHONPATH"),
    }
}

/// The folders under `prefix` into which pip may install. They need not exist.
pub fn site_folders(prefix: &Path) -> Vec<PathBuf> {
    // Unix has `lib/python3.12`, and Windows has `Lib`.
    let mut libraries = entries(&prefix.join("lib"), "python3");
    libraries.push(prefix.join("Lib"));
    // A user's own packages are laid out otherwise.
    if cfg!(target_os = "macos") {
        libraries.push(prefix.join("lib/python"));
    } else if cfg!(windows) {
        libraries.push(prefix.into());
    }

    let mut folders = Vec::new();
    for library in libraries {
        folders.push(library.join("site-packages"));
        folders.push(library.join("dist-packages"));
    }
    folders
}
