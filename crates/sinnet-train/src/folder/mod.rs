//! The model folder, whose files change together or not at all.
//!
//! New files are written to a hidden staging folder. Renaming that folder commits them, and they
//! are then moved into place one by one. Readers prefer a committed file to the one in place, so
//! they see the whole old model before that rename and the whole new one after it.

mod meta;
mod open;
mod weights;
mod writer;

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

pub(crate) use meta::Meta;
use sinnet::{Error, ModelDict, Result};
pub(crate) use weights::{check_weights, load_keeping_ties};
pub(crate) use writer::{Save, Writer};

pub(crate) const CONFIG: &str = "config.cfg";
pub(crate) const MODEL: &str = "model.bin";
pub(crate) const META: &str = "meta.json";
pub(crate) const METRICS: &str = "metrics.jsonl";
pub(crate) const CURVES: &str = "curves.svg";
pub(crate) const CHECKPOINT: &str = "checkpoint.bin";
pub(crate) const FILES: [&str; 6] = [CONFIG, MODEL, META, METRICS, CURVES, CHECKPOINT];

/// The folder inside a model folder that holds the run before.
pub(crate) const PREVIOUS: &str = "previous";
const STAGING: &str = ".sinnet-staging";
const COMMITTED: &str = ".sinnet-committed";

/// How the files begin that can be in a folder without a `meta.json`, or beside an older one.
pub(crate) const CHECKPOINT_START: &str = "sinnet checkpoint ";
pub(crate) const CURVES_START: &str = "<!-- Learning curves, by Sinnet -->\n";

/// Opens the newest committed version of one file.
pub(crate) fn open_file(folder: &Path, name: &str) -> Result<File> {
    let path = folder.join(name);
    let file = File::open(folder.join(COMMITTED).join(name)).or_else(|_| File::open(&path));
    file.map_err(|error| Error::from(error).at(path.display()))
}

/// Reads the newest committed version of one file.
pub(crate) fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    read_all(&open_file(folder, name)?).map_err(|error| error.at(folder.join(name).display()))
}

fn read_all(mut file: &File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads an open model file.
pub(crate) fn read_weights(file: &File) -> Result<ModelDict> {
    let len = usize::try_from(file.metadata()?.len()).map_err(Error::invalid)?;
    ModelDict::read_from(&mut BufReader::new(file), len)
}
