//! Opening a model folder as a [`TrainedModel`], even while a run is saving to it.

use std::path::Path;

use same_file::Handle;
use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Error, Ops, Result};

use super::weights::load_weights;
use super::{CONFIG, META, MODEL, Meta, open_file, read_all, read_weights};
use crate::TrainedModel;

/// A save takes far longer than opening three files, so a second attempt nearly always succeeds.
const MAX_ATTEMPTS: usize = 100;

impl TrainedModel {
    /// Opens a model folder on the device of `ops`. `registry` must have the layers that its config names.
    pub fn open(folder: impl AsRef<Path>, registry: &Registry, ops: &Ops) -> Result<Self> {
        let folder = folder.as_ref();
        if !folder.is_dir() {
            return Err(
                Error::invalid("there is no model folder of this name").at(folder.display())
            );
        }
        let in_file =
            |name: &'static str| move |error: Error| error.at(folder.join(name).display());
        let files = ModelFiles::of_one_save(folder)?;

        let meta = read_all(files.meta.as_file()).map_err(in_file(META))?;
        let meta = Meta::from_bytes(&meta).map_err(in_file(META))?;
        let config = read_all(files.config.as_file()).map_err(in_file(CONFIG))?;
        let config = Config::from_bytes(&config, folder.join(CONFIG))?;
        let model: AnyModel = registry.resolve(&config, "model")?;
        model.to_ops(ops)?;
        let weights = read_weights(files.model.as_file()).map_err(in_file(MODEL))?;
        load_weights(&model, &weights).map_err(in_file(MODEL))?;

        if let Some(width) = model.maybe_get_dim("nO").filter(|&width| width != meta.outputs()) {
            let error = Error::mismatch(
                format!("a label for each of the model's {width} outputs"),
                meta.labels.len(),
            );
            return Err(in_file(META)(error));
        }
        Ok(Self::new(model, meta))
    }
}

/// The open files that make up a model. Two are equal if they are the same files on the disk.
#[derive(PartialEq)]
struct ModelFiles {
    meta: Handle,
    config: Handle,
    model: Handle,
}

impl ModelFiles {
    /// A save never changes a file, but replaces it, and an open file keeps its content. So if the
    /// names lead to the same files twice, those belong together. That takes no lock, and no right
    /// to write.
    fn of_one_save(folder: &Path) -> Result<Self> {
        let mut files = Self::open(folder)?;
        for _ in 0..MAX_ATTEMPTS {
            let again = Self::open(folder)?;
            if again == files {
                return Ok(files);
            }
            files = again;
        }
        Err(Error::invalid("its files keep changing while they are opened").at(folder.display()))
    }

    fn open(folder: &Path) -> Result<Self> {
        let open = |name| -> Result<Handle> {
            let file = open_file(folder, name)?;
            Handle::from_file(file).map_err(|error| Error::from(error).at(folder.display()))
        };
        Ok(Self { meta: open(META)?, config: open(CONFIG)?, model: open(MODEL)? })
    }
}
