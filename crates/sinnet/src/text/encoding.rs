//! Telling a file's encoding from its bytes.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::{Error, Result};

/// Passes bytes through, unless they begin as UTF-16, which becomes UTF-8.
pub(super) struct Narrowed<'a> {
    source: BufReader<Box<dyn Read + 'a>>,
    has_started: bool,
    decoder: Option<Decoder>,
}

impl<'a> Narrowed<'a> {
    pub(super) fn new(source: impl Read + 'a) -> Self {
        Self { source: BufReader::new(Box::new(source)), has_started: false, decoder: None }
    }

    pub(super) fn is_utf16(&self) -> bool {
        self.decoder.is_some()
    }

    /// Without a byte-order mark, a first character of Latin-1 gives the byte order away.
    fn start(&mut self) -> io::Result<()> {
        let mut first = Vec::new();
        self.source.by_ref().take(2).read_to_end(&mut first)?;
        self.decoder = match first[..] {
            [0xff, 0xfe] | [1..=0xff, 0] => Some(UTF_16LE.new_decoder_without_bom_handling()),
            [0xfe, 0xff] | [0, 1..=0xff] => Some(UTF_16BE.new_decoder_without_bom_handling()),
            _ => None,
        };
        // One piece, so that what has arrived can be read without waiting for more.
        first.extend_from_slice(self.source.buffer());
        let rest = std::mem::replace(&mut self.source, BufReader::new(Box::new(io::empty())));
        self.source = BufReader::new(Box::new(io::Cursor::new(first).chain(rest.into_inner())));
        self.has_started = true;
        Ok(())
    }
}

/// `output` must have room for a few characters, as the buffer of a `BufReader` has.
impl Read for Narrowed<'_> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if !self.has_started {
            self.start()?;
        }
        let Some(decoder) = &mut self.decoder else { return self.source.read(output) };
        loop {
            let (input, room) = (self.source.fill_buf()?, output.len() - 1);
            let is_end = input.is_empty();
            let (result, read, mut written) =
                decoder.decode_to_utf8_without_replacement(input, &mut output[..room], is_end);
            self.source.consume(read);
            if let DecoderResult::Malformed(..) = result {
                // No UTF-8 has this byte, so the fault is reported with its line.
                output[written] = 0xff;
                written += 1;
            }
            if is_end {
                *decoder = decoder.encoding().new_decoder_without_bom_handling();
            }
            if written > 0 || is_end {
                return Ok(written);
            }
        }
    }
}

/// What the lines so far have shown, and which was the first to show it.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Unknown,
    Utf8(usize),
    Windows1252(usize),
    Utf16,
}

impl Encoding {
    pub(super) fn decode(&mut self, bytes: Vec<u8>, line: usize) -> Result<String> {
        if bytes.contains(&0) {
            return Err(Error::invalid(
                "the line has NUL characters, so this is no text in UTF-8 or UTF-16",
            ));
        }
        let mixed = |this: &str, other: &str, first: usize| {
            Error::invalid(format!(
                "the line is {this}, but line {first} is {other}: save the whole file as UTF-8"
            ))
        };
        let (text, found) = match (String::from_utf8(bytes), *self) {
            (Ok(text), _) if text.is_ascii() => return Ok(text),
            (Ok(_), Self::Windows1252(first)) => return Err(mixed("UTF-8", "Windows-1252", first)),
            (Ok(text), _) => (text, Self::Utf8(line)),
            (Err(_), Self::Utf8(first)) => return Err(mixed("not UTF-8", "UTF-8", first)),
            (Err(_), Self::Utf16) => {
                return Err(Error::invalid("the UTF-16 of this line is cut off or corrupt"));
            }
            (Err(error), _) => (windows_1252(error.as_bytes())?, Self::Windows1252(line)),
        };
        if let Self::Unknown = self {
            *self = found;
        }
        // Files that were joined with `cat` have a byte-order mark on later lines too.
        Ok(text.strip_prefix('\u{feff}').map_or(text.clone(), str::to_owned))
    }
}

/// Nearly any bytes decode as Windows-1252, so this refuses what Western text would not have:
/// unassigned bytes, pieces of UTF-8, and whole words beyond ASCII, as in Cyrillic or Japanese.
fn windows_1252(bytes: &[u8]) -> Result<String> {
    let (text, _) = WINDOWS_1252.decode_without_bom_handling(bytes);
    let is_unassigned = |character| ('\u{80}'..='\u{9f}').contains(&character);
    let has_utf8 = bytes.utf8_chunks().any(|chunk| {
        chunk.valid().chars().any(|character| ('\u{a0}'..='\u{17f}').contains(&character))
    });
    let has_foreign_word = bytes
        .windows(4)
        .any(|run| run.iter().all(|&byte| byte >= 0xc0) && run.iter().any(|&byte| byte != run[0]));
    if text.contains(is_unassigned) || has_utf8 || has_foreign_word {
        return Err(Error::invalid(
            "the line is neither UTF-8 nor Windows-1252: save the file as UTF-8",
        ));
    }
    Ok(text.into_owned())
}
