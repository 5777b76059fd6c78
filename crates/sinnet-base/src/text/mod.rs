//! Reading users' text files line by line, for configs and data alike.

mod encoding;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding::Decoded;
pub use encoding::Encoding;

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

/// The lines of a text, ended by LF, CRLF or CR.
///
/// The text is UTF-8, or UTF-16 with a byte-order mark, unless [`with_encoding`](Self::with_encoding)
/// says otherwise.
pub struct Lines<'a> {
    text: Decoded<'a>,
    /// The option with which the user can name another encoding, if there is one.
    encoding_option: Option<&'static str>,
    name: String,
    lines_read: usize,
    /// Read ahead by [`peek_line`](Self::peek_line).
    ahead: VecDeque<Line>,
}

#[allow(missing_docs)]
impl<'a> Lines<'a> {
    pub fn new(reader: impl Read + 'a, name: &str) -> Self {
        Self {
            text: Decoded::new(reader),
            encoding_option: None,
            name: name.into(),
            lines_read: 0,
            ahead: VecDeque::new(),
        }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| Error::from(error).at(path.display()))?;
        Ok(Self::new(file, &path.display().to_string()))
    }

    /// Sets the encoding, before any line is read. Errors tell the user to change it with `option`.
    pub fn with_encoding(mut self, encoding: Encoding, option: &'static str) -> Self {
        self.text.set_encoding(encoding);
        self.encoding_option = Some(option);
        self
    }

    /// Whether the name ends in one of these lower-case extensions, such as `".csv"`.
    pub fn has_extension(&self, extensions: &[&str]) -> bool {
        let name = self.name.to_lowercase();
        extensions.iter().any(|extension| name.ends_with(extension))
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

    /// Whether a whole run of lines and the blank line after it have arrived.
    pub fn has_paragraph(&self) -> bool {
        self.arrived().windows(2).any(|pair| matches!(pair, b"\n\n" | b"\n\r" | b"\r\r"))
    }

    fn arrived(&self) -> &[u8] {
        self.text.arrived().as_bytes().trim_ascii_start()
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
        let (mut text, ending) =
            self.read_to_ending().map_err(|error| Error::from(error).at(&self.name))?;
        let number = self.lines_read + 1;
        if let Err(error) = self.check(&text, ending) {
            return Err(self.locate(number, error));
        }
        if text.is_empty() && ending.is_none() {
            return Ok(None);
        }
        // Files that were joined with `cat` have a byte-order mark on later lines too.
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        self.lines_read = number;
        Ok(Some(Line { number, text, ending: ending.unwrap_or("\n") }))
    }

    fn check(&self, text: &str, ending: Option<&str>) -> Result<()> {
        if text.len() > MAX_RECORD {
            return Err(Error::invalid(format!(
                "the line is longer than the limit of {MAX_RECORD} bytes"
            )));
        }
        if text.contains('\0') {
            let problem = "the line has NUL characters, as UTF-16 without a byte-order mark does";
            return Err(self.wrong_encoding(problem, "utf-16le"));
        }
        if ending.is_none() && self.text.is_malformed() {
            let problem = format!("the line is not valid {}", self.text.encoding_name());
            return Err(self.wrong_encoding(&problem, "windows-1252"));
        }
        Ok(())
    }

    fn wrong_encoding(&self, problem: &str, example: &str) -> Error {
        Error::invalid(match self.encoding_option {
            Some(option) => format!(
                "{problem}: save the file as UTF-8, or name its encoding, as in `{option} {example}`"
            ),
            None => format!("{problem}: save the file as UTF-8"),
        })
    }

    /// One line and its ending. It stops soon after the limit on size.
    fn read_to_ending(&mut self) -> io::Result<(String, Option<&'static str>)> {
        let mut line = String::new();
        while line.len() <= MAX_RECORD {
            let arrived = self.text.fill()?;
            if arrived.is_empty() {
                break;
            }
            let end = arrived.bytes().position(|byte| byte == b'\n' || byte == b'\r');
            let length = end.unwrap_or(arrived.len());
            line.push_str(&arrived[..length]);
            self.text.consume(length);
            if end.is_some() {
                return Ok((line, Some(self.read_ending()?)));
            }
        }
        Ok((line, None))
    }

    /// Consumes the line ending with which the text that has arrived begins.
    fn read_ending(&mut self) -> io::Result<&'static str> {
        let is_line_feed = self.text.arrived().starts_with('\n');
        self.text.consume(1);
        if is_line_feed {
            return Ok("\n");
        }
        if self.text.fill()?.starts_with('\n') {
            self.text.consume(1);
            return Ok("\r\n");
        }
        Ok("\r")
    }
}
