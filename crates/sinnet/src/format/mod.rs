//! Thinc's model files. `docs/formats.md` describes them.
//!
//! `save` turns a model into a [`ModelDict`], and `load` puts one into a model. `dict` converts
//! between a `ModelDict` and bytes, through `msgpack`.

mod dict;
mod fields;
mod grow;
mod load;
pub(crate) mod msgpack;
mod save;

use std::fs;
use std::path::Path;

pub use dict::{ModelDict, NodeDict};
pub(crate) use fields::{Fields, optional, to_map};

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
/// let model = relu(4) >> softmax(2);
/// model.initialize(&x, None)?;
///
/// let loaded = relu(None) >> softmax(None);
/// loaded.from_bytes(&model.to_bytes()?)?;
/// assert_eq!(loaded.predict(&x)?, model.predict(&x)?);
/// # Ok::<(), sinnet::Error>(())
/// ```
// The names are Thinc's, where loading fills a model that exists.
#[allow(clippy::wrong_self_convention)]
impl Node {
    /// The tree's state in Thinc's format. Gradients are not part of it.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.to_dict()?.to_bytes()
    }

    /// Loads what [`to_bytes`](Self::to_bytes) gave, as [`from_dict`](Self::from_dict) does.
    pub fn from_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.from_dict(&ModelDict::from_bytes(bytes)?)
    }

    /// Whether these bytes fit this model: see [`can_from_dict`](Self::can_from_dict).
    pub fn can_from_bytes(&self, bytes: &[u8], strict: bool) -> bool {
        ModelDict::from_bytes(bytes).is_ok_and(|dict| self.can_from_dict(&dict, strict))
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file. If that is interrupted, the file stays as it was.
    pub fn to_disk(&self, path: impl AsRef<Path>) -> Result<()> {
        self.to_dict()?.to_disk(path.as_ref())
    }

    /// Loads a file, as [`from_dict`](Self::from_dict) does.
    pub fn from_disk(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let bytes = fs::read(path).map_err(|error| Error::from(error).at(path.display()))?;
        self.from_bytes(&bytes).map_err(|error| error.at(path.display()))
    }

    /// Whether a file fits this model: see [`can_from_dict`](Self::can_from_dict).
    pub fn can_from_disk(&self, path: impl AsRef<Path>, strict: bool) -> bool {
        fs::read(path).is_ok_and(|bytes| self.can_from_bytes(&bytes, strict))
    }
}
