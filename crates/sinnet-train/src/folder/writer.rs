//! Saving to a model folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sinnet::{Error, Result};
use sinnet_base::files::temporary::{Temporary, uninterrupted};
use sinnet_base::files::{NewFile, rename};

use super::files::{CHECKPOINT, COMMITTED, META, MODEL, PREVIOUS, STAGING, STANDARD_FILES};
use super::lock::FolderLock;
use super::meta::{Meta, is_of_pipeline, listed_task_files, task_files_in};
use super::ownership::{self, PREVIOUS_MARK};

/// Which of a folder's files go to its subfolder [`PREVIOUS`].
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    Everything,
    AllButCheckpoint,
}

/// A model folder that this process alone may write to.
pub(crate) struct Writer {
    folder: PathBuf,
    _lock: FolderLock,
    /// The files that go to [`PREVIOUS`] with the next save.
    to_keep: Vec<String>,
    /// The task's files as this run last saved them. Word vectors are too large to write again and again.
    saved_files: TaskFiles,
}

type TaskFiles = BTreeMap<String, Arc<Vec<u8>>>;

impl Writer {
    /// Creates or claims a folder. Fails if saving would overwrite a file that Sinnet did not write.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        if folder.is_file() {
            let error = Error::invalid("the output must be a folder, but this is a file");
            return Err(error.at(folder.display()));
        }
        fs::create_dir_all(folder).map_err(|error| Error::from(error).at(folder.display()))?;
        let lock = FolderLock::try_acquire(folder).map_err(|error| cannot_save(folder, error))?;
        let Some(lock) = lock else {
            let error = Error::invalid("another training run is writing to this folder");
            return Err(error.at(folder.display()));
        };
        ownership::check_standard_files(folder)?;
        let mut writer = Self {
            folder: folder.into(),
            _lock: lock,
            to_keep: Vec::new(),
            saved_files: TaskFiles::new(),
        };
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

    /// Whether the folder has a task's weights or a pipeline.
    pub(crate) fn has_model(&self) -> bool {
        self.has(MODEL) || is_of_pipeline(&fs::read(self.folder.join(META)).unwrap_or_default())
    }

    /// Whether it has a model, and none of that model's files is missing.
    pub(crate) fn has_all_of_model(&self) -> bool {
        self.has_model() && listed_task_files(&self.folder).iter().all(|name| self.has(name))
    }

    /// Fails if one of the task's files would overwrite a file that Sinnet did not write.
    pub(crate) fn check_task_files(&self, meta: &Meta) -> Result<()> {
        ownership::check_task_files(&self.folder, meta.state.file_names())
    }

    /// Has the folder's present files copied to [`PREVIOUS`]. That happens with the next save, so
    /// a run that saves nothing does not push out the run that is there.
    pub(crate) fn keep_as_previous(&mut self, keep: Keep) -> Result<()> {
        let previous = self.folder.join(PREVIOUS);
        let task_files = listed_task_files(&self.folder);
        ownership::check_previous(&previous)?;
        ownership::check_task_files(&previous, task_files.iter().map(String::as_str))?;

        let mut names = STANDARD_FILES.map(String::from).to_vec();
        names.extend(task_files);
        names.retain(|name| self.has(name));
        if keep == Keep::AllButCheckpoint {
            names.retain(|name| name != CHECKPOINT);
        }
        self.to_keep = names;
        Ok(())
    }

    pub(crate) fn will_keep_previous(&self) -> bool {
        !self.to_keep.is_empty()
    }

    /// Starts to replace some files. Dropping the save before its commit leaves no trace.
    pub(crate) fn begin(&mut self) -> Result<Save<'_>> {
        let staging = self.create_staging().map_err(|error| cannot_save(&self.folder, error))?;
        Ok(Save { writer: self, files: Vec::new(), task_files: None, staging })
    }

    fn create_staging(&self) -> io::Result<Temporary> {
        // A killed run may have left a commit to finish, or a staging folder to discard.
        move_committed_into_place(&self.folder)?;
        let path = self.folder.join(STAGING);
        ignore_not_found(fs::remove_dir_all(&path))?;
        let staging = Temporary::new(path);
        fs::create_dir(staging.path())?;
        Ok(staging)
    }

    fn write_previous(&self) -> Result<()> {
        let folder = self.folder.join(PREVIOUS);
        fs::create_dir_all(&folder)?;
        File::create(folder.join(PREVIOUS_MARK))?;
        let mut previous = Self::open(&folder)?;
        let mut save = previous.begin()?;
        for name in &self.to_keep {
            let copy =
                NewFile::copy(&self.folder.join(name), &with_parents(save.staging.path(), name)?)?;
            save.files.push(copy);
        }
        // What only the older run had must not seem to be part of this one.
        for name in STANDARD_FILES {
            if !self.to_keep.iter().any(|kept| kept == name) {
                ignore_not_found(fs::remove_file(folder.join(name)))?;
            }
        }
        save.commit()
    }
}

/// New files for a folder, which replace the old ones all at once.
pub(crate) struct Save<'a> {
    writer: &'a mut Writer,
    files: Vec<NewFile>,
    /// The task's files, if this save has them.
    task_files: Option<TaskFiles>,
    staging: Temporary,
}

impl Save<'_> {
    /// Lets `write` stream one file to the disk.
    pub(crate) fn add(
        &mut self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<&mut File>) -> Result<()>,
    ) -> Result<()> {
        let path = with_parents(self.staging.path(), name)
            .map_err(|error| cannot_save(&self.writer.folder, error))?;
        let file = NewFile::write(&path, |file| -> Result<()> {
            let mut output = BufWriter::new(file);
            write(&mut output)?;
            Ok(output.flush()?)
        });
        self.files.push(file.map_err(|error| cannot_save(&self.writer.folder, error))?);
        Ok(())
    }

    pub(crate) fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.add(name, |output| Ok(output.write_all(bytes)?))
    }

    /// Adds `meta.json` and the task's files.
    pub(crate) fn add_meta(&mut self, meta: &Meta) -> Result<()> {
        self.writer.check_task_files(meta)?;
        self.add_bytes(META, meta.to_json()?.as_bytes())?;
        for (name, content) in &meta.state.files {
            let saved = self.writer.saved_files.get(name);
            let is_in_place =
                saved.is_some_and(|saved| Arc::ptr_eq(saved, content)) && self.writer.has(name);
            if !is_in_place {
                self.add_bytes(name, content)?;
            }
        }
        self.task_files = Some(meta.state.files.clone());
        Ok(())
    }

    pub(crate) fn commit(self) -> Result<()> {
        let Self { writer, files, task_files, staging } = self;
        if writer.will_keep_previous() {
            writer.write_previous().map_err(|error| cannot_save(&writer.folder, error))?;
            writer.to_keep.clear();
        }
        uninterrupted(|| commit_staged(&writer.folder, staging.path(), files))
            .map_err(|error| cannot_save(&writer.folder, error))?;
        if let Some(task_files) = task_files {
            writer.saved_files = task_files;
        }
        Ok(())
    }
}

/// The path of the file `name` in `folder`, once any subfolders that it lies in have been made.
fn with_parents(folder: &Path, name: &str) -> io::Result<PathBuf> {
    if let Some((subfolder, _)) = name.rsplit_once('/') {
        fs::create_dir_all(folder.join(subfolder))?;
    }
    Ok(folder.join(name))
}

/// Removes a file, and the subfolders that this leaves empty.
fn remove_with_parents(folder: &Path, mut name: &str) -> io::Result<()> {
    ignore_not_found(fs::remove_file(folder.join(name)))?;
    while let Some((subfolder, _)) = name.rsplit_once('/')
        && fs::remove_dir(folder.join(subfolder)).is_ok()
    {
        name = subfolder;
    }
    Ok(())
}

fn commit_staged(folder: &Path, staging: &Path, files: Vec<NewFile>) -> io::Result<()> {
    for file in files {
        file.commit()?;
    }
    for entry in fs::read_dir(staging)? {
        if entry.as_ref().is_ok_and(|entry| entry.path().is_dir()) {
            sync_folder(&entry?.path());
        }
    }
    sync_folder(staging);
    // From this rename on, readers see the new files.
    rename(staging, &folder.join(COMMITTED))?;
    sync_folder(folder);
    move_committed_into_place(folder)
}

fn move_committed_into_place(folder: &Path) -> io::Result<()> {
    let committed = folder.join(COMMITTED);
    let task_files = listed_task_files(folder);
    // Files that the task no longer has go first, while the old `meta.json` still shows that they
    // are ours.
    let old_meta = fs::read(folder.join(META)).unwrap_or_default();
    for name in task_files_in(&old_meta) {
        if !task_files.contains(&name) {
            remove_with_parents(folder, &name)?;
        }
    }
    if is_of_pipeline(&fs::read(committed.join(META)).unwrap_or_default()) {
        ignore_not_found(fs::remove_file(folder.join(MODEL)))?;
    }
    for name in task_files.iter().map(String::as_str).chain(STANDARD_FILES) {
        if committed.join(name).exists() {
            rename(&committed.join(name), &with_parents(folder, name)?)?;
        }
    }
    // A file can be left: renaming does nothing if both names are hard links to one file.
    ignore_not_found(fs::remove_dir_all(committed))
}

fn cannot_save(folder: &Path, error: impl Into<Error>) -> Error {
    error.into().at(format!("cannot save to {}", folder.display()))
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Writes a folder's entries to the disk, so that a power cut cannot reorder the steps of a save.
/// Not every system can do that, so an error is ignored.
fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

#[test]
fn an_interrupted_commit_leaves_one_whole_version() -> Result<()> {
    use super::files::{CONFIG, METRICS, MODEL, read};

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
    assert!(Writer::open(folder).is_err());
    drop(writer);
    assert_eq!(fs::read_dir(folder)?.count(), FOUR.len());
    Ok(())
}

#[test]
fn an_interrupted_commit_leaves_no_file_of_the_old_task() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    for (place, name) in [(folder.to_owned(), "old.txt"), (folder.join(COMMITTED), "new.txt")] {
        let meta = serde_json::json!({"generator": "sinnet", "task": "mine", "files": [name]});
        fs::create_dir_all(&place)?;
        fs::write(place.join(META), meta.to_string())?;
        fs::write(place.join(name), "content")?;
    }
    let writer = Writer::open(folder)?;
    assert!(writer.has("new.txt"));
    assert!(!writer.has("old.txt"));
    Ok(())
}
