//! Saving to a model folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use sinnet::config::Json;
use sinnet::{Error, Result};
use sinnet_base::files::NewFile;
use sinnet_base::files::temporary::{Temporary, uninterrupted};

use super::meta::GENERATOR;
use super::{
    CHECKPOINT, CHECKPOINT_START, COMMITTED, CONFIG, CURVES, CURVES_START, FILES, META, PREVIOUS,
    STAGING, open_file, read,
};

/// An empty file that tells our [`PREVIOUS`] from a user's folder of that name.
const PREVIOUS_MARK: &str = ".sinnet-previous";

/// A model folder that this process alone may write to.
pub(crate) struct Writer {
    folder: PathBuf,
    _lock: Option<File>,
    /// The files that go to [`PREVIOUS`] with the next save.
    to_keep: Vec<&'static str>,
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
        check_files_are_ours(folder)?;
        let mut writer = Self { folder: folder.into(), _lock: lock, to_keep: Vec::new() };
        // An empty save clears up after an interrupted one, and shows now that we may write.
        writer.begin()?.commit()?;
        Ok(writer)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the folder has this file.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.folder.join(name).exists()
    }

    /// Makes those of `names` that exist the content of [`PREVIOUS`], but only once the next save is
    /// written: a run that saves nothing costs no generation.
    pub(crate) fn keep_as_previous(&mut self, names: &[&'static str]) -> Result<()> {
        let previous = self.folder.join(PREVIOUS);
        let is_free = previous.symlink_metadata().is_err()
            || fs::read_dir(&previous).is_ok_and(|mut entries| entries.next().is_none());
        if !is_free && !previous.join(PREVIOUS_MARK).exists() {
            let error = Error::invalid(
                "the last run would be kept here, but Sinnet did not make this: move it or choose another folder",
            );
            return Err(error.at(previous.display()));
        }
        check_files_are_ours(&previous)?;
        self.to_keep = names.iter().copied().filter(|name| self.has(name)).collect();
        Ok(())
    }

    pub(crate) fn will_keep_previous(&self) -> bool {
        !self.to_keep.is_empty()
    }

    /// Starts to replace some files. Dropping the save before its commit leaves no trace.
    pub(crate) fn begin(&mut self) -> Result<Save<'_>> {
        let staging = self.folder.join(STAGING);
        let prepare = || {
            move_into_place(&self.folder)?;
            unless_absent(fs::remove_dir_all(&staging))?;
            let temporary = Temporary::new(staging.clone());
            fs::create_dir(&staging)?;
            io::Result::Ok(temporary)
        };
        let staging = prepare().map_err(|error| self.cannot_save(error))?;
        Ok(Save { writer: self, files: Vec::new(), staging })
    }

    fn write_previous(&self) -> Result<()> {
        let folder = self.folder.join(PREVIOUS);
        fs::create_dir_all(&folder)?;
        File::create(folder.join(PREVIOUS_MARK))?;
        let mut previous = Self::open(&folder)?;
        let mut save = previous.begin()?;
        for name in &self.to_keep {
            let copy = NewFile::copy(&self.folder.join(name), &save.staging.path().join(name))?;
            save.files.push(copy);
        }
        // What only the older run had must not seem to be part of this one.
        for name in FILES.iter().filter(|name| !self.to_keep.contains(name)) {
            unless_absent(fs::remove_file(folder.join(name)))?;
        }
        save.commit()
    }

    fn cannot_save(&self, error: impl Into<Error>) -> Error {
        error.into().at(format!("cannot save to {}", self.folder.display()))
    }
}

/// New files for a folder, which replace the old ones all at once.
pub(crate) struct Save<'a> {
    writer: &'a mut Writer,
    files: Vec<NewFile>,
    staging: Temporary,
}

impl Save<'_> {
    /// Lets `write` stream one file to the disk.
    pub(crate) fn add(
        &mut self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<&mut File>) -> Result<()>,
    ) -> Result<()> {
        let file = NewFile::write(&self.staging.path().join(name), |file| -> Result<()> {
            let mut output = BufWriter::new(file);
            write(&mut output)?;
            Ok(output.flush()?)
        });
        self.files.push(file.map_err(|error| self.writer.cannot_save(error))?);
        Ok(())
    }

    pub(crate) fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.add(name, |output| Ok(output.write_all(bytes)?))
    }

    pub(crate) fn commit(self) -> Result<()> {
        let Self { writer, files, staging } = self;
        if writer.will_keep_previous() {
            writer.write_previous().map_err(|error| writer.cannot_save(error))?;
            writer.to_keep.clear();
        }
        let committed = uninterrupted(|| {
            for file in files {
                file.commit()?;
            }
            sync_folder(staging.path());
            fs::rename(staging.path(), writer.folder.join(COMMITTED))?;
            sync_folder(&writer.folder);
            move_into_place(&writer.folder)
        });
        committed.map_err(|error| writer.cannot_save(error))
    }
}

/// Fails if a save would overwrite somebody's work.
fn check_files_are_ours(folder: &Path) -> Result<()> {
    let refuse = |reason: String| {
        let message = format!("{reason}: move the file or choose another folder");
        Err(Error::invalid(message).at(folder.display()))
    };
    let meta = read(folder, META).unwrap_or_default();
    let has_our_meta =
        serde_json::from_slice::<Json>(&meta).is_ok_and(|meta| meta["generator"] == GENERATOR);
    for name in FILES {
        let is_ours = match name {
            CHECKPOINT => begins_with(folder, name, CHECKPOINT_START),
            CURVES => begins_with(folder, name, CURVES_START),
            _ => has_our_meta,
        };
        let has_content = folder.join(name).symlink_metadata().is_ok_and(|file| file.len() > 0);
        if !is_ours && has_content {
            return refuse(format!(
                "{name} would be overwritten, but nothing shows that Sinnet wrote it"
            ));
        }
    }
    // Sinnet writes no comments, so any that are there are somebody's work.
    let config = read(folder, CONFIG).unwrap_or_default();
    let is_comment = |line: &[u8]| matches!(line.trim_ascii_start(), [b'#' | b';', ..]);
    if config.split(|&byte| byte == b'\n').any(is_comment) {
        return refuse(format!("{CONFIG} has comments that would be lost"));
    }
    Ok(())
}

fn begins_with(folder: &Path, name: &str, start: &str) -> bool {
    let Ok(mut file) = open_file(folder, name) else { return false };
    let mut head = vec![0; start.len()];
    file.read_exact(&mut head).is_ok() && head == start.as_bytes()
}

fn move_into_place(folder: &Path) -> io::Result<()> {
    let committed = folder.join(COMMITTED);
    for name in FILES {
        unless_absent(fs::rename(committed.join(name), folder.join(name)))?;
    }
    // A file can be left: renaming does nothing if both names are hard links to one file.
    unless_absent(fs::remove_dir_all(committed))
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
    use super::{METRICS, MODEL};

    const FOUR: [&str; 4] = [CONFIG, MODEL, META, METRICS];
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let version =
        |number: u8| format!("{{\"generator\": \"sinnet\", \"version\": {number}}}").into_bytes();
    let shows = |number| {
        FOUR.iter().all(|name| read(folder, name).is_ok_and(|bytes| bytes == version(number)))
    };
    let mut writer = Writer::open(folder)?;
    let mut save = writer.begin()?;
    for name in FOUR {
        save.add_bytes(name, &version(1))?;
    }
    save.commit()?;
    drop(writer);

    // Stopped while writing.
    fs::create_dir(folder.join(STAGING))?;
    fs::write(folder.join(STAGING).join(MODEL), "half a fi")?;
    assert!(shows(1));

    // Stopped after the commit, with each number of files moved.
    fs::create_dir(folder.join(COMMITTED))?;
    for name in FOUR {
        fs::write(folder.join(COMMITTED).join(name), version(2))?;
    }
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
