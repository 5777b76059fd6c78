//! Getting a model ready to hand to another library.

use std::path::PathBuf;

use sinnet_base::Result;
use sinnet_base::files::temporary::Temporary;

use crate::graph::Model;

/// A model as bytes or as a file, the two forms that other libraries read.
#[doc(hidden)]
pub enum Staged {
    /// The whole model.
    Bytes(Vec<u8>),
    /// The path of a model that is too large for that, and its folder, which is removed when this is dropped.
    File(PathBuf, Temporary),
}

impl Staged {
    /// Writes `model` to a temporary folder only if it is too large to pass as bytes.
    pub fn new(model: &Model) -> Result<Self> {
        // If this fails for any reason but size, saving fails below with the same error.
        if let Ok(bytes) = model.to_bytes() {
            return Ok(Self::Bytes(bytes));
        }
        Self::in_folder(model)
    }

    /// Writes `model` to a temporary folder.
    pub(super) fn in_folder(model: &Model) -> Result<Self> {
        let folder = Temporary::new(tempfile::Builder::new().prefix("sinnet-").tempdir()?.keep());
        let path = folder.path().join("model.onnx");
        model.save_scratch(&path)?;
        Ok(Self::File(path, folder))
    }
}
