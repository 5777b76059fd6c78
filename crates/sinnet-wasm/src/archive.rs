//! A model in a zip archive, such as the wheel of a spaCy pipeline.

use std::io::{Cursor, Read};

use sinnet::{Error, Result};
use zip::ZipArchive;

pub(crate) struct Archive(ZipArchive<Cursor<Vec<u8>>>);

impl Archive {
    pub(crate) fn open(content: Vec<u8>) -> Result<Self> {
        let archive = ZipArchive::new(Cursor::new(content)).map_err(|error| {
            Error::invalid(format!("this is not a zip archive, or it is cut short ({error})"))
        })?;
        Ok(Self(archive))
    }

    /// The name of each file, with its number of bytes.
    pub(crate) fn sizes(&mut self) -> Result<Vec<(String, u64)>> {
        let mut sizes = Vec::new();
        for index in 0..self.0.len() {
            let entry = self.0.by_index_raw(index).map_err(Error::invalid)?;
            if entry.is_file() {
                sizes.push((entry.name().to_owned(), entry.size()));
            }
        }
        Ok(sizes)
    }

    /// The content of a file. It must be as long as [`sizes`](Self::sizes) said.
    pub(crate) fn extract(&mut self, name: &str) -> Result<Vec<u8>> {
        let damaged = |error| Error::invalid(format!("the archive is damaged ({error})")).at(name);
        let entry = self.0.by_name(name).map_err(|error| Error::invalid(error).at(name))?;
        let size = entry.size();
        let mut content = Vec::new();
        // Asking for one byte more reaches the end, where the checksum is tested.
        entry.take(size.saturating_add(1)).read_to_end(&mut content).map_err(damaged)?;
        if content.len() as u64 != size {
            return Err(damaged(std::io::Error::other("the file's size is wrong")));
        }
        Ok(content)
    }
}
