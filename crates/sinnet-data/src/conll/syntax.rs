//! Where the cells of one line are.

use sinnet_base::text::Line;
use sinnet_base::{Error, Result};

use crate::sentence::NO_VALUE;

/// CoNLL-2003 puts this on a line of its own before each document.
const DOCUMENT_START: &str = "-DOCSTART-";

const PADDING: [char; 2] = [' ', '\t'];

/// Whether a line has a word, and so is neither blank nor the start of a document.
pub fn is_word(line: &Line) -> bool {
    !line.is_blank() && line.text.split_whitespace().next() != Some(DOCUMENT_START)
}

/// The columns of a file, which its first word's line shows.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// Where tabs stand between the columns, a word may have a space in it.
    pub(super) has_tabs: bool,
    /// The number of columns. A single one has only words.
    pub(super) width: usize,
}

impl Layout {
    pub(super) fn of(line: &Line) -> Self {
        let has_tabs = content(line).contains('\t');
        Self { has_tabs, width: cells(line, has_tabs).len() }
    }

    pub(super) fn cells(self, line: &Line) -> Vec<&str> {
        cells(line, self.has_tabs)
    }

    /// Fails unless a word's line has these columns.
    pub(super) fn check(self, line: &Line) -> Result<()> {
        let cells = self.cells(line);
        if cells.len() != self.width {
            let columns = match (self.width, self.has_tabs) {
                (1, _) => "one word".to_owned(),
                (width, true) => format!("{width} tab-separated columns"),
                (width, false) => format!("{width} space-separated columns"),
            };
            let expected = format!("{columns}, as on the first word's line");
            return Err(Error::mismatch(expected, cells.len()));
        }
        if cells[0].is_empty() {
            return Err(Error::invalid("column 1 is empty, but should have the word"));
        }
        // A table of labels and texts has two columns too.
        if self.width > 1 && cells[self.width - 1].contains(' ') {
            let problem = format!("column {} has several words, but should have a tag", self.width);
            return Err(Error::invalid(problem));
        }
        Ok(())
    }

    pub(crate) fn word(self, line: &Line) -> &str {
        self.cells(line)[0]
    }

    pub(crate) fn tag(self, line: &Line) -> &str {
        if self.width == 1 { NO_VALUE } else { self.cells(line)[self.width - 1] }
    }

    /// The line's text with `tag` in its last column, which is added if there are only words.
    pub(crate) fn with_tag(self, line: &Line, tag: &str) -> String {
        let content = content(line);
        if self.width == 1 {
            return format!("{content}\t{tag}");
        }
        let before_tag = &content[..content.len() - self.tag(line).len()];
        let padding = &line.text[content.len()..];
        format!("{before_tag}{tag}{padding}")
    }
}

/// The line up to the end of its last cell.
fn content(line: &Line) -> &str {
    line.text.trim_end_matches(PADDING)
}

fn cells(line: &Line, has_tabs: bool) -> Vec<&str> {
    if has_tabs {
        content(line).split('\t').map(|cell| cell.trim_matches(' ')).collect()
    } else {
        line.text.split(PADDING).filter(|cell| !cell.is_empty()).collect()
    }
}
