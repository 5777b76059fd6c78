//! Files of weights that stay on disk, and are mapped into memory.
#![allow(unsafe_code)]

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;
use same_file::Handle;
use sinnet_base::{Error, Result};

/// A file whose pages the system reads when they are first used. Clones share the mapping.
#[derive(Clone, Debug)]
pub(crate) struct MappedFile(Arc<Mapping>);

#[derive(Debug)]
struct Mapping {
    pages: Mmap,
    path: PathBuf,
    file: Handle,
    /// What the file was like when it was mapped.
    metadata: Metadata,
}

impl MappedFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        // SAFETY: Nothing can keep another program from writing into the file, so the manual forbids
        // it, and a model calls `check_is_unchanged` before it is saved, rewritten or run.
        let pages = unsafe { Mmap::map(&file) }?;
        let file = Handle::from_file(file)?;
        Ok(Self(Arc::new(Mapping { pages, path: path.into(), file, metadata })))
    }

    /// The whole file. This reads nothing yet.
    pub(crate) fn bytes(&self) -> Bytes {
        Bytes::from_owner(self.clone())
    }

    /// Takes the pages that were read out of this process's memory. They are read again if need be.
    pub(crate) fn release_pages(&self) {
        // SAFETY: The mapping is shared and never written, so its pages come back with the same content.
        // A refusal only leaves them in memory.
        #[cfg(unix)]
        let _ = unsafe { self.0.pages.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
    }

    /// Fails if the file has been written to. Removing or replacing it leaves the mapping as it was.
    pub(crate) fn check_is_unchanged(&self) -> Result<()> {
        let Mapping { path, file, metadata: before, .. } = &*self.0;
        let Ok(now) = fs::metadata(path) else { return Ok(()) };
        let is_changed = now.len() != before.len() || now.modified().ok() != before.modified().ok();
        if is_changed && Handle::from_path(path).is_ok_and(|named| named == *file) {
            let message = "it was changed after the model was loaded: load the model again";
            return Err(Error::invalid(message).at(path.display()));
        }
        Ok(())
    }
}

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        &self.0.pages
    }
}
