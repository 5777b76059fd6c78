//! Building a config's model without training it, for `sinnet inspect`.

use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Error, Ops, Result};
use sinnet_pipeline::training::is_pipeline_config;

use super::data::GivenInputs;
use super::session::Session;
use crate::lookup::configured_task;
use crate::task::{BuiltTask, Sample};

/// Builds a config's model, and infers as many of its dims as can be.
///
/// If the config names a training file, that is read, and all dims are known. Otherwise the error
/// beside the model says where inference stopped.
pub fn sketch_model(config: &Config, registry: &Registry) -> Result<(AnyModel, Option<Error>)> {
    if is_pipeline_config(config) {
        return Err(Error::invalid(
            "a pipeline's networks depend on its labels: inspect the folder that it trains",
        ));
    }
    if !config.contains("task") {
        let model: AnyModel = registry.resolve(config, "model")?;
        let stop = model.initialize(None, None).err();
        return Ok((model, stop));
    }
    let has_training_file = config.get("paths.train").is_ok_and(|path| !path.is_null());
    if has_training_file {
        let session = Session::new(config, registry, &Ops::cpu(), GivenInputs::default())?;
        return Ok((session.built.model, None));
    }

    let task_type = configured_task(config, registry)?;
    let BuiltTask { task, model, .. } = task_type.build(&mut config.clone(), registry)?;
    let stop = match task.sample()? {
        Some(Sample { input, output }) => model.initialize(&input, output.as_ref()).err(),
        None => task.models().iter().find_map(|model| model.initialize(None, None).err()),
    };
    Ok((model, stop))
}
