//! Lists the Python package's sources for `include_str!`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    println!("cargo::rerun-if-changed={}", root.display());

    let mut files = Vec::new();
    find_sources(&root.join("sinnet"), &mut files)?;
    files.sort();

    // One entry for each file: its path inside the package, and its text.
    let mut entries = String::new();
    for file in files {
        let name = file.strip_prefix(&root)?.to_string_lossy().replace('\\', "/");
        writeln!(entries, "({name:?}, include_str!({file:?})),")?;
    }
    let table = PathBuf::from(env::var("OUT_DIR")?).join("sources.rs");
    fs::write(table, format!("&[{entries}]"))?;
    Ok(())
}

/// Adds every `.py` file below `folder` to `files`.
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
