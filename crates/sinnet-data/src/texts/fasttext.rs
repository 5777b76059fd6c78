//! fastText's format: a text on each line, among whose words are labels such as `__label__sport`.

use std::collections::HashSet;
use std::io::{self, Write};

use sinnet_base::text::Lines;
use sinnet_base::{Error, Result};

use crate::normalize::composed;

const LABEL_PREFIX: &str = "__label__";

/// The labels on a line, as they were written but without their prefix.
pub(super) fn written_labels(line: &str) -> impl Iterator<Item = &str> {
    line.split_whitespace().filter_map(|word| word.strip_prefix(LABEL_PREFIX))
}

/// One line of a file in fastText's format.
///
/// ```
/// use sinnet_data::{FastTextLine, Lines};
///
/// let mut lines = Lines::new("__label__sport a late goal\n".as_bytes(), "news.txt");
/// let line = FastTextLine::read(&mut lines)?.unwrap();
/// assert_eq!(line.labels(), ["sport"]);
/// assert_eq!(line.text(), "a late goal");
/// # Ok::<(), sinnet_base::Error>(())
/// ```
pub struct FastTextLine {
    number: usize,
    labels: Vec<String>,
    text: String,
    /// The line without its labels, but otherwise as it was written.
    written_text: String,
    ending: &'static str,
}

impl FastTextLine {
    /// The next line, which may be blank or have no label. Returns `None` at the end of the input.
    pub fn read(lines: &mut Lines<'_>) -> Result<Option<Self>> {
        let Some(line) = lines.next_line()? else { return Ok(None) };
        let labels = labels(&line.text).map_err(|error| lines.locate(line.number, error))?;
        let pieces = line.text.split_inclusive(char::is_whitespace);
        let written_text: String =
            pieces.filter(|piece| !piece.starts_with(LABEL_PREFIX)).collect();
        let text = composed(written_text.trim()).into_owned();
        Ok(Some(Self { number: line.number, labels, text, written_text, ending: line.ending }))
    }

    /// The number of the line, counted from 1.
    pub fn number(&self) -> usize {
        self.number
    }

    /// The labels in their order, [`composed`], without the prefix and without repeats.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// All but the labels, [`composed`] and without the spaces around it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it has neither labels nor text.
    pub fn is_blank(&self) -> bool {
        self.labels.is_empty() && self.text.is_empty()
    }

    /// Writes the line with `labels` in front, in place of its own. A label that is empty or has
    /// white space is an error, since it would be read back as another.
    pub fn write(&self, labels: &[&str], output: &mut dyn Write) -> io::Result<()> {
        let mut pieces = Vec::new();
        for label in labels {
            if label.is_empty() || label.contains(char::is_whitespace) {
                let problem = format!(
                    "the label {label:?} is not one word, as fastText's format needs: predict on a table or on plain lines"
                );
                return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
            }
            pieces.push(format!("{LABEL_PREFIX}{label}"));
        }
        if !self.written_text.is_empty() {
            pieces.push(self.written_text.clone());
        }
        write!(output, "{}{}", pieces.join(" "), self.ending)
    }
}

fn labels(line: &str) -> Result<Vec<String>> {
    let mut labels = Vec::new();
    let mut seen = HashSet::new();
    for label in written_labels(line) {
        if label.is_empty() {
            return Err(Error::invalid(format!(
                "{LABEL_PREFIX} has no label: write one with no space before it, as in {LABEL_PREFIX}sport"
            )));
        }
        let label = composed(label);
        if seen.insert(label.clone()) {
            labels.push(label.into_owned());
        }
    }
    Ok(labels)
}
