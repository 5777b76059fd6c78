//! An open file of a [`Source`](super::Source).

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use sinnet_base::{Error, Result};

pub(crate) enum OpenFile<'a> {
    Disk(File),
    Memory(&'a [u8]),
}

impl OpenFile<'_> {
    /// The number of bytes.
    pub(crate) fn size(&self) -> Result<u64> {
        match self {
            Self::Disk(file) => Ok(file.metadata()?.len()),
            Self::Memory(content) => Ok(content.len() as u64),
        }
    }

    /// A reader of the bytes from `start` on. Only one may be in use at a time.
    pub(crate) fn reader_at(&self, start: u64) -> Result<Box<dyn Read + '_>> {
        match self {
            Self::Disk(file) => reader_at(file, start),
            Self::Memory(content) => reader_at(io::Cursor::new(content), start),
        }
    }

    /// The whole content, which may take at most `limit` bytes, a whole number of MiB.
    pub(crate) fn read_all(&self, limit: u64) -> Result<Vec<u8>> {
        let size = self.size()?;
        if size > limit {
            let expected = format!("at most {} MiB", limit >> 20);
            return Err(Error::mismatch(expected, format!("{size} bytes")));
        }
        let mut content = Vec::with_capacity(size as usize);
        self.reader_at(0)?.read_to_end(&mut content)?;
        Ok(content)
    }
}

fn reader_at<'a>(mut reader: impl Read + Seek + 'a, start: u64) -> Result<Box<dyn Read + 'a>> {
    reader.seek(SeekFrom::Start(start))?;
    Ok(Box::new(reader))
}
