//! Reading sentences.

use sinnet_base::text::{Line, Lines};
use sinnet_base::{Error, Result};

use super::syntax::{Layout, STANDARD_COLUMNS, declared_columns, is_blank_or_comment};
use super::{Column, Row};
use crate::names::Names;
use crate::sentence::{Sentence, WordLayout};

/// Reads the sentences of one file.
pub struct Reader {
    tag_column: &'static str,
    /// The standard layout, until the file declares its own.
    layout: Layout,
    column_names: Vec<String>,
}

impl Reader {
    /// A reader that takes the tags from the column of this name, such as `"UPOS"`.
    pub fn new(tag_column: &'static str) -> Result<Self> {
        let layout = Layout::new(&STANDARD_COLUMNS, tag_column)?;
        Ok(Self { tag_column, layout, column_names: STANDARD_COLUMNS.map(String::from).into() })
    }

    /// Reads up to and including the next blank line. Returns `None` at the end of the input.
    pub fn read(&mut self, lines: &mut Lines<'_>) -> Result<Option<Sentence>> {
        Sentence::read(lines, |line, word_count| self.check_line(line, word_count))
    }

    /// All rows of the sentence that was read last. The file's first column must be the IDs, since
    /// only they tell a range from a word, and a row from a comment.
    pub fn rows<'a>(&self, sentence: &'a Sentence) -> Result<Vec<Row<'a>>> {
        let names = Names::new(&self.column_names);
        let mut positions = [None; STANDARD_COLUMNS.len()];
        for (position, name) in positions.iter_mut().zip(STANDARD_COLUMNS) {
            *position = names.position(name)?;
        }
        if positions[Column::Id as usize] != Some(0) {
            return Err(Error::invalid("the declared columns do not start with ID"));
        }
        let rows = sentence.lines().filter(|line| !is_blank_or_comment(line));
        Ok(rows.map(|line| Row::new(line, positions)).collect())
    }

    fn check_line(&mut self, line: &Line, word_count: usize) -> Result<Option<WordLayout>> {
        if let Some(column_names) = declared_columns(line) {
            if word_count > 0 {
                return Err(Error::invalid("the columns are declared in the middle of a sentence"));
            }
            self.layout = Layout::new(&column_names, self.tag_column)?;
            self.column_names = column_names.into_iter().map(String::from).collect();
            return Ok(None);
        }
        let is_word = self.layout.is_word(line, word_count + 1)?;
        Ok(if is_word { Some(WordLayout::Conllu(self.layout)) } else { None })
    }
}
