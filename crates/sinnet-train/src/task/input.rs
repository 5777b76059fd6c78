//! The file or stream that a task reads.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sinnet::{Error, Result};
use sinnet_base::text::{Encoding, Lines};

/// The format that `predict --format` asks for. A text classifier takes only `Text`, and a task
/// on tables takes none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextFormat {
    /// CoNLL-U. The tag column is filled in, and all else is kept.
    Conllu,
    /// A text on each line. A tagger tokenizes it, and writes each word as `word/TAG`.
    Text,
    /// A word a line, with its tag in the last column. That column is filled in, or added.
    Conll,
    /// A sentence on each line, with spaces between all its words. A tagger splits it only there.
    Words,
}

/// A data file or a stream, not yet opened. Read it as [text](Self::lines) or as
/// [bytes](Self::reader), or open its [path](Self::path) in any other way.
pub struct Input<'a> {
    source: Source<'a>,
    name: String,
    encoding: Encoding,
    /// The command's option that sets the encoding, which an error about it suggests.
    encoding_option: &'static str,
    format: Option<TextFormat>,
}

enum Source<'a> {
    Path(&'a Path),
    Stream(Box<dyn Read + 'a>),
}

impl<'a> Input<'a> {
    /// The file or folder at `path`.
    pub fn from_path(path: &'a Path) -> Self {
        Self::new(Source::Path(path), path.display().to_string())
    }

    /// A stream, which errors call `name`.
    pub fn from_reader(reader: impl Read + 'a, name: &str) -> Self {
        Self::new(Source::Stream(Box::new(reader)), name.into())
    }

    fn new(source: Source<'a>, name: String) -> Self {
        let encoding = Encoding::default();
        Self { source, name, encoding, encoding_option: "--encoding", format: None }
    }

    pub(crate) fn with_encoding(self, encoding: Encoding, encoding_option: &'static str) -> Self {
        Self { encoding, encoding_option, ..self }
    }

    pub(crate) fn with_format(self, format: Option<TextFormat>) -> Self {
        Self { format, ..self }
    }

    /// What errors should call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it is, or `None` for a stream such as standard input.
    pub fn path(&self) -> Option<&'a Path> {
        match self.source {
            Source::Path(path) => Some(path),
            Source::Stream(_) => None,
        }
    }

    /// The format that the user asked for, if any.
    pub fn format(&self) -> Option<TextFormat> {
        self.format
    }

    /// The encoding that the user set, and the option that sets it, for errors to suggest.
    pub fn encoding(&self) -> (Encoding, &'static str) {
        (self.encoding, self.encoding_option)
    }

    /// Opens it as text, in the encoding that the user set.
    pub fn lines(self) -> Result<Lines<'a>> {
        let lines = match self.source {
            Source::Path(path) => Lines::open(path)?,
            Source::Stream(reader) => Lines::new(reader, &self.name),
        };
        Ok(lines.with_encoding(self.encoding, self.encoding_option))
    }

    /// Opens it as bytes.
    pub fn reader(self) -> Result<Box<dyn Read + 'a>> {
        match self.source {
            Source::Path(path) => {
                let file = File::open(path).map_err(|error| Error::from(error).at(self.name))?;
                Ok(Box::new(file))
            }
            Source::Stream(reader) => Ok(reader),
        }
    }
}
