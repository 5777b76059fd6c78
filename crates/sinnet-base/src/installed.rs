//! Where libraries that are loaded at run time may be installed, pip's wheels among them.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

static RUNNING_PYTHON: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Makes known the `sys.path` of the Python that this runs in, whose environment may not be active.
pub fn set_python_path(folders: Vec<PathBuf>) {
    // `python -m` adds the working folder unasked.
    let working_folder = env::current_dir().ok();
    let is_chosen =
        |folder: &PathBuf| folder.is_absolute() && Some(folder) != working_folder.as_ref();
    RUNNING_PYTHON.get_or_init(|| folders.into_iter().filter(is_chosen).collect());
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
    for bin in listed("PATH") {
        let Some(prefix) = installation_with(&bin) else { continue };
        // pip installs the packages of the system's Python into /usr/local.
        if prefix == Path::new("/usr") {
            prefixes.push("/usr/local".into());
        }
        prefixes.push(prefix);
    }
    let home = env::home_dir().filter(|home| home.is_absolute());
    prefixes.extend(home.map(|home| home.join(".local")));
    prefixes
}

/// The Python or CUDA installation whose programs are in `bin`, if there is one.
///
/// The parent of any other folder on `PATH` may be anybody's. The evidence is therefore a program in `bin`
/// itself, which the user trusts already.
fn installation_with(bin: &Path) -> Option<PathBuf> {
    let prefix = bin.parent()?;
    let real_bin = bin.canonicalize().ok()?;
    // A link to a program elsewhere says nothing about this folder's parent.
    let is_installed_here = |program: &Path| {
        program.canonicalize().is_ok_and(|real| real.parent() == Some(real_bin.as_path()))
    };
    let program = |name: &str| bin.join(name).with_extension(env::consts::EXE_EXTENSION);

    // That Python would import from this environment itself.
    let is_environment = program("python").is_file() && prefix.join("pyvenv.cfg").is_file();
    // As in bin/python3.12 and lib/python3.12/os.py.
    let is_python = entries(bin, "python3.").iter().any(|python| {
        let library = prefix.join("lib").join(python.file_name().unwrap_or_default());
        is_installed_here(python) && library.join("os.py").is_file()
    });
    // Windows has Python beside its folder of scripts.
    let is_windows_python = cfg!(windows) && prefix.join("python.exe").is_file();
    let is_toolkit = is_installed_here(&program("nvcc"));
    (is_environment || is_python || is_windows_python || is_toolkit).then(|| prefix.to_owned())
}

/// The folders under `prefix` into which pip installs.
pub fn site_folders(prefix: &Path) -> Vec<PathBuf> {
    let pythons = entries(&prefix.join("lib"), "python3").into_iter().chain([prefix.join("Lib")]);
    pythons
        .flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)))
        .collect()
}
