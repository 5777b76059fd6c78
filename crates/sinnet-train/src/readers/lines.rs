use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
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

/// The lines of UTF-8 text, with or without a byte-order mark, ended by LF, CRLF or CR.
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

    /// Whether a whole line that is not blank has arrived, so that reading it will not wait.
    pub(crate) fn has_line(&self) -> bool {
        !self.ahead.is_empty() || self.arrived().iter().any(|&byte| byte == b'\n' || byte == b'\r')
    }

    /// Whether a whole run of lines and the blank line after it have arrived.
    pub(crate) fn has_paragraph(&self) -> bool {
        self.arrived().windows(2).any(|pair| matches!(pair, b"\n\n" | b"\n\r" | b"\r\r"))
    }

    fn arrived(&self) -> &[u8] {
        self.reader.buffer().trim_ascii_start()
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
        let (bytes, ending) =
            self.read_bytes().map_err(|error| Error::from(error).at(&self.name))?;
        if bytes.is_empty() && ending.is_none() {
            return Ok(None);
        }
        self.lines_read += 1;
        let (number, ending) = (self.lines_read, ending.unwrap_or("\n"));
        let text = decode(&bytes).map_err(|error| self.locate(number, error))?;
        Ok(Some(Line { number, text: text.into(), ending }))
    }

    /// One line and its ending. It stops soon after the limit on size.
    fn read_bytes(&mut self) -> io::Result<(Vec<u8>, Option<&'static str>)> {
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_RECORD && self.peek()?.is_some() {
            let buffer = self.reader.buffer();
            let end = buffer
                .iter()
                .position(|&byte| byte == b'\n' || byte == b'\r')
                .unwrap_or(buffer.len());
            let terminator = buffer.get(end).copied();
            bytes.extend_from_slice(&buffer[..end]);
            self.reader.consume(end + usize::from(terminator.is_some()));
            match terminator {
                None => {}
                Some(b'\n') => return Ok((bytes, Some("\n"))),
                Some(_) if self.peek()? == Some(b'\n') => {
                    self.reader.consume(1);
                    return Ok((bytes, Some("\r\n")));
                }
                Some(_) => return Ok((bytes, Some("\r"))),
            }
        }
        Ok((bytes, None))
    }

    /// Waits for the next byte, unless the input has ended.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.reader.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                filled => return filled.map(|buffer| buffer.first().copied()),
            }
        }
    }
}

fn decode(bytes: &[u8]) -> Result<&str> {
    if bytes.len() > MAX_RECORD {
        return Err(Error::invalid(format!(
            "the line is longer than the limit of {MAX_RECORD} bytes"
        )));
    }
    match str::from_utf8(bytes) {
        Err(_) => Err(Error::invalid("the text is not UTF-8: save the file as UTF-8")),
        Ok(text) if text.contains('\0') => {
            Err(Error::invalid("the text has NUL characters: if it is UTF-16, save it as UTF-8"))
        }
        // Files that were joined with `cat` have a byte-order mark on later lines too.
        Ok(text) => Ok(text.trim_start_matches('\u{feff}')),
    }
}
