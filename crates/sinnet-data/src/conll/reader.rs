//! Reading sentences.

use sinnet_base::text::{Line, Lines};
use sinnet_base::{Error, Result};

use super::syntax::{Layout, is_word};
use crate::conllu::is_standard_row;
use crate::sentence::{Sentence, WordLayout};

/// Reads the sentences of one file.
pub struct Reader {
    needs_tags: bool,
    /// Known from the first word on.
    layout: Option<Layout>,
}

impl Reader {
    /// A reader that refuses a file of words alone if it `needs_tags`.
    pub fn new(needs_tags: bool) -> Self {
        Self { needs_tags, layout: None }
    }

    /// Reads up to and including the next blank line. Returns `None` at the end of the input.
    pub fn read(&mut self, lines: &mut Lines<'_>) -> Result<Option<Sentence>> {
        Sentence::read(lines, |line, _| self.check_line(line))
    }

    fn check_line(&mut self, line: &Line) -> Result<Option<WordLayout>> {
        if !is_word(line) {
            return Ok(None);
        }
        // Its ID would pass for the word, and its last column would be overwritten.
        if is_standard_row(line) {
            return Err(Error::invalid("this is a row of CoNLL-U, and not a word with its tag"));
        }
        let layout = *self.layout.get_or_insert_with(|| Layout::of(line));
        if self.needs_tags && layout.width == 1 {
            return Err(Error::invalid(
                "the word has no tag: put one after it, with a tab between",
            ));
        }
        layout.check(line)?;
        Ok(Some(WordLayout::Conll(layout)))
    }
}

/// The number of the line of each word in a sentence that a [`Reader`] gave.
pub fn line_numbers(sentence: &Sentence) -> impl Iterator<Item = usize> {
    sentence.lines().filter(|line| is_word(line)).map(|line| line.number)
}
