//! The training and development examples of a run.

use std::path::{Path, PathBuf};

use sinnet::config::{Config, Registry};
use sinnet::{Error, Result};

use super::random::{Purpose, stream};
use super::settings::{Batching, Settings};
use crate::task::{BuiltTask, Example, Input, Task};

/// Data that a program gives in place of the files that `[paths]` names.
#[derive(Default)]
pub(super) struct GivenInputs<'a> {
    pub(super) train: Option<Input<'a>>,
    pub(super) dev: Option<Input<'a>>,
}

pub(super) struct Data {
    /// The training examples, and then the development ones.
    examples: Vec<Example>,
    train_len: usize,
    /// What errors call the training file.
    pub(super) train_path: PathBuf,
    /// The same for the development file, if there is one.
    pub(super) dev_path: Option<PathBuf>,
    /// A checksum of all examples, which shows whether two runs have the same data.
    pub(super) checksum: u32,
}

impl Data {
    /// Has the task read the files. Without a development file, some examples are held out.
    pub(super) fn read(
        task: &mut dyn Task,
        given: GivenInputs<'_>,
        settings: &Settings,
        config: &Config,
        registry: &Registry,
    ) -> Result<Self> {
        // Reading can take long, so both paths are checked first.
        let train_file =
            existing_path(config, registry, &settings.train_key, given.train.is_some())?;
        let dev_file = existing_path(config, registry, &settings.dev_key, given.dev.is_some())?;
        let Some(train) = given.train.or(train_file.as_deref().map(|path| settings.input(path)))
        else {
            let error = Error::invalid("no training file is set: pass --paths.train FILE");
            // A pipeline's `paths.train` may be a default, which has no place in the file.
            let key = match settings.batching {
                Batching::Epochs(_) => &settings.train_key,
                Batching::Steps(_) => "paths",
            };
            return Err(config.locate(key, error));
        };
        let dev = given.dev.or(dev_file.as_deref().map(|path| settings.input(path)));
        let train_path = path_of(&train);
        let dev_path = dev.as_ref().map(path_of);

        let mut examples = BuiltTask::read_nonempty(train, |input| task.read_training(input))?;
        let mut train_len = examples.len();
        match dev {
            Some(dev) => examples.extend(BuiltTask::read_nonempty(dev, |input| task.read(input))?),
            None => {
                train_len -= shuffle_to_hold_out(&mut examples, task, settings)
                    .map_err(|error| config.locate("training.dev_fraction", error))?;
            }
        }
        let checksum = checksum(&examples, train_len);
        Ok(Self { examples, train_len, train_path, dev_path, checksum })
    }

    pub(super) fn train(&self) -> &[Example] {
        &self.examples[..self.train_len]
    }

    pub(super) fn dev(&self) -> &[Example] {
        &self.examples[self.train_len..]
    }

    /// Whether some examples of the training file are kept for development.
    pub(super) fn has_held_out(&self) -> bool {
        self.dev_path.is_none() && !self.dev().is_empty()
    }

    /// Every example of the training file, whether held out or not.
    pub(super) fn training_file(&self) -> &[Example] {
        if self.has_held_out() { &self.examples } else { self.train() }
    }
}

fn path_of(input: &Input<'_>) -> PathBuf {
    input.path().unwrap_or(Path::new(input.name())).into()
}

/// The path at `key`, unless it is not set or `is_replaced` by data in memory.
fn existing_path(
    config: &Config,
    registry: &Registry,
    key: &str,
    is_replaced: bool,
) -> Result<Option<PathBuf>> {
    if is_replaced || !config.contains(key) {
        return Ok(None);
    }
    let Some(path) = registry.resolve::<Option<String>>(config, key)? else { return Ok(None) };
    check_exists(&path).map_err(|error| config.locate(key, error))?;
    Ok(Some(path.into()))
}

fn check_exists(path: &str) -> Result<()> {
    if path.is_empty() {
        return Err(Error::invalid("the path is empty"));
    }
    let Err(error) = Path::new(path).metadata() else { return Ok(()) };
    // In a config, a comment after a value becomes part of the value.
    let hint = if path.contains(" #") { " (a comment needs a line of its own)" } else { "" };
    Err(Error::from(error).at(format!("{path}{hint}")))
}

/// Shuffles `examples`, and returns how many at the end are held out.
fn shuffle_to_hold_out(
    examples: &mut Vec<Example>,
    task: &dyn Task,
    settings: &Settings,
) -> Result<usize> {
    let total = examples.len();
    let held_out = (total as f64 * settings.dev_fraction).ceil() as usize;
    if held_out == total {
        return Err(Error::invalid(format!(
            "holding out {held_out} of {total} examples leaves one side without labels: change it, or set paths.dev"
        )));
    }
    stream(settings.seed, Purpose::Split, 0).shuffle(examples);
    let is_held_out = task.choose_held_out(&examples.iter().collect::<Vec<_>>(), held_out)?;
    if is_held_out.len() != total {
        return Err(Error::mismatch(
            format!("the task to choose among {total} examples"),
            is_held_out.len(),
        ));
    }
    let mut chosen = is_held_out.into_iter();
    let dev: Vec<Example> = examples.extract_if(.., |_| chosen.next() == Some(true)).collect();
    if dev.is_empty() && held_out > 0 {
        return Err(Error::invalid(format!(
            "none of {total} examples can be held out without losing a label: annotate more, set it to 0, or set paths.dev"
        )));
    }
    let dev_len = dev.len();
    examples.extend(dev);
    Ok(dev_len)
}

fn checksum(examples: &[Example], train_len: usize) -> u32 {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&(train_len as u64).to_le_bytes());
    for example in examples {
        example.add_to_checksum(&mut checksum);
    }
    checksum.finalize()
}
