//! Opening a model folder as a [`TrainedModel`].

use std::path::Path;

use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Error, Ops, Result};

use super::weights::load_weights;
use super::{CONFIG, META, MODEL, Meta, read};
use crate::TrainedModel;

impl TrainedModel {
    /// Opens a model folder on the device of `ops`. `registry` must have the layers that its config names.
    pub fn open(folder: impl AsRef<Path>, registry: &Registry, ops: &Ops) -> Result<Self> {
        let folder = folder.as_ref();
        if !folder.is_dir() {
            return Err(
                Error::invalid("there is no model folder of this name").at(folder.display())
            );
        }
        let meta = Meta::from_bytes(&read(folder, META)?)
            .map_err(|error| error.at(folder.join(META).display()))?;
        let config = Config::from_bytes(&read(folder, CONFIG)?, folder.join(CONFIG))?;
        let model: AnyModel = registry.resolve(&config, "model")?;
        model.to_ops(ops)?;
        let loaded = load_weights(&model, &read(folder, MODEL)?);
        loaded.map_err(|error| error.at(folder.join(MODEL).display()))?;
        if let Some(width) = model.maybe_get_dim("nO").filter(|&width| width != meta.outputs()) {
            let error = Error::mismatch(
                format!("a label for each of the model's {width} outputs"),
                meta.labels.len(),
            );
            return Err(error.at(folder.join(META).display()));
        }
        Ok(Self::new(model, meta))
    }
}
