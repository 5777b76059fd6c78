//! Reading the files of one save, even while a run is saving to the folder.
//!
//! A save never changes a file. It replaces it, and a file that is already open keeps its content.
//! So if the names lead to the same files twice in a row, those files belong together. That takes
//! no lock, and no right to write.

use std::path::Path;

use same_file::Handle;
use sinnet::config::Config;
use sinnet::{Error, Result};

use super::files::{CONFIG, META, MODEL, open_file, read_to_end};
use super::meta::{Meta, listed_task_files};

/// A save takes far longer than opening the files, so a second attempt nearly always succeeds.
const MAX_ATTEMPTS: usize = 100;

/// What one save left in a model folder.
pub(crate) struct SavedModel {
    pub(crate) meta: Meta,
    pub(crate) config: Config,
    /// `model.bin`, open but not yet read.
    pub(crate) weights: Handle,
}

impl SavedModel {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        if !folder.is_dir() {
            let error = Error::invalid("there is no model folder of this name");
            return Err(error.at(folder.display()));
        }
        if sinnet_pipeline::find_pipeline(folder).is_some() {
            let error = Error::invalid("this is a spaCy pipeline, and not the model of a task");
            return Err(error.at(folder.display()));
        }
        let files = OpenFiles::of_one_save(folder)?;

        let meta_path = folder.join(META);
        let meta_bytes = read_to_end(files.meta.as_file(), &meta_path)?;
        let mut meta = Meta::parse(&meta_bytes).map_err(|error| error.at(meta_path.display()))?;
        for (name, content) in &mut meta.state.files {
            let path = folder.join(name);
            let Some((_, file)) = files.task_files.iter().find(|(other, _)| other == name) else {
                let error =
                    Error::invalid(format!("{META} lists this file, but it cannot be opened"));
                return Err(error.at(path.display()));
            };
            *content = read_to_end(file.as_file(), &path)?.into();
        }

        let config_path = folder.join(CONFIG);
        let config_bytes = read_to_end(files.config.as_file(), &config_path)?;
        let config = Config::from_bytes(&config_bytes, config_path)?;
        Ok(Self { meta, config, weights: files.model })
    }
}

/// The open files that make up a model. Two are equal if they are the same files on the disk.
#[derive(PartialEq)]
struct OpenFiles {
    meta: Handle,
    config: Handle,
    model: Handle,
    task_files: Vec<(String, Handle)>,
}

impl OpenFiles {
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
        let meta = open_handle(folder, META)?;
        let config = open_handle(folder, CONFIG)?;
        let model = open_handle(folder, MODEL)?;
        let mut task_files = Vec::new();
        for name in listed_task_files(folder) {
            // A newer save may just have removed it. Only a file that stays missing is an error.
            if let Ok(file) = open_handle(folder, &name) {
                task_files.push((name, file));
            }
        }
        Ok(Self { meta, config, model, task_files })
    }
}

fn open_handle(folder: &Path, name: &str) -> Result<Handle> {
    let file = open_file(folder, name)?;
    Handle::from_file(file).map_err(|error| Error::from(error).at(folder.display()))
}
