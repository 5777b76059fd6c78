//! Lists the Python package's sources for `include_str!`, and finds libpython for the tests and examples.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    pyo3_build_config::add_libpython_rpath_link_args();
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../../python");
    let (mut files, mut table) = (Vec::new(), String::new());
    find_sources(&root.join("sinnet"), &mut files)?;
    files.sort();
    for file in files {
        let name = file.strip_prefix(&root)?.to_string_lossy().replace('\\', "/");
        writeln!(table, "({name:?}, include_str!({file:?})),")?;
    }
    println!("cargo::rerun-if-changed={}", root.display());
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("sources.rs"), format!("&[{table}]"))?)
}

fn find_sources(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find_sources(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "py") {
            files.push(path);
        }
    }
    Ok(())
}
