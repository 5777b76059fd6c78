//! Telling the delimiter from rows alone, by how well each one splits the first of them.

use std::cmp::Reverse;

use sinnet_base::Result;
use sinnet_base::text::Lines;

use super::quotes::{after_opening_quote, cell_text, cell_texts};
use super::split::{PeekedRow, SearchLimit, Split, split_literally, split_quoted};
use crate::table::row::Row;

/// How many lines are surveyed, from the first that is not blank.
const MAX_SURVEYED_LINES: usize = 100;

/// Fewer sentences than this may well have the same number of commas by chance.
const MIN_SPACED_ROWS: usize = 5;

/// Which lines a survey may look at.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// The first that is not blank, and those that can be had without waiting.
    Arrived,
    /// All that it wants.
    Waiting,
}

/// The first rows, as one delimiter splits them.
pub(crate) struct Survey {
    pub(super) delimiter: char,
    /// The rows that have the commonest number of cells, not counting rows of one cell.
    rows: Vec<Row>,
    /// The rows that have another number of cells, or bad quotes.
    misfit_rows: usize,
    misfit_lines: usize,
    /// Whether the input's first row is among `rows`.
    pub(super) fits_first_row: bool,
}

/// The surveys of one input.
pub(crate) struct Surveys {
    /// One for each delimiter that splits any row, the likeliest first.
    pub(crate) ranked: Vec<Survey>,
    /// Whether the first row may have a quoted cell whose end was not seen.
    pub(super) has_open_first_row: bool,
}

impl Surveys {
    /// No line is consumed.
    pub(crate) fn of(lines: &mut Lines<'_>, reach: Reach) -> Result<Self> {
        let mut surveys = Self { ranked: Vec::new(), has_open_first_row: false };
        let Some(start) = lines.first_filled_index()? else { return Ok(surveys) };
        let mut end = start + 1;
        while end < start + MAX_SURVEYED_LINES {
            let line = match reach {
                Reach::Arrived => lines.peek_arrived(end)?,
                Reach::Waiting => lines.peek_line(end)?,
            };
            if line.is_none() {
                break;
            }
            end += 1;
        }

        let window = Window { start, end, reach };
        for delimiter in ['\t', ',', ';'] {
            let splits = window.split_rows(lines, delimiter)?;
            surveys.has_open_first_row |= matches!(splits.first(), Some((Split::OpenQuote(_), _)));
            surveys.ranked.extend(Survey::new(delimiter, splits));
        }
        surveys.ranked.sort_by_key(|survey| Reverse(survey.rank()));
        Ok(surveys)
    }
}

/// The lines that are surveyed, counted from the next one.
struct Window {
    start: usize,
    end: usize,
    reach: Reach,
}

impl Window {
    /// Each row that is not blank, with the number of its lines in the window.
    fn split_rows(&self, lines: &mut Lines<'_>, delimiter: char) -> Result<Vec<(Split, usize)>> {
        let mut splits = Vec::new();
        let mut offset = self.start;
        while offset < self.end {
            let Some(line) = lines.peek_line(offset)? else { break };
            if line.is_blank() {
                offset += 1;
                continue;
            }
            let literal = split_literally(line, Some(delimiter));
            let remaining = self.end - offset;
            let limit = match self.reach {
                Reach::Arrived => SearchLimit::Lines(remaining),
                Reach::Waiting => SearchLimit::None,
            };
            let split = match split_quoted(lines, offset, Some(delimiter), limit)? {
                // TSV is often written with no quoting.
                Split::BadQuotes(_) | Split::OpenQuote(_) if delimiter == '\t' => {
                    Split::Row(literal)
                }
                split => split,
            };
            let line_count = match &split {
                Split::Row(peeked) => peeked.line_count.min(remaining),
                Split::BadQuotes(_) => 1,
                Split::OpenQuote(_) => remaining,
            };
            splits.push((split, line_count));
            offset += line_count;
        }
        Ok(splits)
    }
}

impl Survey {
    /// It is `None` if the delimiter splits no row.
    fn new(delimiter: char, splits: Vec<(Split, usize)>) -> Option<Self> {
        let width = commonest_width(&splits)?;
        let mut survey = Self {
            delimiter,
            rows: Vec::new(),
            misfit_rows: 0,
            misfit_lines: 0,
            fits_first_row: false,
        };
        for (index, (split, line_count)) in splits.into_iter().enumerate() {
            match split {
                Split::Row(PeekedRow { row, .. }) if row.cells.len() == width => {
                    survey.fits_first_row |= index == 0;
                    survey.rows.push(row);
                }
                _ => {
                    survey.misfit_rows += 1;
                    survey.misfit_lines += line_count;
                }
            }
        }
        Some(survey)
    }

    /// The number of cells in a row.
    pub(super) fn width(&self) -> usize {
        self.rows[0].cells.len()
    }

    pub(super) fn fits_all_rows(&self) -> bool {
        self.misfit_rows == 0
    }

    /// Greater is likelier. Earlier parts count for more.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let has_quoted_cell = self.cells().any(|cell| cell.starts_with('"'));
        (
            Reverse(self.misfit_lines),
            self.is_fully_quoted(),
            self.delimiter == '\t',
            !self.may_be_punctuation(),
            has_quoted_cell,
        )
    }

    /// Whether these are rows of cells, rather than sentences that happen to have the delimiter.
    pub(crate) fn is_convincing(&self) -> bool {
        if self.rows.len() <= self.misfit_rows {
            return false;
        }
        if self.delimiter == '\t' || self.is_fully_quoted() || !self.may_be_punctuation() {
            return true;
        }
        // Such rows are numbers, as in `5.1,0`.
        if !self.cells().any(|cell| cell.contains(' ')) {
            return true;
        }
        let nearly_all_fit = self.misfit_rows * 10 <= self.rows.len();
        let starts_with_words = cell_texts(&self.rows[0]).all(|text| is_word(&text));
        let has_enough_rows =
            self.rows.len() >= if starts_with_words { 2 } else { MIN_SPACED_ROWS };
        nearly_all_fit && has_enough_rows && self.has_column_of_words()
    }

    fn cells(&self) -> impl Iterator<Item = &String> {
        self.rows.iter().flat_map(|row| &row.cells)
    }

    fn is_fully_quoted(&self) -> bool {
        self.rows.iter().all(|row| !row.has_literal_quotes)
            && self.cells().all(|cell| after_opening_quote(cell).is_some())
    }

    /// Whether each delimiter has a space or nothing after it, or is a comma between digits.
    fn may_be_punctuation(&self) -> bool {
        let is_digit = |character: char| character.is_ascii_digit();
        let mut neighbours = self.rows.iter().flat_map(|row| row.cells.array_windows());
        neighbours.all(|[left, right]| {
            let is_between_digits = left.ends_with(is_digit) && right.starts_with(is_digit);
            right.is_empty()
                || right.starts_with(' ')
                || (self.delimiter == ',' && is_between_digits)
        })
    }

    /// Whether some column has one word in each row, as labels and numbers do.
    fn has_column_of_words(&self) -> bool {
        (0..self.width())
            .any(|position| self.rows.iter().all(|row| is_word(&cell_text(row, position))))
    }
}

/// The commonest number of cells above one. Among equals it is the one that comes first.
fn commonest_width(splits: &[(Split, usize)]) -> Option<usize> {
    let mut widths = Vec::new();
    for (split, _) in splits {
        if let Split::Row(peeked) = split
            && peeked.row.cells.len() > 1
        {
            widths.push(peeked.row.cells.len());
        }
    }
    let count = |width: usize| widths.iter().filter(|&&other| other == width).count();
    widths.iter().copied().min_by_key(|&width| Reverse(count(width)))
}

/// Whether a cell is one word, which does not end a sentence.
fn is_word(text: &str) -> bool {
    let text = text.trim();
    !text.contains(' ') && !text.ends_with(['.', '?', '!'])
}
