//! Reading users' text files line by line, for configs and data alike.

mod encoding;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding::{Encoding, Narrowed};

use crate::{Error, Result};

/// The most bytes in a line, in a sentence, or in a row that spans lines.
pub const MAX_RECORD: usize = 16 << 20;

/// One line of text.
#[allow(missing_docs)]
pub struct Line {
    /// Counted from 1.
    pub number: usize,
    pub text: String,
    /// What ended it. The last line of a file may have no ending, and then gets `\n`.
    pub ending: &'static str,
}

impl Line {
    /// Whether it has nothing but white space.
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

/// The lines of UTF-8, UTF-16 or Windows-1252 text, ended by LF, CRLF or CR.
pub struct Lines<'a> {
    reader: BufReader<Narrowed<'a>>,
    encoding: Encoding,
    name: String,
    lines_read: usize,
    /// Whether this is a regular file, which never keeps a reader waiting.
    is_stored: bool,
    /// Read ahead by [`peek_line`](Self::peek_line).
    ahead: VecDeque<Line>,
}

#[allow(missing_docs)]
impl<'a> Lines<'a> {
    pub fn new(reader: impl Read + 'a, name: &str) -> Self {
        let reader = BufReader::with_capacity(1 << 16, Narrowed::new(reader));
        Self {
            reader,
            encoding: Encoding::Unknown,
            name: name.into(),
            lines_read: 0,
            is_stored: false,
            ahead: VecDeque::new(),
        }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| Error::from(error).at(path.display()))?;
        let is_stored = file.metadata().is_ok_and(|metadata| metadata.is_file());
        Ok(Self { is_stored, ..Self::new(file, &path.display().to_string()) })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Puts the file and the line in front of an error's message.
    pub fn locate(&self, line: usize, error: Error) -> Error {
        error.at(format!("{}:{line}", self.name))
    }

    /// The number of the last line that [`next_line`](Self::next_line) gave.
    pub fn position(&self) -> usize {
        self.lines_read - self.ahead.len()
    }

    /// Whether a whole line that is not blank has arrived, so that reading it will not wait.
    pub fn has_line(&self) -> bool {
        !self.ahead.is_empty() || self.arrived().iter().any(|&byte| byte == b'\n' || byte == b'\r')
    }

    /// Whether reading the next line will not wait.
    pub fn is_ready(&self) -> bool {
        self.is_stored || self.has_line()
    }

    /// Whether a whole run of lines and the blank line after it have arrived.
    pub fn has_paragraph(&self) -> bool {
        self.arrived().windows(2).any(|pair| matches!(pair, b"\n\n" | b"\n\r" | b"\r\r"))
    }

    fn arrived(&self) -> &[u8] {
        self.reader.buffer().trim_ascii_start()
    }

    /// The next line.
    pub fn next_line(&mut self) -> Result<Option<Line>> {
        self.ahead.pop_front().map_or_else(|| self.read(), |line| Ok(Some(line)))
    }

    /// The line that comes `index` lines after the next one. No line is used up.
    pub fn peek_line(&mut self, index: usize) -> Result<Option<&Line>> {
        while self.ahead.len() <= index {
            let Some(line) = self.read()? else { break };
            self.ahead.push_back(line);
        }
        Ok(self.ahead.get(index))
    }

    /// The first line that `is_wanted`, among the next thousand. No line is used up.
    pub fn first_where(&mut self, is_wanted: impl Fn(&Line) -> bool) -> Result<Option<&Line>> {
        for index in 0..1000 {
            if self.peek_line(index)?.is_none_or(&is_wanted) {
                return self.peek_line(index);
            }
        }
        Ok(None)
    }

    fn read(&mut self) -> Result<Option<Line>> {
        let (bytes, ending) =
            self.read_bytes().map_err(|error| Error::from(error).at(&self.name))?;
        if bytes.is_empty() && ending.is_none() {
            return Ok(None);
        }
        self.lines_read += 1;
        let (number, ending) = (self.lines_read, ending.unwrap_or("\n"));
        if self.reader.get_ref().is_utf16() {
            self.encoding = Encoding::Utf16;
        }
        let text = match bytes.len() {
            ..=MAX_RECORD => self.encoding.decode(bytes, number),
            _ => Err(Error::invalid(format!(
                "the line is longer than the limit of {MAX_RECORD} bytes"
            ))),
        };
        Ok(Some(Line { number, text: text.map_err(|error| self.locate(number, error))?, ending }))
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
