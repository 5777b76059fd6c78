//! Where libraries that are loaded at run time may be installed, pip's wheels among them.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

static RUNNING_PYTHON: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Makes known the `sys.path` of the Python that this runs in, whose environment may not be active.
pub fn set_python_path(folders: Vec<PathBuf>) {
    RUNNING_PYTHON.get_or_init(|| folders.into_iter().filter(|path| path.is_absolute()).collect());
}

/// The folders from which the running Python imports, or else those of `PYTHONPATH`.
pub fn python_path() -> Vec<PathBuf> {
    RUNNING_PYTHON.get().cloned().unwrap_or_else(|| listed("PYTHONPATH"))
}

/// The absolute paths in an environment variable. A relative one would load code from wherever
/// the user happens to be.
pub fn listed(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable)
        .iter()
        .flat_map(env::split_paths)
        .filter(|path| path.is_absolute())
        .collect()
}

/// The entries of `folder` whose names start with `prefix`.
pub fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The active Python environments, then `others`, then the installations on `PATH` and the user's own.
pub fn prefixes(others: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut prefixes = [listed("VIRTUAL_ENV"), listed("CONDA_PREFIX"), others].concat();
    prefixes.extend(listed("PATH").iter().filter_map(|bin| Some(bin.parent()?.to_owned())));
    prefixes.extend(env::home_dir().map(|home| home.join(".local")));
    prefixes
}

/// The folders under `prefix` into which pip installs.
pub fn site_folders(prefix: &Path) -> Vec<PathBuf> {
    let pythons = entries(&prefix.join("lib"), "python3").into_iter().chain([prefix.join("Lib")]);
    pythons
        .flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)))
        .collect()
}
