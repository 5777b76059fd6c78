//! Folders in which each file is one text.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use sinnet_base::text::{Encoding, Lines, MAX_RECORD_BYTES};
use sinnet_base::{Error, Result};
use walkdir::{DirEntry, WalkDir};

use crate::normalize::composed;

/// What Windows and macOS leave in folders, in lower case.
const SYSTEM_FILES: [&str; 3] = ["thumbs.db", "desktop.ini", "__macosx"];

/// A file that is one text.
pub struct TextFile {
    /// Where it is, starting with the path of the folder that was read.
    pub path: PathBuf,
    /// Its lines, joined by LF, [`composed`] and without the spaces around them. It may be empty.
    pub text: String,
}

/// A text file in the folder of a label.
pub struct LabelledFile {
    /// The name of that folder, [`composed`] and without the spaces around it.
    pub label: String,
    /// As in a [`TextFile`].
    pub text: String,
    /// As in a [`TextFile`].
    pub path: PathBuf,
}

/// The content of a folder that has a subfolder for each label.
pub struct LabelledFolder {
    /// In the order of their paths.
    pub files: Vec<LabelledFile>,
    /// The files beside the subfolders, such as a README. They have no label, and were not read.
    pub loose_files: Vec<PathBuf>,
}

/// Reads a folder with a subfolder for each label, under which the texts lie at any depth.
///
/// Hidden files and those of the system are skipped. Errors about the `encoding` tell the user to
/// change it with `encoding_option`.
pub fn read_labelled_folder(
    path: &Path,
    encoding: Encoding,
    encoding_option: &'static str,
) -> Result<LabelledFolder> {
    let mut files = Vec::new();
    let mut loose_files = Vec::new();
    for entry in visible_entries(WalkDir::new(path).max_depth(1)) {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            loose_files.push(entry.into_path());
            continue;
        }
        let label = label_of(&entry)?;
        for file in read_text_files(entry.path(), encoding, encoding_option)? {
            let TextFile { path, text } = file?;
            files.push(LabelledFile { label: label.clone(), text, path });
        }
    }
    if files.is_empty() {
        let problem = "the folder has no subfolders: put each label's text files in one that is named after it";
        return Err(Error::invalid(problem).at(path.display()));
    }
    Ok(LabelledFolder { files, loose_files })
}

/// Reads the files under a folder one at a time, at any depth and in the order of their paths. It
/// is an error if there are none. The rest is as in [`read_labelled_folder`].
pub fn read_text_files(
    path: &Path,
    encoding: Encoding,
    encoding_option: &'static str,
) -> Result<impl Iterator<Item = Result<TextFile>> + use<>> {
    Ok(files_under(path)?.map(move |file| read_file(file?, encoding, encoding_option)))
}

/// The paths of the files that [`read_text_files`] reads.
pub fn files_under(path: &Path) -> Result<impl Iterator<Item = Result<PathBuf>> + use<>> {
    let is_folder =
        |entry: &Result<DirEntry>| matches!(entry, Ok(entry) if entry.file_type().is_dir());
    let entries = visible_entries(WalkDir::new(path));
    let mut files = entries.filter(move |entry| !is_folder(entry)).peekable();
    if files.peek().is_none() {
        return Err(Error::invalid("the folder has no text files").at(path.display()));
    }
    Ok(files.map(|entry| ordinary_file(entry?)))
}

/// What lies under the walk's folder, sorted by name. Links are followed, and a loop is an error.
fn visible_entries(walk: WalkDir) -> impl Iterator<Item = Result<DirEntry>> {
    let walk = walk.min_depth(1).follow_links(true).sort_by_file_name();
    let entries = walk.into_iter().filter_entry(|entry| !is_hidden(entry.file_name()));
    entries.filter(|entry| !is_hidden_link(entry)).map(|entry| entry.map_err(walk_error))
}

fn is_hidden(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name.starts_with('.') || SYSTEM_FILES.contains(&name.as_str())
}

/// A broken link fails before its name can be filtered. Emacs leaves hidden ones beside open files.
fn is_hidden_link(entry: &walkdir::Result<DirEntry>) -> bool {
    let Err(error) = entry else { return false };
    error.depth() > 0 && error.path().and_then(Path::file_name).is_some_and(is_hidden)
}

fn walk_error(error: walkdir::Error) -> Error {
    let place = error.path().map(Path::to_path_buf);
    let cause = match error.into_io_error() {
        Some(cause) => Error::from(cause),
        None => Error::invalid("the link leads back to a folder that it is in"),
    };
    match place {
        Some(path) => cause.at(path.display()),
        None => cause,
    }
}

fn label_of(folder: &DirEntry) -> Result<String> {
    match folder.file_name().to_str().map(str::trim) {
        Some(name) if !name.is_empty() && !name.contains(['\n', '\r']) => Ok(composed(name).into()),
        _ => {
            let problem = "the folder's name is a label, so it must be one line of UTF-8";
            Err(Error::invalid(problem).at(folder.path().display()))
        }
    }
}

fn ordinary_file(entry: DirEntry) -> Result<PathBuf> {
    // Opening a named pipe would wait for ever.
    if !entry.file_type().is_file() {
        return Err(Error::invalid("this is not an ordinary file").at(entry.path().display()));
    }
    Ok(entry.into_path())
}

fn read_file(path: PathBuf, encoding: Encoding, encoding_option: &'static str) -> Result<TextFile> {
    let mut lines = Lines::open(&path)?.with_encoding(encoding, encoding_option);
    let mut text = String::new();
    while let Some(line) = lines.next_line()? {
        text.push_str(&line.text);
        if text.len() > MAX_RECORD_BYTES {
            let problem = format!("the text is longer than the limit of {MAX_RECORD_BYTES} bytes");
            return Err(lines.locate(line.number, Error::invalid(problem)));
        }
        text.push('\n');
    }
    Ok(TextFile { path, text: composed(text.trim()).into() })
}
