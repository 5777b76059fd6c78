//! Which existing files `predict --output` and `evaluate --mistakes` may replace.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use sinnet::{Error, Result};
use sinnet_text::formats::html::{MISTAKES_SIGNATURE, PAGE_SIGNATURE};

use super::output::OutputFormat;
use crate::stream::NOT_OURS;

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

/// Whether the file starts as only this command's output in that format does.
pub(super) fn is_earlier_output(path: &Path, format: OutputFormat) -> Result<bool> {
    let mut file = BufReader::new(File::open(path)?);
    let start = file.fill_buf()?;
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
