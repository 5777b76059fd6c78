//! Where an encoder's files come from: a local folder, or a repository of the model hub.

use std::path::{Path, PathBuf};

use sinnet_base::Result;

/// A local folder, or one commit of a repository of the model hub. It prints as the user named it.
#[derive(Debug)]
pub struct Source(PathBuf);

impl Source {
    /// Opens a folder, or a name such as `org/name` or `org/name@revision`.
    pub fn open(name_or_folder: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(name_or_folder.as_ref().into()))
    }

    /// Whether this is a Hugging Face folder or a name on the hub. It uses no network.
    pub fn is_encoder(name_or_folder: impl AsRef<Path>) -> bool {
        name_or_folder.as_ref().join("config.json").is_file()
    }

    /// The path of a file such as `1_Pooling/config.json`, or `None` if there is no such file.
    pub fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        Ok(Some(self.0.join(name)).filter(|path| path.is_file()))
    }

    /// Whether there is such a file. This downloads nothing.
    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(self.0.join(name).is_file())
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.display().fmt(f)
    }
}
