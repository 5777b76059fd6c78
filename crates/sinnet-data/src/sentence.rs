//! A sentence of a file that has a line for each word, and a blank line after each sentence.

use std::borrow::Cow;
use std::io::{self, Write};

use sinnet_base::text::{Line, Lines, MAX_RECORD_BYTES};
use sinnet_base::{Error, Result};

use crate::{conll, conllu};

/// A cell with no value.
pub(crate) const NO_VALUE: &str = "_";

/// Where a word's line has the word and its tag.
#[derive(Clone, Copy)]
pub(crate) enum WordLayout {
    Conllu(conllu::Layout),
    Conll(conll::Layout),
}

impl WordLayout {
    fn word(self, line: &Line) -> Cow<'_, str> {
        match self {
            Self::Conllu(layout) => layout.word(line),
            Self::Conll(layout) => layout.word(line).into(),
        }
    }

    fn tag(self, line: &Line) -> Cow<'_, str> {
        match self {
            Self::Conllu(layout) => layout.tag(line),
            Self::Conll(layout) => layout.tag(line).into(),
        }
    }

    fn with_tag(self, line: &Line, tag: &str) -> String {
        match self {
            Self::Conllu(layout) => layout.with_tag(line, tag),
            Self::Conll(layout) => layout.with_tag(line, tag),
        }
    }
}

/// A sentence with all its lines, so that it can be written back. It may have no words.
pub struct Sentence {
    /// Each line, with its layout if it is a word.
    lines: Vec<(Line, Option<WordLayout>)>,
    byte_count: usize,
}

impl Sentence {
    /// Reads up to and including the next blank line. Returns `None` at the end of the input.
    ///
    /// `check_line` gets each line and the number of words before it, and gives a word's layout.
    pub(crate) fn read(
        lines: &mut Lines<'_>,
        mut check_line: impl FnMut(&Line, usize) -> Result<Option<WordLayout>>,
    ) -> Result<Option<Self>> {
        let mut sentence = Self { lines: Vec::new(), byte_count: 0 };
        let mut word_count = 0;
        while let Some(line) = lines.next_line()? {
            let locate = |error| lines.locate(line.number, error);
            sentence.byte_count += line.text.len() + 1;
            if sentence.byte_count > MAX_RECORD_BYTES {
                return Err(locate(Error::invalid(format!(
                    "the sentence is longer than the limit of {MAX_RECORD_BYTES} bytes"
                ))));
            }
            let layout = check_line(&line, word_count).map_err(locate)?;
            if layout.is_some() {
                word_count += 1;
            }
            let ends_sentence = line.is_blank();
            sentence.lines.push((line, layout));
            if ends_sentence {
                break;
            }
        }
        Ok(if sentence.lines.is_empty() { None } else { Some(sentence) })
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        self.byte_count
    }

    /// The text of each word.
    pub fn words(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.word_lines().map(|(line, layout)| layout.word(line))
    }

    /// The tag of each word, or `None` where the file has `_` or no tags.
    pub fn tags(&self) -> impl Iterator<Item = Option<Cow<'_, str>>> {
        let tags = self.word_lines().map(|(line, layout)| layout.tag(line));
        tags.map(|tag| if tag == NO_VALUE { None } else { Some(tag) })
    }

    /// All its lines, comments too.
    pub(crate) fn lines(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().map(|(line, _)| line)
    }

    fn word_lines(&self) -> impl Iterator<Item = (&Line, WordLayout)> {
        self.lines.iter().filter_map(|(line, layout)| Some((line, (*layout)?)))
    }

    /// Writes the sentence as it was read, but with these tags, one for each word.
    pub fn write(&self, tags: &[impl AsRef<str>], output: &mut dyn Write) -> io::Result<()> {
        let mut tags = tags.iter();
        for (line, layout) in &self.lines {
            if let Some(layout) = layout
                && let Some(tag) = tags.next()
            {
                output.write_all(layout.with_tag(line, tag.as_ref()).as_bytes())?;
            } else {
                output.write_all(line.text.as_bytes())?;
            }
            output.write_all(line.ending.as_bytes())?;
        }
        Ok(())
    }
}
