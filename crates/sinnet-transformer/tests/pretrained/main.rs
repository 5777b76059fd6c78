//! Loading, running and saving the tiny encoders of `tests/fixtures/encoders`. Python's tests compare
//! every family with transformers.

mod refusals;
mod running;
mod saving;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

const TEXTS: [&str; 3] = ["Where is my card?", "", "Anna lives in Paris, and not in 東京."];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/encoders").join(name)
}

/// A copy of a fixture that a test may change.
fn copy_of(name: &str) -> TempDir {
    let copy = TempDir::new().unwrap();
    copy_folder(&fixture(name), copy.path());
    copy
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().flatten() {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}
