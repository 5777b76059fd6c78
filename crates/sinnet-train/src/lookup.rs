//! Finding a task by its name, among the user's and the built-in ones.

use sinnet::config::{Config, Registry};
use sinnet::{Error, Result};

use crate::builtin;
use crate::task::TaskType;

/// The task called `name`. A registered one comes before a built-in one.
pub(crate) fn find_task(name: &str, registry: &Registry) -> Result<TaskType> {
    let mut tasks = TaskType::all_in(registry)?;
    tasks.extend(builtin::task_types().map(TaskType::saving_its_settings));
    match tasks.iter().find(|task| task.name() == name) {
        Some(task) => Ok(task.clone()),
        None => Err(Error::unknown("task", name, tasks.iter().map(TaskType::name))),
    }
}

/// The task that the config's `[task]` names.
pub(crate) fn configured_task(config: &Config, registry: &Registry) -> Result<TaskType> {
    let name: String = registry.resolve(config, "task.name")?;
    find_task(&name, registry).map_err(|error| config.locate("task.name", error))
}
