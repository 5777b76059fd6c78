//! Which existing files `predict --output` and `evaluate --mistakes` may replace.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use sinnet::{Error, Result};
use sinnet_text::formats::html::{MISTAKES_SIGNATURE, PAGE_SIGNATURE};

use super::output::OutputFormat;

const NOT_OURS: &str =
    "this file exists, and may be data of your own: remove it or choose another name";

/// Fails if `path` is in no folder, or names a file that is neither empty nor a page of mistakes.
pub(super) fn check_mistakes_page(path: &Path) -> Result<()> {
    find_page_problem(path).map_err(|error| error.at(path.display()))
}

fn find_page_problem(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Err(Error::invalid("this is a folder, and --mistakes names a file"));
    }
    if path.parent().is_some_and(|folder| folder != Path::new("") && !folder.is_dir()) {
        return Err(Error::invalid("its folder does not exist"));
    }
    if !path.is_file() {
        return Ok(());
    }
    let mut start = Vec::new();
    File::open(path)?.take(MISTAKES_SIGNATURE.len() as u64).read_to_end(&mut start)?;
    if start.is_empty() || start == MISTAKES_SIGNATURE.as_bytes() {
        return Ok(());
    }
    Err(Error::invalid(NOT_OURS))
}

/// Fails if the file at `path` is one of `inputs`, or is not an earlier output in this format.
/// A slip such as `--output texts.jsonl` must not cost the user's data.
pub(super) fn check_output(
    path: &Path,
    format: OutputFormat,
    inputs: &[Option<&Path>],
) -> Result<()> {
    find_problem(path, format, inputs).map_err(|error| error.at(path.display()))
}

fn find_problem(path: &Path, format: OutputFormat, inputs: &[Option<&Path>]) -> Result<()> {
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
    if is_earlier_output(path, format)? {
        return Ok(());
    }
    Err(Error::invalid(NOT_OURS))
}

/// Whether the file is empty, or starts as only this command's output in that format does.
fn is_earlier_output(path: &Path, format: OutputFormat) -> Result<bool> {
    let mut file = BufReader::new(File::open(path)?);
    let start = file.fill_buf()?;
    if start.is_empty() {
        return Ok(true);
    }
    Ok(match format {
        OutputFormat::Html => start.starts_with(PAGE_SIGNATURE.as_bytes()),
        // Nothing tells predictions from gold annotations.
        OutputFormat::DocBin => false,
        OutputFormat::Conllu => has_numbered_start(&String::from_utf8_lossy(start)),
        OutputFormat::JsonLines => {
            let mut line = Vec::new();
            file.read_until(b'\n', &mut line)?;
            let line = String::from_utf8_lossy(&line);
            let is_empty_doc = line.contains(r#""text":"","ents":[],"sents":[],"#);
            is_empty_doc || line.contains(r#""tokens":[{"id":0,"start":0,"#)
        }
    })
}

/// Whether CoNLL-U starts with `# newdoc id = 7` and `# sent_id = 7-1`, for any number.
fn has_numbered_start(text: &str) -> bool {
    let Some(rest) = text.strip_prefix("# newdoc id = ") else { return false };
    let Some((id, rest)) = rest.split_once('\n') else { return false };
    id.parse::<usize>().is_ok() && rest.starts_with(&format!("# sent_id = {id}-1\n"))
}
