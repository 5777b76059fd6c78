//! Reading sentences, and writing them back with other tags.

use std::borrow::Cow;
use std::io::{self, Write};

use sinnet_base::text::{Line, Lines, MAX_RECORD_BYTES};
use sinnet_base::{Error, Result};

use super::syntax::{Layout, NO_VALUE, STANDARD_COLUMNS, cell_text, declared_columns};

/// Reads the sentences of one file.
pub struct Reader {
    tag_column: &'static str,
    /// The standard layout, until the file declares its own.
    layout: Layout,
}

impl Reader {
    /// A reader that takes the tags from the column of this name, such as `"UPOS"`.
    pub fn new(tag_column: &'static str) -> Result<Self> {
        Ok(Self { tag_column, layout: Layout::new(&STANDARD_COLUMNS, tag_column)? })
    }

    /// Reads up to and including the next blank line. Returns `None` at the end of the input.
    pub fn read(&mut self, lines: &mut Lines<'_>) -> Result<Option<Sentence>> {
        let mut sentence =
            Sentence { lines: Vec::new(), word_count: 0, byte_count: 0, layout: self.layout };
        while let Some(line) = lines.next_line()? {
            let line_number = line.number;
            let ends_sentence = line.is_blank();
            self.add_line(line, &mut sentence).map_err(|error| lines.locate(line_number, error))?;
            if ends_sentence {
                break;
            }
        }
        Ok(if sentence.lines.is_empty() { None } else { Some(sentence) })
    }

    fn add_line(&mut self, line: Line, sentence: &mut Sentence) -> Result<()> {
        sentence.byte_count += line.text.len() + 1;
        if sentence.byte_count > MAX_RECORD_BYTES {
            return Err(Error::invalid(format!(
                "the sentence is longer than the limit of {MAX_RECORD_BYTES} bytes"
            )));
        }

        if let Some(column_names) = declared_columns(&line) {
            if sentence.word_count > 0 {
                return Err(Error::invalid("the columns are declared in the middle of a sentence"));
            }
            self.layout = Layout::new(&column_names, self.tag_column)?;
            sentence.layout = self.layout;
            sentence.lines.push(SentenceLine { line, is_word: false });
            return Ok(());
        }

        let is_word = self.layout.is_word(&line, sentence.word_count + 1)?;
        if is_word {
            sentence.word_count += 1;
        }
        sentence.lines.push(SentenceLine { line, is_word });
        Ok(())
    }
}

/// A sentence with all its lines, so that it can be written back. It may have no words.
pub struct Sentence {
    lines: Vec<SentenceLine>,
    word_count: usize,
    byte_count: usize,
    layout: Layout,
}

struct SentenceLine {
    line: Line,
    is_word: bool,
}

impl Sentence {
    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        self.byte_count
    }

    /// The text of each word.
    pub fn words(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.column(self.layout.form)
    }

    /// The tag of each word, or `None` where the file has `_`.
    pub fn tags(&self) -> impl Iterator<Item = Option<Cow<'_, str>>> {
        self.column(self.layout.tag).map(|tag| if tag == NO_VALUE { None } else { Some(tag) })
    }

    /// The cell at this position, for each word.
    fn column(&self, position: usize) -> impl Iterator<Item = Cow<'_, str>> {
        let words = self.lines.iter().filter(|line| line.is_word);
        words.map(move |word| cell_text(&word.line, position))
    }

    /// Writes the sentence as it was read, but with these tags, one for each word.
    pub fn write(&self, tags: &[String], output: &mut dyn Write) -> io::Result<()> {
        let mut tags = tags.iter();
        for SentenceLine { line, is_word } in &self.lines {
            let mut cells: Vec<&str> = line.text.split('\t').collect();
            if *is_word && let Some(tag) = tags.next() {
                cells[self.layout.tag] = tag;
            }
            write!(output, "{}{}", cells.join("\t"), line.ending)?;
        }
        Ok(())
    }
}
