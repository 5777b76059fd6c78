//! The training and development examples of a run.

use std::path::Path;

use sinnet::config::Config;
use sinnet::{Error, Result};

use super::random::{Purpose, stream};
use super::settings::Settings;
use crate::task::{BuiltTask, Example, Task};

pub(super) struct Data {
    pub(super) train: Vec<Example>,
    pub(super) dev: Vec<Example>,
    /// A checksum of all examples, which shows whether two runs have the same data.
    pub(super) checksum: u32,
}

impl Data {
    /// Has the task read the files. Without a development file, some examples are held out.
    pub(super) fn read(task: &mut dyn Task, settings: &Settings, config: &Config) -> Result<Self> {
        // Reading can take long, so both paths are checked first.
        check_exists(&settings.train_path).map_err(|error| config.locate("paths.train", error))?;
        if let Some(path) = &settings.dev_path {
            check_exists(path).map_err(|error| config.locate("paths.dev", error))?;
        }

        let train_file = settings.input(&settings.train_path);
        let mut train = BuiltTask::read_nonempty(train_file, |input| task.read_training(input))?;
        let dev = match &settings.dev_path {
            Some(path) => BuiltTask::read_nonempty(settings.input(path), |input| task.read(input))?,
            None => hold_out(&mut train, settings)
                .map_err(|error| config.locate("training.dev_fraction", error))?,
        };
        let checksum = checksum(&train, &dev);
        Ok(Self { train, dev, checksum })
    }
}

fn check_exists(path: &Path) -> Result<()> {
    let Err(error) = path.metadata() else { return Ok(()) };
    // In a config, a comment after a value becomes part of the value.
    let has_comment = path.to_string_lossy().contains(" #");
    let hint = if has_comment { " (a comment needs a line of its own)" } else { "" };
    Err(Error::from(error).at(format!("{}{hint}", path.display())))
}

/// Shuffles `examples`, and removes and returns the development share of them.
fn hold_out(examples: &mut Vec<Example>, settings: &Settings) -> Result<Vec<Example>> {
    let total = examples.len();
    let held_out = (total as f64 * settings.dev_fraction).ceil() as usize;
    if held_out == 0 || held_out == total {
        return Err(Error::invalid(format!(
            "holding out {held_out} of {total} examples leaves one side without labels: change it, or set paths.dev"
        )));
    }
    stream(settings.seed, Purpose::Split, 0).shuffle(examples);
    Ok(examples.split_off(total - held_out))
}

fn checksum(train: &[Example], dev: &[Example]) -> u32 {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&(train.len() as u64).to_le_bytes());
    for example in train.iter().chain(dev) {
        example.add_to_checksum(&mut checksum);
    }
    checksum.finalize()
}
