//! Reading sentences.

use sinnet_base::text::{Line, Lines};
use sinnet_base::{Error, Result};

use super::syntax::{Layout, STANDARD_COLUMNS, declared_columns};
use crate::sentence::{Sentence, WordLayout};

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
        Sentence::read(lines, |line, word_count| self.check_line(line, word_count))
    }

    fn check_line(&mut self, line: &Line, word_count: usize) -> Result<Option<WordLayout>> {
        if let Some(column_names) = declared_columns(line) {
            if word_count > 0 {
                return Err(Error::invalid("the columns are declared in the middle of a sentence"));
            }
            self.layout = Layout::new(&column_names, self.tag_column)?;
            return Ok(None);
        }
        let is_word = self.layout.is_word(line, word_count + 1)?;
        Ok(if is_word { Some(WordLayout::Conllu(self.layout)) } else { None })
    }
}
