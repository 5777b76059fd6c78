//! Thinc's model files. `docs/formats.md` describes them.

mod dict;
mod load;
pub(crate) mod msgpack;

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

pub(crate) use dict::{Fields, optional, to_map};
pub use dict::{ModelDict, NodeDict};
use sinnet_base::files::NewFile;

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
        self.to_dict()?.to_disk(path.as_ref())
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

impl ModelDict {
    /// See [`Node::to_disk`].
    #[doc(hidden)]
    pub fn to_disk(&self, path: &Path) -> Result<()> {
        let save = || -> Result<()> {
            let new_file = NewFile::write(path, |file| -> Result<()> {
                let mut output = BufWriter::new(file);
                self.write_to(&mut output)?;
                Ok(output.flush()?)
            })?;
            Ok(new_file.commit()?)
        };
        save().map_err(|error| error.at(path.display()))
    }
}
