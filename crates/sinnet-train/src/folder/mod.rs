//! The model folder, whose files change together or not at all.
//!
//! New files are written to a hidden staging folder. Renaming that folder commits them, and they
//! are then moved into place one by one. Readers prefer a committed file to the one in place, so
//! they see the whole old model before that rename and the whole new one after it.

mod meta;
mod open;
mod weights;

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use meta::GENERATOR;
pub(crate) use meta::Meta;
use sinnet::config::Json;
use sinnet::{Error, Result};
pub(crate) use weights::{check_weights, load_keeping_ties};

pub(crate) const CONFIG: &str = "config.cfg";
pub(crate) const MODEL: &str = "model.bin";
pub(crate) const META: &str = "meta.json";
pub(crate) const METRICS: &str = "metrics.jsonl";
pub(crate) const CURVES: &str = "curves.svg";
pub(crate) const CHECKPOINT: &str = "checkpoint.bin";
const FILES: [&str; 6] = [CONFIG, MODEL, META, METRICS, CURVES, CHECKPOINT];

const STAGING: &str = ".sinnet-staging";
const COMMITTED: &str = ".sinnet-committed";

/// How the files begin that can be in a folder without a `meta.json`, or beside an older one.
pub(crate) const CHECKPOINT_START: &str = "sinnet checkpoint ";
pub(crate) const CURVES_START: &str = "<!-- Learning curves, by Sinnet -->\n";

/// Reads the newest committed version of one file.
pub(crate) fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    head(folder, name, usize::MAX)
}

/// Reads up to `len` bytes of it.
fn head(folder: &Path, name: &str, len: usize) -> Result<Vec<u8>> {
    let (path, mut bytes) = (folder.join(name), Vec::new());
    let file = File::open(folder.join(COMMITTED).join(name)).or_else(|_| File::open(&path));
    file.and_then(|file| file.take(len as u64).read_to_end(&mut bytes))
        .map_err(|error| Error::from(error).at(path.display()))?;
    Ok(bytes)
}

/// A model folder that this process alone may write to.
pub(crate) struct Writer {
    folder: PathBuf,
    _lock: Option<File>,
}

impl Writer {
    /// Creates or claims a folder. Fails if saving would overwrite a file that Sinnet did not write.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let here = |error: Error| error.at(folder.display());
        if folder.is_file() {
            return Err(here(Error::invalid("the output must be a folder, but this is a file")));
        }
        fs::create_dir_all(folder).map_err(|error| here(error.into()))?;
        // Not every platform and file system can lock a folder.
        let lock = File::open(folder).ok();
        if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
            return Err(here(Error::invalid("another training run is writing to this folder")));
        }
        let meta =
            read(folder, META).ok().and_then(|bytes| serde_json::from_slice::<Json>(&bytes).ok());
        let begins = |name, start: &str| {
            head(folder, name, start.len()).is_ok_and(|head| head == start.as_bytes())
        };
        let is_ours = |name| match name {
            CHECKPOINT => begins(name, CHECKPOINT_START),
            CURVES => begins(name, CURVES_START),
            _ => meta.as_ref().is_some_and(|meta| meta["generator"] == GENERATOR),
        };
        if let Some(name) = FILES
            .into_iter()
            .find(|name| folder.join(name).symlink_metadata().is_ok() && !is_ours(name))
        {
            return Err(here(Error::invalid(format!(
                "{name} would be overwritten, but nothing shows that Sinnet wrote it: move the file or choose another folder"
            ))));
        }
        // Sinnet writes no comments, so any that are there are somebody's work.
        let is_comment = |line: &[u8]| matches!(line.trim_ascii_start(), [b'#' | b';', ..]);
        if read(folder, CONFIG).is_ok_and(|text| text.split(|&byte| byte == b'\n').any(is_comment))
        {
            return Err(here(Error::invalid(format!(
                "{CONFIG} has comments that would be lost: move the file or choose another folder"
            ))));
        }
        let writer = Self { folder: folder.into(), _lock: lock };
        // An empty commit clears up after an interrupted one, and shows now that we may write.
        writer.commit(&[])?;
        Ok(writer)
    }

    /// Whether the folder has this file.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// Replaces some files, all at once.
    pub(crate) fn commit(&self, files: &[(&str, &[u8])]) -> Result<()> {
        let committed = self
            .move_into_place()
            .and_then(|()| self.stage(files))
            .and_then(|()| self.move_into_place());
        committed.map_err(|error| {
            Error::from(error).at(format!("cannot save to {}", self.folder.display()))
        })
    }

    fn stage(&self, files: &[(&str, &[u8])]) -> io::Result<()> {
        let staging = self.folder.join(STAGING);
        FILES.iter().try_for_each(|name| unless_absent(fs::remove_file(staging.join(name))))?;
        fs::create_dir_all(&staging)?;
        for (name, bytes) in files {
            let mut file = File::create(staging.join(name))?;
            file.write_all(bytes)?;
            file.sync_all()?;
        }
        sync_folder(&staging);
        fs::rename(staging, self.folder.join(COMMITTED))?;
        sync_folder(&self.folder);
        Ok(())
    }

    fn move_into_place(&self) -> io::Result<()> {
        let committed = self.folder.join(COMMITTED);
        FILES.iter().try_for_each(|name| {
            unless_absent(fs::rename(committed.join(name), self.folder.join(name)))
        })?;
        unless_absent(fs::remove_dir(committed))
    }
}

fn unless_absent(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Orders a folder's changes against a power cut, where the platform allows it.
fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

#[test]
fn an_interrupted_commit_leaves_one_whole_version() -> Result<()> {
    const FOUR: [&str; 4] = [CONFIG, MODEL, META, METRICS];
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let version =
        |number: u8| format!("{{\"generator\": \"sinnet\", \"version\": {number}}}").into_bytes();
    let shows = |number| {
        FOUR.iter().all(|name| read(folder, name).is_ok_and(|bytes| bytes == version(number)))
    };
    let (first, second) = (version(1), version(2));
    Writer::open(folder)?.commit(&FOUR.map(|name| (name, &first[..])))?;

    // Stopped while writing.
    fs::create_dir(folder.join(STAGING))?;
    fs::write(folder.join(STAGING).join(MODEL), "half a fi")?;
    assert!(shows(1));

    // Stopped after the commit, with each number of files moved.
    Writer::open(folder)?.stage(&FOUR.map(|name| (name, &second[..])))?;
    for name in &FOUR[..3] {
        assert!(shows(2));
        fs::rename(folder.join(COMMITTED).join(name), folder.join(name))?;
    }

    let writer = Writer::open(folder)?;
    assert!(shows(2));
    assert_eq!(fs::read_dir(folder)?.count(), FOUR.len());
    assert_eq!(Writer::open(folder).is_err(), writer._lock.is_some());
    Ok(())
}
