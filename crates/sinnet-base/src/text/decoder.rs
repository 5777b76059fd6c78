//! Turning a stream of bytes into text, with `encoding_rs`.
//!
//! Its reader, `encoding_rs_io`, replaces invalid bytes in silence and waits for three bytes at the
//! start (tests `only_invalid_bytes_are_refused`, `a_short_first_line_is_read_without_waiting`).

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult};

use super::compression;
use super::encoding::Encoding;

const BUFFER_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Nothing has been read, so the source may yet turn out to be compressed.
    Unopened,
    Reading,
    Ended,
    /// The bytes after the decoded text are not valid in the encoding.
    Malformed,
}

/// The text of a stream of bytes, up to its end or to the first bytes that are not valid.
pub(super) struct DecodedText<'a> {
    source: BufReader<Box<dyn Read + 'a>>,
    allows_gzip: bool,
    decoder: Decoder,
    /// The piece of text that was decoded last.
    text: String,
    /// How many bytes of `text` have been consumed.
    consumed: usize,
    state: State,
}

impl<'a> DecodedText<'a> {
    pub(super) fn new(source: impl Read + 'a) -> Self {
        Self {
            source: BufReader::with_capacity(BUFFER_BYTES, Box::new(source)),
            allows_gzip: true,
            decoder: Encoding::default().new_decoder(),
            text: String::with_capacity(BUFFER_BYTES),
            consumed: 0,
            state: State::Unopened,
        }
    }

    /// Must come before the first [`fill`](Self::fill).
    pub(super) fn set_encoding(&mut self, encoding: Encoding) {
        self.decoder = encoding.new_decoder();
    }

    /// Must come before the first [`fill`](Self::fill).
    pub(super) fn refuse_gzip(&mut self) {
        self.allows_gzip = false;
    }

    /// The name of the encoding in use, which a byte-order mark may have chosen.
    pub(super) fn encoding_name(&self) -> &'static str {
        self.decoder.encoding().name()
    }

    /// Whether the text ends early, at bytes that are not valid.
    pub(super) fn is_malformed(&self) -> bool {
        self.state == State::Malformed
    }

    /// The text that can be had without waiting.
    pub(super) fn arrived(&self) -> &str {
        &self.text[self.consumed..]
    }

    /// Drops so many bytes from the start of the text that has arrived.
    pub(super) fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }

    /// Waits until some text has arrived. The result is empty only if no more will come.
    pub(super) fn fill(&mut self) -> io::Result<&str> {
        if self.state == State::Unopened {
            let source = std::mem::replace(self.source.get_mut(), Box::new(io::empty()));
            *self.source.get_mut() = compression::unpacked(source, self.allows_gzip)?;
            self.state = State::Reading;
        }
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
