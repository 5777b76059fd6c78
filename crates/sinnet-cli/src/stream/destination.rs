//! The file that `--output` names: whether it may be replaced, and writing it whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use sinnet::{Error, ErrorKind, Result};
use sinnet_base::files::NewFile;

pub(crate) const BUFFER_BYTES: usize = 1 << 16;
pub(crate) const NOT_OURS: &str =
    "this file exists, and may be data of your own: remove it or choose another name";

/// The output's extension in lower case. It is empty for standard output.
pub(crate) fn extension_of(output: Option<&Path>) -> Result<String> {
    let extension = output.and_then(Path::extension).unwrap_or_default();
    let extension = extension.to_string_lossy().to_lowercase();
    if extension == "gz" {
        let problem = "the command does not compress: pipe its output through gzip";
        return Err(Error::invalid(problem).at("--output"));
    }
    Ok(extension)
}

/// Fails if the file at `path` is one of `inputs`, or is neither empty nor an earlier output.
/// A slip such as `--output texts.jsonl` must not cost the user's data.
pub(crate) fn check_output(
    path: &Path,
    inputs: &[Option<&Path>],
    is_earlier_output: impl FnOnce() -> Result<bool>,
) -> Result<()> {
    find_problem(path, inputs, is_earlier_output).map_err(|error| error.at(path.display()))
}

fn find_problem(
    path: &Path,
    inputs: &[Option<&Path>],
    is_earlier_output: impl FnOnce() -> Result<bool>,
) -> Result<()> {
    if path.is_dir() {
        return Err(Error::invalid("this is a folder, and --output names a file"));
    }
    if !path.is_file() {
        return Ok(());
    }
    let real_path = fs::canonicalize(path)?;
    let mut real_inputs = inputs.iter().flatten().filter_map(|input| fs::canonicalize(input).ok());
    if real_inputs.any(|input| real_path.starts_with(input)) {
        return Err(Error::invalid("this file is also an input: choose another name"));
    }
    if fs::metadata(path)?.len() == 0 || is_earlier_output()? {
        return Ok(());
    }
    Err(Error::invalid(NOT_OURS))
}

/// Lets `job` write the new content of `path`. After an error the file is as it was.
pub(crate) fn write_file(path: &Path, job: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    // An error in the input must not get the output's name, so it is kept apart.
    let mut job_error = None;
    let new_file = NewFile::write(path, |file| {
        job_error = job(file).err();
        if job_error.is_some() { Err(io::Error::other("the job failed")) } else { Ok(()) }
    });
    if let Some(error) = job_error {
        return Err(error);
    }
    new_file.and_then(NewFile::commit).map_err(|error| Error::from(error).at(path.display()))
}

/// Says of a failed write that it is the output's.
pub(crate) fn output_error(error: impl Into<Error>) -> Error {
    let error = error.into();
    match error.kind() {
        ErrorKind::Io(_) => error.at("cannot write the output"),
        _ => error,
    }
}
