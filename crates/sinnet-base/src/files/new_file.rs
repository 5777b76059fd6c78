//! Replacing a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::system::{is_stream, rename, sync};
use super::temporary::Temporary;

/// Replaces the file at `path`. After a failure it is as it was.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_file_with(path, |file| file.write_all(bytes))
}

/// Like [`replace_file`], for content that is not in one piece.
pub fn replace_file_with(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    NewFile::write(path, write)?.commit()
}

/// The new content of a file. It is already on the disk, but only [`commit`](Self::commit) puts it in
/// place, so a save of several files can write them all before it changes any.
pub struct NewFile {
    target: PathBuf,
    content: Content,
}

enum Content {
    /// A file in no folder, which vanishes with the process even after `kill -9`.
    #[cfg(target_os = "linux")]
    Unnamed(File),
    /// A hidden file beside the target.
    Hidden(Temporary),
    /// The target is a pipe or a device, which got the content at once.
    Sent,
}

impl NewFile {
    /// Lets `write` produce the new content of `path`.
    pub fn write<E: From<io::Error>>(
        path: &Path,
        write: impl FnOnce(&mut File) -> Result<(), E>,
    ) -> Result<Self, E> {
        let target = follow_links(path)?;
        let existing = fs::metadata(&target).ok();
        // A pipe or a device, such as /dev/stdout, must be written to and not replaced.
        if is_stream(&target) || existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            write(&mut File::create(&target)?)?;
            return Ok(Self { target, content: Content::Sent });
        }
        let (content, mut file) = create_in(folder_of(&target))?;
        if let Some(metadata) = existing {
            file.set_permissions(metadata.permissions())?;
        }
        write(&mut file)?;
        sync(&file)?;
        Ok(Self { target, content })
    }

    /// Makes the content of `source` the new content of `path`. Where the file system has hard
    /// links, that takes neither time nor space.
    pub fn copy(source: &Path, path: &Path) -> io::Result<Self> {
        let source = fs::canonicalize(source)?;
        let target = follow_links(path)?;
        let (hidden, ()) = Temporary::create_in(folder_of(&target), |hidden| {
            if fs::hard_link(&source, hidden).is_ok() {
                return Ok(());
            }
            let mut copy = File::create_new(hidden)?;
            io::copy(&mut File::open(&source)?, &mut copy)?;
            sync(&copy)
        })?;
        Ok(Self { target, content: Content::Hidden(hidden) })
    }

    /// Puts the content in place, in one step.
    pub fn commit(self) -> io::Result<()> {
        let hidden = match self.content {
            #[cfg(target_os = "linux")]
            Content::Unnamed(file) => {
                // A link cannot replace an existing file, so the file first gets a hidden name.
                let link = |path: &Path| unnamed::link(&file, path);
                let (hidden, ()) = Temporary::create_in(folder_of(&self.target), link)?;
                hidden
            }
            Content::Hidden(hidden) => hidden,
            Content::Sent => return Ok(()),
        };
        rename(hidden.path(), &self.target)
    }
}

/// Saving to a link replaces the file that it leads to.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// An empty file that is not visible in `folder`, and a handle for writing to it.
fn create_in(folder: &Path) -> io::Result<(Content, File)> {
    // Network file systems, among others, have no unnamed files.
    #[cfg(target_os = "linux")]
    if let Ok(file) = unnamed::create_in(folder) {
        return Ok((Content::Unnamed(file.try_clone()?), file));
    }
    let (hidden, file) = Temporary::create_in(folder, |path| File::create_new(path))?;
    Ok((Content::Hidden(hidden), file))
}

/// Linux's `O_TMPFILE`.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::{self, File};
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    pub(super) fn create_in(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?);
        // Without `/proc` it could never get a name.
        fs::metadata(descriptor_path(&file))?;
        Ok(file)
    }

    pub(super) fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn descriptor_path(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}
