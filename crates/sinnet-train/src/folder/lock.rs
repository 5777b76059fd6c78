//! The lock that keeps two runs from writing to one folder.
//!
//! It is the system's lock on a hidden file, since Windows cannot lock a folder. The system
//! releases it when the process ends, so the file of a killed run stops nobody.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use same_file::Handle;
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
    pub(super) fn try_acquire(folder: &Path) -> io::Result<Option<Self>> {
        let path = folder.join(LOCK_FILE);
        for _ in 0..MAX_ATTEMPTS {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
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
        Err(io::Error::other(format!("{LOCK_FILE} keeps changing while it is locked")))
    }
}

#[test]
fn a_folder_has_one_owner_at_a_time() -> io::Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    // What a killed run leaves.
    File::create(folder.join(LOCK_FILE))?;

    let first = FolderLock::try_acquire(folder)?;
    assert!(first.is_some());
    assert!(FolderLock::try_acquire(folder)?.is_none());
    assert!(folder.join(LOCK_FILE).exists());

    drop(first);
    assert_eq!(std::fs::read_dir(folder)?.count(), 0);
    assert!(FolderLock::try_acquire(folder)?.is_some());
    Ok(())
}
