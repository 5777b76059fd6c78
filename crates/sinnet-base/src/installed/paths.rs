//! Lists of paths, from the environment and from folders.

use std::env;
use std::path::{Path, PathBuf};

/// The absolute paths in an environment variable such as `PATH`. Relative ones are left out, since
/// they would load code from wherever the user happens to be.
pub fn listed(variable: &str) -> Vec<PathBuf> {
    let Some(value) = env::var_os(variable) else { return Vec::new() };
    env::split_paths(&value).filter(|path| path.is_absolute()).collect()
}

/// The entries of `folder` whose names start with `prefix`, sorted. A folder that is missing or
/// cannot be read has none.
pub fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let Ok(all_entries) = folder.read_dir() else { return Vec::new() };
    let mut paths = Vec::new();
    for entry in all_entries.flatten() {
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    paths
}
