//! Registering a task under a name, and building it from a config.

use std::path::Path;
use std::sync::Arc;

use sinnet::config::{Argument, Arguments, Config, FromArgument, Json, Registry, Signature};
use sinnet::{AnyModel, Backprop, Error, Model, Result, Value};

use super::answers_only::AnswersOnly;
use super::{Example, Input, Task, TaskState};
use crate::scores::Scores;

/// The kind of registry function under which tasks are kept.
const REGISTRY_KIND: &str = "tasks";

/// Makes a task from its config.
type Build = dyn Fn(&TaskConfig<'_>) -> Result<Box<dyn Task>> + Send + Sync;

/// A task's name, its settings, and the function that builds it.
///
/// Once it is [registered](Self::register), a config selects it with `name` in `[task]`.
#[derive(Clone)]
pub struct TaskType {
    name: String,
    signature: Signature,
    training_keys: Vec<(String, Json)>,
    /// Whether [`Task::load`] restores all that the task needs of `[task]` and `[training]`.
    saves_its_settings: bool,
    build: Arc<Build>,
}

impl TaskType {
    /// `signature` has the task's keys in `[task]`. Every task takes `name` and `encoding` too.
    ///
    /// `build` makes the task with untrained models. It runs both before training and when a model
    /// folder is opened, so it should read no data.
    pub fn new<T: Task + 'static>(
        name: &str,
        signature: Signature,
        build: impl Fn(&TaskConfig<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            signature: signature.required("name").optional("encoding", "utf-8"),
            training_keys: Vec::new(),
            saves_its_settings: false,
            build: Arc::new(move |config| Ok(boxed(build(config)?))),
        }
    }

    /// Lets `[training]` have a key that the trainer does not know. The task reads it with
    /// [`TaskConfig::training_key`].
    pub fn with_training_key(mut self, name: &str, default: impl Into<Json>) -> Self {
        self.training_keys.push((name.into(), default.into()));
        self
    }

    /// Adds the task to `registry`. It replaces any task of the same name, even a built-in one.
    pub fn register(self, registry: &mut Registry) {
        let name = self.name.clone();
        registry.register(REGISTRY_KIND, &name, Signature::new(), move |_| Ok(self.clone()));
    }

    /// Marks a task that can be loaded whatever its `[task]` and `[training]` say.
    pub(crate) fn saving_its_settings(self) -> Self {
        Self { saves_its_settings: true, ..self }
    }

    /// The tasks that were registered in `registry`.
    pub(crate) fn all_in(registry: &Registry) -> Result<Vec<Self>> {
        let names = registry.names(REGISTRY_KIND);
        names.into_iter().map(|name| registry.call(REGISTRY_KIND, name, [])).collect()
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The keys that the task adds to `[training]`, with their defaults.
    pub(crate) fn training_keys(&self) -> &[(String, Json)] {
        &self.training_keys
    }

    /// Builds the task that `config` describes, and writes the defaults of `[task]` into it.
    /// `saved` is the state of any folder that it will go on from.
    pub(crate) fn build(
        &self,
        config: &mut Config,
        saved: Option<&TaskState>,
        registry: &Registry,
    ) -> Result<BuiltTask> {
        let built = self.build_with_settings(config, config, saved, registry)?;
        config.fill_defaults("task", &self.signature)?;
        Ok(built)
    }

    /// Builds the task of a model folder, which is about to load its state.
    pub(crate) fn build_to_load(
        &self,
        config: &Config,
        saved: &TaskState,
        registry: &Registry,
    ) -> Result<BuiltTask> {
        if self.saves_its_settings {
            // The stored settings may call functions that only the training program had.
            let defaults = self.with_task_section(&Config::parse("")?)?;
            return self.build_with_settings(config, &defaults, Some(saved), registry);
        }
        let config = self.with_task_section(config)?;
        self.build_with_settings(&config, &config, Some(saved), registry)
    }

    /// Takes the task's keys of `[task]` and `[training]` from `settings_config`, and all else
    /// from `config`.
    fn build_with_settings(
        &self,
        config: &Config,
        settings_config: &Config,
        saved: Option<&TaskState>,
        registry: &Registry,
    ) -> Result<BuiltTask> {
        let settings = registry.resolve_section(settings_config, "task", &self.signature)?;
        let task_config =
            TaskConfig { settings, settings_config, config, saved, registry, task_type: self };
        let task = (self.build)(&task_config)?;
        let model = join_models(task.models())?;
        Ok(BuiltTask { name: self.name.clone(), task, model })
    }

    /// A copy of `config`, with a `[task]` that names this task if it has no such section.
    fn with_task_section(&self, config: &Config) -> Result<Config> {
        if config.contains("task") {
            return Ok(config.clone());
        }
        let text = format!("{config}\n[task]\n");
        let file = config.file().unwrap_or(Path::new(""));
        let mut config = Config::from_bytes(text.as_bytes(), file)?;
        config.set("task.name", self.name.as_str())?;
        Ok(config)
    }
}

fn boxed(task: impl Task + 'static) -> Box<dyn Task> {
    if cfg!(sinnet_predict_only) { Box::new(AnswersOnly(task)) } else { Box::new(task) }
}

impl FromArgument for TaskType {
    fn from_argument(argument: &Argument) -> Result<Self> {
        argument.object("a task that TaskType::register added")
    }
}

/// What a task is built from.
///
/// A run resumes only if `[task]`, `[training]` and `[model]` are unchanged, so keep a task's
/// settings and models in those sections.
pub struct TaskConfig<'a> {
    settings: Arguments<'a>,
    /// Where `settings` and the training keys come from.
    settings_config: &'a Config,
    config: &'a Config,
    saved: Option<&'a TaskState>,
    registry: &'a Registry,
    task_type: &'a TaskType,
}

impl<'a> TaskConfig<'a> {
    /// The keys of `[task]`, with their defaults.
    pub fn settings(&self) -> &Arguments<'a> {
        &self.settings
    }

    /// Builds what the config has at a dotted `path`, such as `"model"` or `"model.encoder"`.
    pub fn resolve<T: FromArgument>(&self, path: &str) -> Result<T> {
        self.registry.resolve(self.config, path)
    }

    /// A key that [`TaskType::with_training_key`] added to `[training]`, or its default.
    pub fn training_key<T: FromArgument>(&self, name: &str) -> Result<T> {
        let path = format!("training.{name}");
        let default = self.task_type.training_keys.iter().find(|(key, _)| key == name);
        match default {
            Some((_, default)) if !self.settings_config.contains(&path) => {
                T::from_argument(&Argument::from_json(default.clone()))
            }
            _ => self.registry.resolve(self.settings_config, &path),
        }
    }

    /// What [`Task::save`] gave, if the task is built to open a trained folder or to go on from one.
    /// It is for models whose shape the config alone does not say.
    pub fn saved_state(&self) -> Option<&'a TaskState> {
        self.saved
    }

    /// The whole config.
    pub fn config(&self) -> &'a Config {
        self.config
    }
}

/// A task with its name and its models: what is trained, saved and opened.
pub(crate) struct BuiltTask {
    pub(crate) name: String,
    pub(crate) task: Box<dyn Task>,
    /// All of the task's models as one tree.
    pub(crate) model: AnyModel,
}

impl BuiltTask {
    /// Lets `read` read a file, which must have at least one example.
    pub(crate) fn read_nonempty(
        input: Input<'_>,
        read: impl FnOnce(Input<'_>) -> Result<Vec<Example>>,
    ) -> Result<Vec<Example>> {
        let name = input.name().to_owned();
        let examples = read(input)?;
        if examples.is_empty() {
            return Err(Error::invalid("the file has no examples").at(name));
        }
        Ok(examples)
    }

    /// The task's scores, with the main one marked.
    pub(crate) fn evaluate(&self, examples: &[Example]) -> Result<Scores> {
        let examples: Vec<&Example> = examples.iter().collect();
        self.task.evaluate(&examples)?.with_main(self.task.main_score())
    }
}

/// One tree for all of a task's models, so that saving, optimizing and exchanging gradients each
/// have one model to deal with. A single model is its own root, which lets Thinc read its file.
fn join_models(models: Vec<AnyModel>) -> Result<AnyModel> {
    match &models[..] {
        [] => return Err(Error::invalid("the task has no models")),
        [only] => return Ok(only.clone()),
        _ => {}
    }
    let mut root = Model::new("models", |_, _: Value, _| -> Result<(Value, Backprop<_, _>)> {
        Err(Error::invalid("the task has several models, which cannot run as one"))
    });
    for model in &models {
        root = root.with_child(model)?;
    }
    Ok(root)
}
