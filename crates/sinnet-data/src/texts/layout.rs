//! Telling how the texts of one file are laid out.

use sinnet_base::Result;
use sinnet_base::text::Lines;

use super::fasttext::written_labels;
use crate::table::{Reach, Surveys, has_header, is_json_lines};

/// A column's name has at most so many words, where a line is judged by its looks.
const MAX_NAME_WORDS: usize = 2;

/// How the texts of a file are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextLayout {
    /// CSV, TSV or JSON Lines, for a [`Table`](crate::Table).
    Table,
    /// Lines with labels such as `__label__sport`, each a [`FastTextLine`](crate::FastTextLine).
    FastText,
    /// A text on each line, and nothing else.
    Plain,
}

impl TextLayout {
    /// Tells the layout from the name and the first lines. No line is consumed, and on a pipe it
    /// waits only for the first that is not blank.
    ///
    /// `text_columns` are those that a table's header must have. There are none if the model's
    /// tables have no header. Input that `has_labels` is never [`Plain`](Self::Plain). Nor is input
    /// that looks like a table but lacks the columns, so that its reader can say what is missing.
    pub fn detect(lines: &mut Lines<'_>, text_columns: &[&str], has_labels: bool) -> Result<Self> {
        if is_json_lines(lines)? {
            return Ok(Self::Table);
        }
        let must_be_table = has_labels || lines.has_extension(&[".csv", ".tsv", ".tab"]);
        let Some(first) = lines.first_where(|line| !line.is_blank())? else {
            return Ok(if must_be_table { Self::Table } else { Self::Plain });
        };
        let first_line = first.text.trim().to_owned();

        let expects_header = !text_columns.is_empty();
        if expects_header && has_header(lines, text_columns)? {
            return Ok(Self::Table);
        }
        if !expects_header && (first_line.contains('\t') || is_quoted(&first_line)) {
            return Ok(Self::Table);
        }
        if is_fasttext(&first_line) {
            return Ok(Self::FastText);
        }
        if must_be_table || first_line.contains('\t') || looks_like_header(&first_line) {
            return Ok(Self::Table);
        }
        let surveys = Surveys::of(lines, Reach::Arrived)?;
        let has_rows = surveys.ranked.iter().any(|survey| survey.is_convincing());
        Ok(if has_rows { Self::Table } else { Self::Plain })
    }
}

fn is_quoted(line: &str) -> bool {
    line.starts_with('"') && line.ends_with('"')
}

/// The line `__label__sport,a late goal` is a row of CSV, and does not have the label `sport,a`.
fn is_fasttext(line: &str) -> bool {
    let mut labels = written_labels(line).peekable();
    labels.peek().is_some() && labels.all(|label| !label.contains([',', ';']))
}

/// Whether a line is like `id,body`: short names, with no space after the delimiters between them.
fn looks_like_header(line: &str) -> bool {
    let is_name = |cell: &str| {
        !cell.starts_with(|first: char| first == ' ' || first.is_ascii_digit())
            && cell.split_whitespace().count() <= MAX_NAME_WORDS
    };
    [',', ';'].into_iter().any(|delimiter| {
        // A sentence may end in a comma.
        let line = line.trim_end_matches(delimiter);
        line.contains(delimiter) && line.split(delimiter).all(is_name)
    })
}
