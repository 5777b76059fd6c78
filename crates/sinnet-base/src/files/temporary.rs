//! Files and folders that must not outlast the work that they serve.
//!
//! Dropping removes them. A signal runs no destructors, so a program that handles signals calls
//! [`track`] at its start, and [`remove_all_and`] to end.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// Set only if the program calls [`track`]. A library must not take these locks unasked: if the
/// process forks while another thread holds one, it stays locked for ever in the child.
static TRACKER: OnceLock<Tracker> = OnceLock::new();

#[derive(Default)]
struct Tracker {
    /// Held while a save renames its files. It is always taken before `paths`.
    renaming: Mutex<()>,
    paths: Mutex<Vec<PathBuf>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts to keep a list of every [`Temporary`].
pub fn track() {
    TRACKER.get_or_init(Tracker::default);
}

/// Removes every [`Temporary`], then calls `exit` to end the process. Saves are blocked meanwhile.
pub fn remove_all_and(exit: impl FnOnce()) {
    let tracker = TRACKER.get_or_init(Tracker::default);
    let _renaming = lock(&tracker.renaming);
    let paths = lock(&tracker.paths);
    for path in paths.iter() {
        remove(path);
    }
    exit();
}

/// Runs the last, quick steps of a save. [`remove_all_and`] waits until they are done. Calls must
/// not nest.
pub fn uninterrupted<T>(steps: impl FnOnce() -> T) -> T {
    let _renaming = TRACKER.get().map(|tracker| lock(&tracker.renaming));
    steps()
}

/// A file or folder that is removed when this is dropped, unless it has been renamed.
pub struct Temporary {
    path: PathBuf,
}

impl Temporary {
    /// Takes charge of whatever is at `path`, or is about to be created there.
    pub fn new(path: PathBuf) -> Self {
        if let Some(tracker) = TRACKER.get() {
            lock(&tracker.paths).push(path.clone());
        }
        Self { path }
    }

    /// Calls `create` with an unused, hidden path in `folder`, and takes charge of what it makes there.
    pub fn create_in<T>(
        folder: &Path,
        mut create: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".sinnet-").disable_cleanup(true);
        // Tracking starts before `create`, which may be a long copy that fails halfway.
        let created = builder.make_in(folder, |path| {
            if path.symlink_metadata().is_ok() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            let temporary = Self::new(path.to_owned());
            Ok((temporary, create(path)?))
        })?;
        Ok(created.into_file())
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(&self.path);
        if let Some(tracker) = TRACKER.get() {
            lock(&tracker.paths).retain(|path| *path != self.path);
        }
    }
}

/// Failures are ignored, so that they do not hide the error that led to the clean-up.
fn remove(path: &Path) {
    let _ = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
}
