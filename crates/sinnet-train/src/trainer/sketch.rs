//! Building a config's model without training it, for `sinnet inspect`.

use sinnet::config::{Config, Registry};
use sinnet::layers::noop;
use sinnet::{AnyModel, Error, Node, Ops, Result};
use sinnet_pipeline::training::{Split, TrainablePipeline, is_pipeline_config};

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
        return sketch_pipeline(config, registry);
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
    let BuiltTask { task, model, .. } = task_type.build(&mut config.clone(), None, registry)?;
    let stop = match task.sample()? {
        Some(Sample { input, output }) => model.initialize(&input, output.as_ref()).err(),
        None => task.models().iter().find_map(|model| model.initialize(None, None).err()),
    };
    Ok((model, stop))
}

/// The networks that a pipeline's config trains, each below the name of its component.
fn sketch_pipeline(config: &Config, registry: &Registry) -> Result<(AnyModel, Option<Error>)> {
    let pipeline = TrainablePipeline::new(config, registry)?;
    let (names, sketches): (Vec<&str>, Vec<AnyModel>) = pipeline.sketches()?.into_iter().unzip();
    let mut networks: Vec<Node> = sketches.into_iter().map(Into::into).collect();
    let mut stop = Some(Error::invalid("They depend on the data: pass --paths.train FILE"));

    let training_file = format!("{}.path", pipeline.corpus_section(Split::Train)?);
    if pipeline.config().get(&training_file).is_ok_and(|path| !path.is_null()) {
        let session = Session::new(config, registry, &Ops::cpu(), GivenInputs::default())?;
        networks = session.model().children();
        stop = None;
    }
    let mut components = Vec::new();
    for (name, network) in names.into_iter().zip(networks) {
        components.push(group(name, vec![network])?.into());
    }
    Ok((group("pipeline", components)?, stop))
}

/// A layer that only gives its children a heading.
fn group(name: &str, children: Vec<Node>) -> Result<AnyModel> {
    let layer: AnyModel = noop();
    layer.set_name(name);
    layer.set_children(children)?;
    Ok(layer)
}
