//! Finding the header of a table below its titles, and with it the delimiter.
//!
//! Each of the first lines is split with each delimiter. The first line that then has the wanted
//! columns is the header, and the lines above it are titles.

use sinnet_base::text::Lines;
use sinnet_base::{Error, Result};

use super::dialect::Dialect;
use super::quotes::{cell_text, cell_texts};
use super::split::{PeekedRow, SearchLimit, Split, split_literally, split_quoted};
use crate::names::Names;
use crate::table::row::{Row, skip_lines};

/// If two of these split a line equally well, the later one wins.
const DELIMITERS: [char; 3] = [';', '\t', ','];

/// The header must start within this many lines.
pub(crate) const MAX_TITLE_LINES: usize = 100;

/// One of the first rows, as one delimiter splits it.
struct Candidate {
    peeked: PeekedRow,
    delimiter: char,
    counts: CellCounts,
}

/// Of two ways to split a line, the one with the greater counts is likelier. `filled` is compared first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CellCounts {
    /// The cells that are not blank.
    filled: usize,
    total: usize,
}

/// What is remembered of a candidate that was not the header.
struct Title {
    line: usize,
    delimiter: char,
    counts: CellCounts,
}

/// Reads the titles and the header, which is the first row that has the `wanted` columns and at
/// least `min_names` names.
///
/// If no row has them, the likeliest one is returned, so that the caller can say what it lacks.
pub(crate) fn read_header(
    lines: &mut Lines<'_>,
    wanted: &[&str],
    min_names: usize,
) -> Result<(Row, Dialect)> {
    let mut titles = Vec::new();
    let mut likeliest = None;
    for offset in 0..MAX_TITLE_LINES {
        let (headers, others): (Vec<_>, Vec<_>) =
            candidates_at(lines, offset, SearchLimit::Lines(MAX_TITLE_LINES))?
                .into_iter()
                .partition(|candidate| candidate.has_columns(wanted, min_names));
        if let Some(header) = widest(headers) {
            check_no_title_is_data(&titles, &header, lines)?;
            return header.consume_as_header(lines);
        }
        titles.extend(others.iter().map(Candidate::as_title));

        let best_split = widest(others);
        if fallback_rank(best_split.as_ref()) > fallback_rank(likeliest.as_ref()) {
            likeliest = best_split;
        }
    }
    match likeliest {
        Some(header) => header.consume_as_header(lines),
        None => Err(Error::invalid("the table has no header row").at(lines.name())),
    }
}

/// Whether a header with the `wanted` columns is among the lines that have arrived. No line is consumed.
pub(crate) fn has_header(lines: &mut Lines<'_>, wanted: &[&str]) -> Result<bool> {
    let limit = SearchLimit::ArrivedLines(MAX_TITLE_LINES);
    for offset in 0..MAX_TITLE_LINES {
        if lines.peek_arrived(offset)?.is_none() {
            break;
        }
        for candidate in candidates_at(lines, offset, limit)? {
            if candidate.has_columns(wanted, 1) && !is_sentence(&candidate, offset, lines)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether a candidate is like "Call, text, or write": it has spaces after its delimiters, and the
/// line below it has another number of cells.
fn is_sentence(candidate: &Candidate, offset: usize, lines: &mut Lines<'_>) -> Result<bool> {
    let later_cells = &candidate.peeked.row.cells[1..];
    let is_spaced = !later_cells.is_empty() && later_cells.iter().all(|cell| cell.starts_with(' '));
    let below = offset + candidate.peeked.line_count;
    if !is_spaced || lines.peek_arrived(below)?.is_none_or(|line| line.is_blank()) {
        return Ok(false);
    }
    let limit = SearchLimit::ArrivedLines(MAX_TITLE_LINES);
    match split_quoted(lines, below, Some(candidate.delimiter), limit)? {
        Split::Row(peeked) => Ok(peeked.row.cells.len() != candidate.counts.total),
        Split::BadQuotes(_) | Split::OpenQuote(_) => Ok(false),
    }
}

/// The candidate with the most cells. Among equals it is the last.
fn widest(candidates: Vec<Candidate>) -> Option<Candidate> {
    candidates.into_iter().max_by_key(|candidate| candidate.counts)
}

/// Ranks rows that lack the wanted columns. Several names beat one name, which beats none. More
/// than two count for no more, so that the first such row is kept.
fn fallback_rank(candidate: Option<&Candidate>) -> usize {
    match candidate {
        Some(candidate) => candidate.counts.filled.min(2),
        None => 0,
    }
}

/// The ways to split the row that starts `offset` lines after the next one.
fn candidates_at(
    lines: &mut Lines<'_>,
    offset: usize,
    limit: SearchLimit,
) -> Result<Vec<Candidate>> {
    let Some(line) = lines.peek_line(offset)? else { return Ok(Vec::new()) };
    // Excel's note of the delimiter, as in `sep=;`, is neither a header nor data.
    if line.text.strip_prefix("sep=").is_some_and(|delimiter| delimiter.len() == 1) {
        return Ok(Vec::new());
    }
    let unquoted_tsv = Candidate::new(split_literally(line, Some('\t')), '\t');
    let mut candidates = vec![unquoted_tsv];
    for delimiter in DELIMITERS {
        if let Split::Row(peeked) = split_quoted(lines, offset, Some(delimiter), limit)? {
            candidates.push(Candidate::new(peeked, delimiter));
        }
    }
    Ok(candidates)
}

/// Skipping a row of data as a title would lose an example in silence.
fn check_no_title_is_data(titles: &[Title], header: &Candidate, lines: &Lines<'_>) -> Result<()> {
    let Some(title) = titles.iter().find(|title| title.may_be_data(header)) else { return Ok(()) };
    let problem = format!(
        "this line may be data, but the header is line {}: move it below, or delete it",
        header.peeked.row.line
    );
    Err(lines.locate(title.line, Error::invalid(problem)))
}

impl Title {
    fn may_be_data(&self, header: &Candidate) -> bool {
        if header.counts.total == 1 {
            return self.counts.filled > 0;
        }
        if self.delimiter != header.delimiter {
            return false;
        }
        // A row of data may leave a few cells empty. A spreadsheet pads a title with many.
        let is_mostly_filled = self.counts.total == header.counts.total
            && self.counts.filled > header.counts.filled / 2;
        self.counts.filled == header.counts.filled || is_mostly_filled
    }
}

impl Candidate {
    fn new(peeked: PeekedRow, delimiter: char) -> Self {
        let filled = cell_texts(&peeked.row).filter(|text| !text.trim().is_empty()).count();
        let counts = CellCounts { filled, total: peeked.row.cells.len() };
        Self { peeked, delimiter, counts }
    }

    fn as_title(&self) -> Title {
        Title { line: self.peeked.row.line, delimiter: self.delimiter, counts: self.counts }
    }

    fn has_columns(&self, wanted: &[&str], min_names: usize) -> bool {
        if self.counts.filled < min_names {
            return false;
        }
        let names = Names::new(cell_texts(&self.peeked.row));
        wanted.iter().all(|name| names.contains(name))
    }

    /// Consumes this row as the header, and all lines above it as titles.
    fn consume_as_header(self, lines: &mut Lines<'_>) -> Result<(Row, Dialect)> {
        let dialect = Dialect::new(self.delimiter, self.counts.total, lines);
        let title_count = self.peeked.row.line - 1 - lines.position();
        let mut titles = String::new();
        skip_lines(lines, title_count, &mut titles)?;

        let mut header = dialect.consume(self.peeked, lines)?;
        header.skipped_before = titles;
        Ok((header, dialect))
    }
}

/// Whether a row that was read as one cell could be a header that has `name` among other columns.
pub(crate) fn is_wider_header(row: &Row, name: &str) -> bool {
    let line = &row.cells[0];
    let is_quoted = cell_text(row, 0) != line.as_str();
    // A sentence such as "Call, text, or write" has a space after its commas.
    let is_sentence = line.contains(", ") || line.contains("; ");
    if is_quoted || is_sentence {
        return false;
    }
    DELIMITERS.into_iter().any(|delimiter| {
        let cells = line.split(delimiter).map(|cell| cell.trim().trim_matches('"'));
        line.contains(delimiter) && Names::new(cells).contains(name)
    })
}
