//! Where an encoder's files come from: a local folder, a repository of the model hub, or memory.

mod cache;
mod environment;
mod file;
#[cfg_attr(not(feature = "download"), path = "no_hub.rs")]
mod hub;
mod name;
mod repository;

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use sinnet_base::{Error, Result};

use crate::Files;
pub(crate) use file::OpenFile;
use name::HubName;
use repository::Repository;

/// A local folder, one commit of a repository of the model hub, or files in memory. It prints as the
/// user named it.
///
/// The hub's files are kept in the cache of Hugging Face's Python client. A model that is there is
/// used as it is, without asking the hub for a newer commit.
#[derive(Debug)]
pub struct Source {
    name: PathBuf,
    place: Place,
}

#[derive(Debug)]
enum Place {
    /// The folder that the source's name leads to.
    Folder,
    Hub(Box<Repository>),
    Memory(Files),
}

impl Source {
    /// Opens a folder, or a name such as `org/name` or `org/name@revision`.
    ///
    /// If something called `org` exists here, `org/name` is taken for a folder and the hub is not
    /// asked. `hf://org/name` always means the hub.
    pub fn open(name_or_folder: impl AsRef<Path>) -> Result<Self> {
        let name = name_or_folder.as_ref();
        let located = |error: Error| error.at(name.display());
        let place = match HubName::parse(name) {
            Some(hub_name) => Place::Hub(Box::new(Repository::open(hub_name).map_err(located)?)),
            None if name.is_dir() => Place::Folder,
            None => return Err(located(Error::invalid("there is no model folder of this name"))),
        };
        Ok(Self { name: name.into(), place })
    }

    /// A folder's files in memory, which messages call `name`.
    /// [`Pretrained::file_names`](crate::Pretrained::file_names) says which are needed.
    pub fn from_files(name: &str, files: Files) -> Self {
        Self { name: name.into(), place: Place::Memory(files) }
    }

    /// Whether this is a Hugging Face folder or a name on the hub, and not a folder of Sinnet's, a
    /// spaCy pipeline or a mistyped path. It uses no network.
    pub fn is_encoder(name_or_folder: impl AsRef<Path>) -> bool {
        let name = name_or_folder.as_ref();
        let has_any = |files: &[&str]| files.iter().any(|file| name.join(file).is_file());
        let is_folder = has_any(&["config.json", "modules.json"]) && !has_any(&["config.cfg"]);
        is_folder || HubName::parse(name).is_some()
    }

    /// Opens a file such as `1_Pooling/config.json`, or gives `None` if there is no such file. A
    /// file of the hub's that is not in the cache is downloaded. An error names the file, and leaves
    /// it to the caller to name the source.
    pub(crate) fn file(&self, name: &str) -> Result<Option<OpenFile<'_>>> {
        let file = check_is_inside(name).and_then(|()| match &self.place {
            Place::Folder => open_if_found(file_in(&self.name, name)?),
            Place::Hub(repository) => open_if_found(repository.file(name)?),
            Place::Memory(files) => Ok(files.get(name).map(|content| OpenFile::Memory(content))),
        });
        file.map_err(|error| error.at(name))
    }

    /// Whether there is such a file. This does not download it.
    pub fn has(&self, name: &str) -> Result<bool> {
        let exists = check_is_inside(name).and_then(|()| match &self.place {
            Place::Folder => Ok(file_in(&self.name, name)?.is_some()),
            Place::Hub(repository) => Ok(repository.has(name)),
            Place::Memory(files) => Ok(files.contains_key(name)),
        });
        exists.map_err(|error| error.at(name))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.display().fmt(f)
    }
}

fn open_if_found(path: Option<PathBuf>) -> Result<Option<OpenFile<'static>>> {
    let Some(path) = path else { return Ok(None) };
    Ok(Some(OpenFile::Disk(File::open(path)?)))
}

fn file_in(folder: &Path, name: &str) -> Result<Option<PathBuf>> {
    let path = folder.join(name);
    if path.is_file() {
        return Ok(Some(path));
    }
    // A folder that was copied out of the cache is full of such links.
    if path.is_symlink() {
        return Err(Error::invalid("this is a link that leads to no file"));
    }
    Ok(None)
}

/// Some names come from a model's own files, which must not reach outside its folder.
pub(crate) fn check_is_inside(name: &str) -> Result<()> {
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', ':']);
    if name.split('/').all(is_plain) {
        return Ok(());
    }
    Err(Error::invalid("expected a path inside the model's folder"))
}
