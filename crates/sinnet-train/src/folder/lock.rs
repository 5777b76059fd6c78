//! The lock that keeps two runs from writing to one folder.
//!
//! It is the system's lock on a hidden file, since Windows cannot lock a folder. The system
//! releases it when the process ends, so the file of a killed run stops nobody.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use same_file::Handle;
use sinnet::{Error, Result};
use sinnet_base::files::temporary::Temporary;

const LOCK_FILE: &str = ".sinnet-lock";
/// An attempt is repeated only if another run ends at that very moment.
const MAX_ATTEMPTS: usize = 100;

/// Dropping it removes the file and then releases the lock, in the order of these fields.
pub(super) struct FolderLock {
    _path: Temporary,
    _file: Handle,
}

impl FolderLock {
    /// Locks `folder`, or gives `None` if another run has.
    pub(super) fn try_acquire(folder: &Path) -> Result<Option<Self>> {
        Self::try_lock_file(folder.join(LOCK_FILE))
            .map_err(|error| Error::from(error).at(LOCK_FILE))
    }

    fn try_lock_file(path: PathBuf) -> io::Result<Option<Self>> {
        for _ in 0..MAX_ATTEMPTS {
            let file = open_or_create(&path)?;
            // Any other error means a file system without locks, where training should still work.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                return Ok(None);
            }
            // The last owner may have removed the file after we opened it. A lock on that file
            // would keep nobody out.
            let file = Handle::from_file(file)?;
            match Handle::from_path(&path) {
                Ok(current) if current == file => {
                    return Ok(Some(Self { _path: Temporary::new(path), _file: file }));
                }
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Err(io::Error::other("the file keeps changing while it is locked"))
    }
}

/// Opens the file for writing if it may, since NFS locks no other file.
fn open_or_create(path: &Path) -> io::Result<File> {
    match File::options().write(true).create(true).truncate(false).open(path) {
        // Another user's run made the file. A local disk locks it even if it is open for reading.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            File::open(path).map_err(|_| error)
        }
        other => other,
    }
}

#[test]
fn a_folder_has_one_owner_at_a_time() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    // What another user's killed run leaves.
    let stale = File::create(folder.join(LOCK_FILE))?;
    let mut permissions = stale.metadata()?.permissions();
    permissions.set_readonly(true);
    stale.set_permissions(permissions)?;
    drop(stale);

    let first = FolderLock::try_acquire(folder)?;
    assert!(first.is_some());
    assert!(FolderLock::try_acquire(folder)?.is_none());
    assert!(folder.join(LOCK_FILE).exists());

    drop(first);
    assert_eq!(std::fs::read_dir(folder)?.count(), 0);
    assert!(FolderLock::try_acquire(folder)?.is_some());
    Ok(())
}

#[cfg(unix)]
#[test]
fn an_error_names_the_lock_file() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    std::fs::create_dir(scratch.path().join(LOCK_FILE))?;
    let error = FolderLock::try_acquire(scratch.path()).err().unwrap();
    assert!(error.to_string().starts_with(".sinnet-lock: "), "{error}");
    Ok(())
}
