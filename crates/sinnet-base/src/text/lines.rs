//! Splitting text into numbered lines, with look-ahead.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::decoder::DecodedText;
use super::encoding::Encoding;
use crate::{Error, Result};

/// The most bytes in a line, in a sentence, or in a row that spans lines.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// How far [`Lines::first_where`] searches.
const MAX_SEARCHED_LINES: usize = 1000;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// One line of text.
pub struct Line {
    /// Counted from 1.
    pub number: usize,
    /// Its content, without the ending.
    pub text: String,
    /// `\n`, `\r\n` or `\r`. If the last line of a file has no ending, it gets `\n`.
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
/// says otherwise. Input that starts as gzip does is unpacked.
pub struct Lines<'a> {
    text: DecodedText<'a>,
    /// The option that errors suggest for naming another encoding, such as `--encoding`.
    encoding_option: Option<&'static str>,
    name: String,
    /// Whether the input is an ordinary file, all of which has arrived.
    is_file: bool,
    /// Includes those in `ahead`.
    lines_read: usize,
    /// Read ahead by [`peek_line`](Self::peek_line).
    ahead: VecDeque<Line>,
}

impl<'a> Lines<'a> {
    /// The lines of `reader`. Errors call it `name`, whose extension may also tell its format.
    pub fn new(reader: impl Read + 'a, name: &str) -> Self {
        Self {
            text: DecodedText::new(reader),
            encoding_option: None,
            name: name.into(),
            is_file: false,
            lines_read: 0,
            ahead: VecDeque::new(),
        }
    }

    /// The lines of a file.
    pub fn open(path: &Path) -> Result<Self> {
        let locate = |error: io::Error| Error::from(error).at(path.display());
        let file = File::open(path).map_err(locate)?;
        let is_file = file.metadata().map_err(locate)?.is_file();
        Ok(Self { is_file, ..Self::new(file, &path.display().to_string()) })
    }

    /// Sets the encoding, before any line is read. Errors tell the user to change it with `option`.
    pub fn with_encoding(mut self, encoding: Encoding, option: &'static str) -> Self {
        self.text.set_encoding(encoding);
        self.encoding_option = Some(option);
        self
    }

    /// Makes gzip an error, for a caller that has checked the size of the input.
    pub fn without_gzip(mut self) -> Self {
        self.text.refuse_gzip();
        self
    }

    /// Whether the name ends in one of these lower-case extensions, such as `".csv"`. A last `.gz`
    /// does not count.
    pub fn has_extension(&self, extensions: &[&str]) -> bool {
        let name = self.name.to_lowercase();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        extensions.iter().any(|extension| name.ends_with(extension))
    }

    /// The name of the input, such as a file's path.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Puts the file and the line in front of an error's message.
    pub fn locate(&self, line: usize, error: Error) -> Error {
        error.at(format!("{}:{line}", self.name))
    }

    /// The number of the last line that [`next_line`](Self::next_line) returned, or 0.
    pub fn position(&self) -> usize {
        self.lines_read - self.ahead.len()
    }

    /// Whether a whole line that is not blank has arrived, so that reading it will not wait.
    pub fn has_line(&self) -> bool {
        self.ahead.iter().any(|line| !line.is_blank())
            || self.arrived().iter().any(|&byte| byte == b'\n' || byte == b'\r')
    }

    /// Whether a whole paragraph, with the blank line that ends it, has arrived.
    pub fn has_paragraph(&self) -> bool {
        // A line of spaces and tabs is blank too.
        let mut previous = 0;
        for &byte in self.arrived().iter().filter(|&&byte| byte != b' ' && byte != b'\t') {
            if matches!(&[previous, byte], b"\n\n" | b"\n\r" | b"\r\r") {
                return true;
            }
            previous = byte;
        }
        false
    }

    /// The text that can be had without waiting, from its first character that is not white space.
    fn arrived(&self) -> &[u8] {
        self.text.arrived().as_bytes().trim_ascii_start()
    }

    /// The next line, or `None` at the end of the input.
    pub fn next_line(&mut self) -> Result<Option<Line>> {
        match self.ahead.pop_front() {
            Some(line) => Ok(Some(line)),
            None => self.read(),
        }
    }

    /// The line that comes `index` lines after the next one. No line is consumed.
    pub fn peek_line(&mut self, index: usize) -> Result<Option<&Line>> {
        while self.ahead.len() <= index {
            let Some(line) = self.read()? else { break };
            self.ahead.push_back(line);
        }
        Ok(self.ahead.get(index))
    }

    /// Like [`peek_line`](Self::peek_line), but `None` if a pipe has yet to deliver the line.
    pub fn peek_arrived(&mut self, index: usize) -> Result<Option<&Line>> {
        while self.ahead.len() <= index && self.can_read_without_waiting() {
            let Some(line) = self.read()? else { break };
            self.ahead.push_back(line);
        }
        Ok(self.ahead.get(index))
    }

    fn can_read_without_waiting(&self) -> bool {
        // What follows a last CR must be awaited, since it may be the LF of a CRLF.
        let arrived = self.text.arrived();
        self.is_file || arrived.strip_suffix('\r').unwrap_or(arrived).contains(['\n', '\r'])
    }

    /// How many blank lines come before the next that is not, if there is one. No line is consumed.
    /// It is an error if there are a thousand.
    pub fn first_filled_index(&mut self) -> Result<Option<usize>> {
        for index in 0..MAX_SEARCHED_LINES {
            let Some(line) = self.peek_line(index)? else { return Ok(None) };
            if !line.is_blank() {
                return Ok(Some(index));
            }
        }
        let problem = format!("{MAX_SEARCHED_LINES} blank lines come before any data");
        Err(self.locate(self.position() + 1, Error::invalid(problem)))
    }

    /// The first line that `is_wanted`, among the next thousand. No line is consumed.
    pub fn first_where(&mut self, is_wanted: impl Fn(&Line) -> bool) -> Result<Option<&Line>> {
        for index in 0..MAX_SEARCHED_LINES {
            let Some(line) = self.peek_line(index)? else { break };
            if is_wanted(line) {
                return self.peek_line(index);
            }
        }
        Ok(None)
    }

    fn read(&mut self) -> Result<Option<Line>> {
        let (mut text, ending) =
            self.read_to_ending().map_err(|error| Error::from(error).at(&self.name))?;
        let number = self.lines_read + 1;
        if let Err(error) = self.check_line(&text, ending) {
            return Err(self.locate(number, error));
        }
        if text.is_empty() && ending.is_none() {
            return Ok(None);
        }
        // Files that were joined with `cat` have a byte-order mark on later lines too.
        if text.starts_with(BYTE_ORDER_MARK) {
            text.remove(0);
        }
        self.lines_read = number;
        Ok(Some(Line { number, text, ending: ending.unwrap_or("\n") }))
    }

    fn check_line(&self, text: &str, ending: Option<&str>) -> Result<()> {
        if text.len() > MAX_RECORD_BYTES {
            return Err(Error::invalid(format!(
                "the line is longer than the limit of {MAX_RECORD_BYTES} bytes"
            )));
        }
        if text.contains('\0') {
            if text.contains("\0ustar") {
                return Err(Error::invalid("the file is a tar archive: unpack it first"));
            }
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
        let advice = match self.encoding_option {
            Some(option) => {
                format!("save the file as UTF-8, or name its encoding, as in `{option} {example}`")
            }
            None => "save the file as UTF-8".to_owned(),
        };
        Error::invalid(format!("{problem}: {advice}"))
    }

    /// One line, and its ending if it has one. A line over the limit on size is not read to its end.
    fn read_to_ending(&mut self) -> io::Result<(String, Option<&'static str>)> {
        let mut line = String::new();
        while line.len() <= MAX_RECORD_BYTES {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn first_line(input: impl Read) -> Result<String> {
        Ok(Lines::new(input, "input").next_line()?.unwrap().text)
    }

    /// Corpora do contain U+FFFD, so it cannot serve as the sign of invalid bytes.
    #[test]
    fn only_invalid_bytes_are_refused() {
        assert_eq!(first_line("\u{fffd}\n".as_bytes()).unwrap(), "\u{fffd}");
        assert_eq!(first_line(&b"\xff\xfe\xfd\xff\n\0"[..]).unwrap(), "\u{fffd}");

        let lone_surrogate = b"\xff\xfe\x00\xdc\n\0";
        let error = first_line(&lone_surrogate[..]).unwrap_err();
        assert!(
            error.to_string().starts_with("input:1: the line is not valid UTF-16LE"),
            "{error}"
        );
    }

    #[test]
    fn a_short_first_line_is_read_without_waiting() {
        struct SilentPipe;
        impl Read for SilentPipe {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                panic!("this read would wait for ever");
            }
        }
        assert_eq!(first_line(b"a\n".chain(SilentPipe)).unwrap(), "a");
    }
}
