//! Thinc's model files. `docs/formats.md` describes them.

mod dict;
mod load;
pub(crate) mod msgpack;

use std::fs;
use std::io::Write;
use std::path::Path;

pub(crate) use dict::{Fields, optional, to_map};
pub use dict::{ModelDict, NodeDict};

use crate::{Error, Node, Result};

/// Saving and loading.
///
/// A file holds the state of a tree but not its structure, so it loads into a model that is built
/// alike, layer by layer in breadth-first order. That model need not be initialized.
///
/// ```
/// use sinnet::layers::{relu, softmax};
/// use sinnet::Tensor;
///
/// let x = Tensor::new([1, 3], vec![0.5f32, -1.0, 2.0])?;
/// let (model, twin) = (relu(4) >> softmax(2), relu(None) >> softmax(None));
/// model.initialize(&x, None)?;
/// twin.from_bytes(&model.to_bytes()?)?;
/// assert_eq!(twin.predict(&x)?, model.predict(&x)?);
/// # Ok::<(), sinnet::Error>(())
/// ```
// The names are Thinc's, where loading fills a model that exists.
#[allow(clippy::wrong_self_convention)]
impl Node {
    /// The tree's state in Thinc's format. Gradients are not part of it.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.to_dict()?.to_bytes()
    }

    /// See [`from_dict`](Self::from_dict).
    pub fn from_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.from_dict(&ModelDict::from_bytes(bytes)?)
    }

    /// See [`can_from_dict`](Self::can_from_dict).
    pub fn can_from_bytes(&self, bytes: &[u8], strict: bool) -> bool {
        ModelDict::from_bytes(bytes).is_ok_and(|dict| self.can_from_dict(&dict, strict))
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file. If that is interrupted, the file stays as it was.
    pub fn to_disk(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, bytes) = (path.as_ref(), self.to_bytes()?);
        replace_file(path, &bytes).map_err(|error| Error::from(error).at(path.display()))
    }

    /// See [`from_dict`](Self::from_dict).
    pub fn from_disk(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let loaded = fs::read(path).map_err(Error::from).and_then(|bytes| self.from_bytes(&bytes));
        loaded.map_err(|error| error.at(path.display()))
    }

    /// See [`can_from_dict`](Self::can_from_dict).
    pub fn can_from_disk(&self, path: impl AsRef<Path>, strict: bool) -> bool {
        fs::read(path).is_ok_and(|bytes| self.can_from_bytes(&bytes, strict))
    }
}

/// Writes a temporary file beside `path` and renames it.
pub fn replace_file(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    replace_file_with(path, |file| file.write_all(bytes))
}

/// Like [`replace_file`], for content that is not in one piece.
pub fn replace_file_with(
    path: &Path,
    write: impl FnOnce(&mut fs::File) -> std::io::Result<()>,
) -> std::io::Result<()> {
    // A link is followed rather than replaced.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let existing = fs::metadata(&path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return write(&mut fs::File::create(path)?);
    }
    let folder = path.parent().unwrap_or(&path);
    // `tempfile`'s own files are private to their owner, whatever the umask.
    let mut file = tempfile::Builder::new()
        .prefix(".sinnet-")
        .make_in(folder, |path| fs::File::create_new(path))?;
    if let Some(metadata) = existing {
        file.as_file().set_permissions(metadata.permissions())?;
    }
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
