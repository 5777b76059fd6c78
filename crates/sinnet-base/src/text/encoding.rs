//! Turning bytes into text.

use std::io::{self, BufRead, BufReader, Read};
use std::str::FromStr;

use encoding_rs::{Decoder, DecoderResult};

use crate::{Error, Result};

const BUFFER_BYTES: usize = 1 << 16;

/// How a file stores its text. The default is UTF-8.
///
/// It is parsed from any label of the WHATWG Encoding Standard, such as `"windows-1250"`, `"latin1"`
/// or `"shift_jis"`. A file that starts with a byte-order mark is read as that mark says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(encoding_rs::UTF_8)
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self> {
        match encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) => Ok(Self(encoding)),
            None => Err(Error::mismatch(
                "an encoding such as utf-8, windows-1252, iso-8859-2 or shift_jis",
                format!("{label:?}"),
            )),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    Ended,
    /// The bytes after the decoded text are not valid in the encoding.
    Malformed,
}

/// The text of a stream of bytes, up to its end or to the first bytes that are not valid.
pub(super) struct Decoded<'a> {
    source: BufReader<Box<dyn Read + 'a>>,
    decoder: Decoder,
    text: String,
    /// How many bytes of `text` have been consumed.
    consumed: usize,
    state: State,
}

impl<'a> Decoded<'a> {
    pub(super) fn new(source: impl Read + 'a) -> Self {
        Self {
            source: BufReader::with_capacity(BUFFER_BYTES, Box::new(source)),
            decoder: Encoding::default().0.new_decoder(),
            text: String::with_capacity(BUFFER_BYTES),
            consumed: 0,
            state: State::Reading,
        }
    }

    /// Must come before the first [`fill`](Self::fill).
    pub(super) fn set_encoding(&mut self, encoding: Encoding) {
        self.decoder = encoding.0.new_decoder();
    }

    /// The name of the encoding in use, which a byte-order mark may have chosen.
    pub(super) fn encoding_name(&self) -> &'static str {
        self.decoder.encoding().name()
    }

    /// Whether the text stops short of the input's end.
    pub(super) fn is_malformed(&self) -> bool {
        self.state == State::Malformed
    }

    /// The text that can be had without waiting.
    pub(super) fn arrived(&self) -> &str {
        &self.text[self.consumed..]
    }

    pub(super) fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }

    /// Waits for some text. It is empty only if no more will come.
    pub(super) fn fill(&mut self) -> io::Result<&str> {
        while self.arrived().is_empty() && self.state == State::Reading {
            let bytes = match self.source.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                filled => filled?,
            };
            let is_last = bytes.is_empty();
            self.text.clear();
            self.consumed = 0;
            let (result, bytes_read) =
                self.decoder.decode_to_string_without_replacement(bytes, &mut self.text, is_last);
            self.source.consume(bytes_read);
            self.state = match result {
                DecoderResult::Malformed(..) => State::Malformed,
                DecoderResult::InputEmpty if is_last => State::Ended,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => State::Reading,
            };
        }
        Ok(self.arrived())
    }
}
