//! What the fuzz targets share.

use std::fs;
use std::path::{Path, PathBuf};

use sinnet::Ops;
use sinnet::config::Registry;
use sinnet_train::TrainedModel;
use tempfile::TempDir;

/// One of the model folders that the tests keep.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/format-1").join(name)
}

/// Opens a [`fixture`].
pub fn trained(name: &str) -> TrainedModel {
    TrainedModel::open(fixture(name), &Registry::new(), &Ops::cpu()).unwrap()
}

/// Writes `bytes` to a file called `name`, for the readers that take a path.
pub fn scratch_file(name: &str, bytes: &[u8]) -> PathBuf {
    thread_local!(static FOLDER: TempDir = TempDir::new().unwrap());
    let path = FOLDER.with(|folder| folder.path().join(name));
    fs::write(&path, bytes).unwrap();
    path
}
