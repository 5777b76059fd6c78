//! Which existing files `predict --output` may replace.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use sinnet::{Error, Result};
use sinnet_data::{Lines, conllu};
use sinnet_text::formats::html::PAGE_SIGNATURE;

use super::output::OutputFormat;

/// Fails if the file at `path` is one of `inputs`, or is of another kind than what would replace it.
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
    if has_format(path, format)? {
        return Ok(());
    }
    let kind = match format {
        OutputFormat::JsonLines => "annotated documents in JSON Lines",
        OutputFormat::Conllu => "CoNLL-U",
        OutputFormat::DocBin => "a DocBin",
        OutputFormat::Html => "a page that this command made",
    };
    Err(Error::invalid(format!(
        "this file exists, and is not {kind}: remove it or choose another name"
    )))
}

/// An empty file has every format.
fn has_format(path: &Path, format: OutputFormat) -> Result<bool> {
    let mut file = BufReader::new(File::open(path)?);
    let start = file.fill_buf()?;
    if start.is_empty() {
        return Ok(true);
    }
    Ok(match format {
        OutputFormat::Html => start.starts_with(PAGE_SIGNATURE.as_bytes()),
        // The header of zlib, at each level of compression.
        OutputFormat::DocBin => matches!(start, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]),
        OutputFormat::Conllu => conllu::is_conllu(&mut Lines::new(file, "")).unwrap_or(false),
        OutputFormat::JsonLines => {
            let mut line = Vec::new();
            file.read_until(b'\n', &mut line)?;
            let line = String::from_utf8_lossy(&line);
            line.contains(r#""tokens":[{"id":0,"start":0,"#) || line.contains(r#""tokens":[]"#)
        }
    })
}
