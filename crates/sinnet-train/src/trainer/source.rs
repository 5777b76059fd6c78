//! The trained folder that a run goes on from, which `training.start_from` names.

use std::path::Path;

use sinnet::config::{Config, Registry};
use sinnet::{Error, ModelDict, Node, Result};

use super::difference::first_difference_either_way;
use crate::folder::{self, MODEL, SavedModel, load_keeping_ties};
use crate::task::TaskState;

pub(super) struct Source {
    pub(super) state: TaskState,
    weights: ModelDict,
    /// A checksum of the weights. A run can resume only from the same ones.
    pub(super) checksum: u32,
}

impl Source {
    /// Reads a folder, which must have this task and the model of `config`.
    pub(super) fn open(
        folder: &Path,
        task_name: &str,
        config: &Config,
        registry: &Registry,
    ) -> Result<Self> {
        let saved = SavedModel::open(folder)?;
        if saved.meta.task_name != task_name {
            let expected = format!("a model of the task {task_name:?}");
            return Err(Error::mismatch(expected, format!("{:?}", saved.meta.task_name)));
        }
        check_same_model(&registry.fill(&saved.config)?, config, folder)?;

        let in_weights = |error: Error| error.at(folder.join(MODEL).display());
        let weights = folder::read_weights(saved.weights.as_file()).map_err(in_weights)?;
        let checksum = crc32fast::hash(&weights.to_bytes()?);
        Ok(Self { state: saved.meta.state, weights, checksum })
    }

    /// Gives an initialized model the trained weights. Where a param has grown, as for new labels,
    /// the rest keeps its first values.
    pub(super) fn copy_into(&self, model: &Node) -> Result<()> {
        load_keeping_ties(model, &model.to_dict_with_weights_of(&self.weights)?)
    }
}

fn check_same_model(saved: &Config, config: &Config, folder: &Path) -> Result<()> {
    let saved_model = saved.get("model")?;
    let model = config.get("model")?;
    let Some(difference) = first_difference_either_way(&saved_model, &model) else { return Ok(()) };
    Err(Error::invalid(format!(
        "its model differs from this config's at {:?}: train with {}",
        difference.path,
        folder.join(folder::CONFIG).display()
    )))
}
