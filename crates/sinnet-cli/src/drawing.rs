//! What the SVG drawings of `inspect` and `evaluate` share: their file, and their text.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use sinnet::{Error, Result};
use sinnet_base::files::replace_file;
pub(crate) use sinnet_base::text::escape;

/// The blank space around a drawing, in pixels.
pub(crate) const MARGIN: usize = 12;
/// A little more than the width of a Latin letter in the monospaced font.
const CHAR_WIDTH: usize = 8;
const MAX_FIRST_LINE_BYTES: u64 = 200;

/// SVG elements, and the size in pixels that they need.
pub(crate) struct Drawing {
    pub(crate) body: String,
    pub(crate) width: usize,
    pub(crate) height: usize,
}

/// What a drawing shows. It may replace only a drawing of the same subject.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Model,
    Confusions,
}

impl Subject {
    /// How the file's first line ends, by which an existing drawing is recognized.
    fn first_line_end(self) -> &'static str {
        match self {
            Self::Model => "font-family=\"monospace\" font-size=\"13\">\n",
            Self::Confusions => {
                "font-family=\"monospace\" font-size=\"13\" class=\"sinnet-confusions\">\n"
            }
        }
    }

    /// Fails if another kind of file is at `path`. A slip such as `--svg model.bin` must not cost
    /// the model.
    pub(crate) fn check_output(self, path: &Path) -> Result<()> {
        if !path.is_file() {
            return Ok(());
        }
        let first_line = first_line(path).map_err(|error| error.at(path.display()))?;
        if first_line.is_empty() || first_line.ends_with(self.first_line_end().as_bytes()) {
            return Ok(());
        }
        let name = match self {
            Self::Model => "a model",
            Self::Confusions => "confusions",
        };
        let problem = format!(
            "this file exists, and is no drawing of {name}: remove it or choose another name"
        );
        Err(Error::invalid(problem).at(path.display()))
    }
}

fn first_line(path: &Path) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    BufReader::new(File::open(path)?.take(MAX_FIRST_LINE_BYTES)).read_until(b'\n', &mut line)?;
    Ok(line)
}

impl Drawing {
    /// Writes the file whole or not at all.
    pub(crate) fn save(&self, subject: Subject, path: &Path) -> Result<()> {
        subject.check_output(path)?;
        let Self { body, width, height } = self;
        let svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" {}\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n",
            subject.first_line_end()
        );
        replace_file(path, svg.as_bytes()).map_err(|error| Error::from(error).at(path.display()))
    }
}

/// The room for a character, in pixels. The viewer chooses the font, so this errs on the wide side.
pub(crate) fn char_width(character: char) -> usize {
    // Monospaced fonts have Latin, Greek, Cyrillic and punctuation. Other scripts and emoji come
    // from fonts whose characters are up to twice as wide.
    let is_narrow = matches!(character, '\0'..='\u{52f}' | '\u{1e00}'..='\u{206f}');
    if is_narrow { CHAR_WIDTH } else { 2 * CHAR_WIDTH }
}

pub(crate) fn text_width(text: &str) -> usize {
    text.chars().map(char_width).sum()
}
