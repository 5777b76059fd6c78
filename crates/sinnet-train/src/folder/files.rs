//! The names in a model folder, and reading its files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sinnet::{Error, Result};
pub(super) use sinnet_base::files::COMMITTED;

pub(crate) const CONFIG: &str = "config.cfg";
pub(crate) const MODEL: &str = "model.bin";
pub(crate) const META: &str = "meta.json";
pub(crate) const METRICS: &str = "metrics.jsonl";
pub(crate) const CURVES: &str = "curves.svg";
pub(crate) const CHECKPOINT: &str = "checkpoint.bin";
/// The files of every task, but that a pipeline has no `model.bin`. A task may add its own, which
/// `meta.json` lists.
pub(super) const STANDARD_FILES: [&str; 6] = [CONFIG, MODEL, META, METRICS, CURVES, CHECKPOINT];

/// The subfolder that holds the run before.
pub(crate) const PREVIOUS: &str = "previous";
pub(super) const STAGING: &str = ".sinnet-staging";

/// The first bytes of two files. They show that Sinnet wrote them even where no `meta.json` does.
pub(crate) const CHECKPOINT_START: &str = "sinnet checkpoint ";
pub(crate) const CURVES_START: &str = "<!-- Learning curves, by Sinnet -->\n";

/// Opens the newest committed version of one file.
pub(crate) fn open_file(folder: &Path, name: &str) -> Result<File> {
    if let Ok(file) = File::open(folder.join(COMMITTED).join(name)) {
        return Ok(file);
    }
    let path = folder.join(name);
    File::open(&path).map_err(|error| Error::from(error).at(path.display()))
}

/// Reads the newest committed version of one file.
pub(crate) fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    read_to_end(&open_file(folder, name)?, &folder.join(name))
}

/// Reads an open file, which errors call `path`.
pub(super) fn read_to_end(mut file: &File, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(|error| Error::from(error).at(path.display()))?;
    Ok(bytes)
}
