//! Finding the header of a table below its titles, and with it the delimiter.

use sinnet_base::text::Lines;
use sinnet_base::{Error, Result};

use crate::csv::{self, Dialect, Limit, Record, Split};
use crate::names::Names;
use crate::row::{Row, skip_lines};

/// Of two that split a line alike, the later one wins.
const DELIMITERS: [char; 3] = [';', '\t', ','];
/// The header must start among this many first lines.
pub(crate) const MAX_TITLE_LINES: usize = 100;

/// One way to split one of the first lines.
struct Candidate {
    record: Record,
    delimiter: char,
    shape: Shape,
}

/// Of two ways to split a line, the one with the greater shape is likelier.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Shape {
    /// The number of cells that are not blank.
    filled: usize,
    cells: usize,
}

/// A line above the header, as one delimiter splits it.
struct Title {
    line: usize,
    delimiter: char,
    shape: Shape,
}

/// Reads the titles and the header, which is the first row with the `wanted` columns and at least
/// `min_names` names.
///
/// If no row has them, the likeliest one is returned, so that the caller can say what it lacks.
pub(crate) fn read(
    lines: &mut Lines<'_>,
    wanted: &[&str],
    min_names: usize,
) -> Result<(Row, Dialect)> {
    let mut titles = Vec::new();
    let mut likeliest: Option<Candidate> = None;
    for index in 0..MAX_TITLE_LINES {
        let mut header: Option<Candidate> = None;
        let mut widest: Option<Candidate> = None;
        let mut own_titles = Vec::new();
        for candidate in candidates(lines, index)? {
            own_titles.push(candidate.as_title());
            let is_header = candidate.shape.filled >= min_names && candidate.has_all(wanted);
            let best = if is_header { &mut header } else { &mut widest };
            if best.as_ref().is_none_or(|best| candidate.shape >= best.shape) {
                *best = Some(candidate);
            }
        }
        if let Some(header) = header {
            check_titles(&titles, &header, lines)?;
            return header.consume(lines);
        }
        titles.extend(own_titles);
        // The first line with several cells is likelier than any with one.
        if likeliness(widest.as_ref()) > likeliness(likeliest.as_ref()) {
            likeliest = widest;
        }
    }
    match likeliest {
        Some(header) => header.consume(lines),
        None => Err(Error::invalid("the table has no header row").at(lines.name())),
    }
}

fn likeliness(candidate: Option<&Candidate>) -> usize {
    candidate.map_or(0, |candidate| candidate.shape.filled.min(2))
}

/// The ways to split the row that starts `index` lines ahead.
fn candidates(lines: &mut Lines<'_>, index: usize) -> Result<Vec<Candidate>> {
    let Some(line) = lines.peek_line(index)? else { return Ok(Vec::new()) };
    // Excel's note of the delimiter, as in `sep=;`.
    if line.text.strip_prefix("sep=").is_some_and(|delimiter| delimiter.len() == 1) {
        return Ok(Vec::new());
    }
    let mut candidates = vec![Candidate::new(csv::split_literally(line, Some('\t')), '\t')];
    for delimiter in DELIMITERS {
        let split =
            csv::split_quoted(lines, index, Some(delimiter), Limit::Lines(MAX_TITLE_LINES))?;
        if let Split::Record(record) = split {
            candidates.push(Candidate::new(record, delimiter));
        }
    }
    Ok(candidates)
}

/// A line that may be data is never skipped as a title.
fn check_titles(titles: &[Title], header: &Candidate, lines: &Lines<'_>) -> Result<()> {
    let Some(title) = titles.iter().find(|title| title.may_be_data(header)) else { return Ok(()) };
    let problem = format!(
        "this line may be data, but the header is line {}: move it below, or delete it",
        header.record.row.line
    );
    Err(lines.locate(title.line, Error::invalid(problem)))
}

impl Title {
    fn may_be_data(&self, header: &Candidate) -> bool {
        if header.shape.cells == 1 {
            return self.shape.filled > 0;
        }
        if self.delimiter != header.delimiter {
            return false;
        }
        // A row of data may leave some cells empty. A spreadsheet pads a title with many.
        let is_mostly_filled =
            self.shape.cells == header.shape.cells && self.shape.filled > header.shape.filled / 2;
        self.shape.filled == header.shape.filled || is_mostly_filled
    }
}

impl Candidate {
    fn new(record: Record, delimiter: char) -> Self {
        let filled = csv::texts(&record.row).filter(|text| !text.trim().is_empty()).count();
        let shape = Shape { filled, cells: record.row.cells.len() };
        Self { record, delimiter, shape }
    }

    fn as_title(&self) -> Title {
        Title { line: self.record.row.line, delimiter: self.delimiter, shape: self.shape }
    }

    fn has_all(&self, wanted: &[&str]) -> bool {
        let names = Names::new(csv::texts(&self.record.row));
        wanted.iter().all(|name| names.contains(name))
    }

    /// Takes this as the header, and all lines above it as titles.
    fn consume(self, lines: &mut Lines<'_>) -> Result<(Row, Dialect)> {
        let dialect = self.dialect(lines);
        let title_count = self.record.row.line - 1 - lines.position();
        let mut above = String::new();
        skip_lines(lines, title_count, &mut above)?;
        let header = dialect.consume(self.record, lines)?;
        Ok((Row { above, ..header }, dialect))
    }

    fn dialect(&self, lines: &Lines<'_>) -> Dialect {
        let width = self.shape.cells;
        if width > 1 {
            let allows_literal_quotes = self.delimiter == '\t';
            return Dialect { delimiter: Some(self.delimiter), allows_literal_quotes, width };
        }
        // A header of one cell shows no delimiter, so only the file's name can tell CSV from TSV.
        let delimiter = if lines.has_extension(&[".tsv", ".tab"]) { Some('\t') } else { None };
        Dialect { delimiter, allows_literal_quotes: !lines.has_extension(&[".csv"]), width }
    }
}

/// Whether a row that was read as one cell would be a header with this name and others.
pub(crate) fn is_wider_header(row: &Row, name: &str) -> bool {
    let line = &row.cells[0];
    let is_quoted = csv::text(row, 0) != line.as_str();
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
