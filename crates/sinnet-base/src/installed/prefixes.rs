//! Finding installations of Python and CUDA. A prefix is the top folder of one, such as `/usr`.

use std::env;
use std::path::{Path, PathBuf};

use super::paths::{entries, listed};

/// The prefixes to search, in order: the active Python environments, `others`, the installations
/// on `PATH`, and the user's own.
pub fn prefixes(others: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut prefixes = [listed("VIRTUAL_ENV"), listed("CONDA_PREFIX"), others].concat();
    for bin in listed("PATH") {
        let Some(prefix) = installation_with(&bin) else { continue };
        // pip installs the packages of the system's Python into /usr/local.
        if prefix == Path::new("/usr") {
            prefixes.push("/usr/local".into());
        }
        prefixes.push(prefix.to_owned());
    }
    prefixes.extend(user_prefixes());
    prefixes
}

/// Where `pip install --user` puts packages.
fn user_prefixes() -> Vec<PathBuf> {
    let mut prefixes = Vec::new();
    if let Some(home) = env::home_dir()
        && home.is_absolute()
    {
        if cfg!(target_os = "macos") {
            prefixes.extend(entries(&home.join("Library/Python"), "3."));
        }
        prefixes.push(home.join(".local"));
    }
    if cfg!(windows) {
        for folder in listed("APPDATA") {
            prefixes.extend(entries(&folder.join("Python"), "Python3"));
        }
    }
    prefixes
}

/// The prefix of the Python or CUDA installation whose programs are in `bin`, if there is one.
///
/// The parent of an arbitrary folder on `PATH` may be writable by anybody. So the evidence must
/// include a program in `bin` itself, which the user already trusts.
fn installation_with(bin: &Path) -> Option<&Path> {
    let prefix = bin.parent()?;
    if !bin.exists() {
        return None;
    }
    let is_virtual_environment =
        program(bin, "python").is_file() && prefix.join("pyvenv.cfg").is_file();
    // On Windows, Python lies beside its folder of scripts.
    let is_windows_python = cfg!(windows) && prefix.join("python.exe").is_file();
    let is_cuda_toolkit = is_installed_in(&program(bin, "nvcc"), bin);

    if is_virtual_environment || is_unix_python(bin, prefix) || is_windows_python || is_cuda_toolkit
    {
        Some(prefix)
    } else {
        None
    }
}

/// Whether there is a pair such as `bin/python3.12` and `lib/python3.12/os.py`.
fn is_unix_python(bin: &Path, prefix: &Path) -> bool {
    entries(bin, "python3.").iter().any(|python| {
        let library = prefix.join("lib").join(python.file_name().unwrap_or_default());
        is_installed_in(python, bin) && library.join("os.py").is_file()
    })
}

/// Whether a program really is in `bin`. A link to one elsewhere says nothing about `bin`'s parent.
fn is_installed_in(program: &Path, bin: &Path) -> bool {
    let Ok(real_program) = program.canonicalize() else { return false };
    let Ok(real_bin) = bin.canonicalize() else { return false };
    real_program.parent() == Some(real_bin.as_path())
}

fn program(bin: &Path, name: &str) -> PathBuf {
    bin.join(name).with_extension(env::consts::EXE_EXTENSION)
}
