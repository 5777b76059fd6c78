use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use sinnet::{Error, Result};

/// The most bytes in a line, in a sentence, or in a row that spans lines.
pub(super) const MAX_RECORD: usize = 16 << 20;

/// One line of text.
pub(crate) struct Line {
    /// Counted from 1.
    pub(crate) number: usize,
    pub(crate) text: String,
    /// What ended it. The last line of a file may have no ending, and then gets `\n`.
    pub(crate) ending: &'static str,
}

impl Line {
    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

/// The lines of UTF-8 text, with or without a byte-order mark, ended by LF or CRLF.
pub(crate) struct Lines<'a> {
    reader: BufReader<Box<dyn Read + 'a>>,
    name: String,
    lines_read: usize,
    /// Read ahead by [`first_where`](Self::first_where).
    ahead: VecDeque<Line>,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(reader: impl Read + 'a, name: &str) -> Self {
        let reader = BufReader::with_capacity(1 << 16, Box::new(reader) as Box<dyn Read>);
        Self { reader, name: name.into(), lines_read: 0, ahead: VecDeque::new() }
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| Error::from(error).at(path.display()))?;
        Ok(Self::new(file, &path.display().to_string()))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Puts the file and the line in front of an error's message.
    pub(crate) fn locate(&self, line: usize, error: Error) -> Error {
        error.at(format!("{}:{line}", self.name))
    }

    /// The number of the last line that [`next`](Self::next) gave.
    pub(crate) fn position(&self) -> usize {
        self.lines_read - self.ahead.len()
    }

    /// Whether the next line may have to be waited for.
    pub(crate) fn is_drained(&self) -> bool {
        self.ahead.is_empty() && self.reader.buffer().is_empty()
    }

    pub(crate) fn next(&mut self) -> Result<Option<Line>> {
        self.ahead.pop_front().map_or_else(|| self.read(), |line| Ok(Some(line)))
    }

    /// The first line that `is_wanted`, among the next thousand. No line is used up.
    pub(crate) fn first_where(
        &mut self,
        is_wanted: impl Fn(&Line) -> bool,
    ) -> Result<Option<&Line>> {
        while self.ahead.len() < 1000 && !self.ahead.back().is_some_and(&is_wanted) {
            let Some(line) = self.read()? else { break };
            self.ahead.push_back(line);
        }
        Ok(self.ahead.iter().find(|line| is_wanted(line)))
    }

    fn read(&mut self) -> Result<Option<Line>> {
        let mut bytes = Vec::new();
        let read = self.reader.by_ref().take(MAX_RECORD as u64 + 1).read_until(b'\n', &mut bytes);
        if read.map_err(|error| Error::from(error).at(&self.name))? == 0 {
            return Ok(None);
        }
        self.lines_read += 1;
        decode(&bytes, self.lines_read)
            .map(Some)
            .map_err(|error| self.locate(self.lines_read, error))
    }
}

fn decode(bytes: &[u8], number: usize) -> Result<Line> {
    if bytes.len() > MAX_RECORD {
        return Err(Error::invalid(format!(
            "the line is longer than the limit of {MAX_RECORD} bytes"
        )));
    }
    // UTF-16 without a byte-order mark can be valid UTF-8, but is full of zeros.
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text =
        text.ok_or_else(|| Error::invalid("the text is not UTF-8: save the file as UTF-8"))?;
    let ending = if text.ends_with("\r\n") { "\r\n" } else { "\n" };
    // Files that were joined with `cat` have a mark on later lines too.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    if text.contains('\r') {
        return Err(Error::invalid(
            "a lone carriage return: save the file with LF or CRLF line endings",
        ));
    }
    Ok(Line { number, text: text.into(), ending })
}
