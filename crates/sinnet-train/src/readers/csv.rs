//! The syntax of tables that are separated by commas, semicolons or tabs.

use std::io::{self, Write};

use sinnet::text::{Line, Lines, MAX_RECORD};
use sinnet::{Error, Result};

use super::table::{Row, fold};

const DELIMITERS: [char; 3] = [';', '\t', ','];
/// The header must be among this many first lines.
const MAX_TITLE_LINES: usize = 100;

/// How many lines come before the header, and its delimiter.
///
/// The header is the first line with the `wanted` columns and at least `width` names. A line above
/// it that fills as many cells may be data, and is never skipped as a title.
pub(super) fn find_header(
    lines: &mut Lines<'_>,
    wanted: &[&str],
    width: usize,
) -> Result<(usize, char)> {
    let (mut best, mut above) = ((0, 0, ','), Vec::new());
    let wanted: Vec<String> = wanted.iter().map(|name| fold(name)).collect();
    for index in 0..MAX_TITLE_LINES {
        let Some(line) = lines.peek_line(index)? else { break };
        let splits = DELIMITERS.map(|delimiter| (names(&line.text, delimiter), delimiter));
        let filled = splits.each_ref().map(|(names, _)| names.len());
        let matches = splits.iter().enumerate().filter(|(_, (names, _))| {
            names.len() >= width && wanted.iter().all(|name| names.contains(name))
        });
        if let Some((choice, (names, delimiter))) =
            matches.max_by_key(|(_, (names, _))| names.len())
        {
            let may_be_data =
                |filled: &[usize; 3]| filled[choice] == names.len() && names.len() > 1;
            let Some(doubtful) = above.iter().position(may_be_data) else {
                return Ok((index, *delimiter));
            };
            let problem = format!(
                "this line may be data, but the header is line {}: move it below, or delete it",
                index + 1
            );
            return Err(lines.locate(doubtful + 1, Error::invalid(problem)));
        }
        // Failing a match, the first line with several cells serves to say what is missing.
        if let Some((names, delimiter)) = splits.iter().max_by_key(|(names, _)| names.len())
            && names.len().min(2) > best.0
        {
            best = (names.len().min(2), index, *delimiter);
        }
        above.push(filled);
    }
    Ok((best.1, best.2))
}

/// The cells of one line that are not blank, as names of columns.
fn names(line: &str, delimiter: char) -> Vec<String> {
    let mut is_quoted = false;
    let cells = line.split(|character| {
        is_quoted ^= character == '"';
        character == delimiter && !is_quoted
    });
    let unquote =
        |cell: &str| match cell.trim().strip_prefix('"').and_then(|cell| cell.strip_suffix('"')) {
            Some(inner) => fold(&inner.replace("\"\"", "\"")),
            None => fold(cell),
        };
    cells.map(unquote).filter(|name| !name.is_empty()).collect()
}

/// Reads rows until one has a cell that is not blank. Spreadsheets save an empty row as bare delimiters.
/// `blanks` gathers the lines before it.
pub(super) fn read_row(
    lines: &mut Lines<'_>,
    delimiter: char,
    blanks: &mut String,
) -> Result<Option<Row>> {
    while let Some(line) = lines.next_line()? {
        let is_filler = |character: char| character.is_whitespace() || character == delimiter;
        if line.text.split(is_filler).all(|cell| cell.is_empty() || cell == "\"\"") {
            Row::keep(blanks, &line);
            continue;
        }
        let row = split_row(line, lines, delimiter)?;
        if row.cells.iter().any(|cell| !cell.trim().is_empty()) {
            return Ok(Some(Row { above: std::mem::take(blanks), ..row }));
        }
    }
    Ok(None)
}

/// Splits the row that starts with `line`, reading on while a quote is open.
///
/// The `csv` crate accepts an open quote and text after a closing one. Either lets a stray quote
/// swallow rows in silence.
fn split_row(mut line: Line, lines: &mut Lines<'_>, delimiter: char) -> Result<Row> {
    let (start, mut cells, mut at) = (line.number, Vec::new(), 0);
    let refuse = |lines: &Lines<'_>, column: usize, problem: String| {
        lines.locate(start, Error::invalid(problem).at(format!("column {}", column + 1)))
    };
    loop {
        let mut quoted = None;
        if let Some(rest) = line.text[at..].trim_start_matches(' ').strip_prefix('"') {
            at = line.text.len() - rest.len();
            let cell = quoted.insert(String::new());
            while !read_quoted(&line.text, &mut at, cell) {
                let next = lines.next_line()?.filter(|_| cell.len() <= MAX_RECORD);
                line = next.ok_or_else(|| {
                    refuse(lines, cells.len(), "the quote is never closed".into())
                })?;
                cell.push('\n');
                at = 0;
            }
        }
        let end = line.text[at..].find(delimiter).map_or(line.text.len(), |offset| at + offset);
        if quoted.is_some() && !line.text[at..end].trim().is_empty() {
            let problem = format!(
                "text follows the closing quote on line {}: write a quote as \"\" inside quotes",
                line.number
            );
            return Err(refuse(lines, cells.len(), problem));
        }
        cells.push(quoted.unwrap_or_else(|| line.text[at..end].into()));
        if end == line.text.len() {
            return Ok(Row { line: start, cells, ending: line.ending, ..Row::default() });
        }
        at = end + 1;
    }
}

/// Copies quoted text from `at` on, and says whether the closing quote was reached.
fn read_quoted(text: &str, at: &mut usize, cell: &mut String) -> bool {
    while let Some(offset) = text[*at..].find('"') {
        cell.push_str(&text[*at..*at + offset]);
        *at += offset + 1;
        if !text[*at..].starts_with('"') {
            return true;
        }
        cell.push('"');
        *at += 1;
    }
    cell.push_str(&text[*at..]);
    false
}

/// Writes the cells with `value` in `column`, which may be one past the last.
pub(super) fn write(
    cells: &[String],
    column: usize,
    value: &str,
    delimiter: char,
    output: &mut dyn Write,
) -> io::Result<()> {
    for index in 0..cells.len().max(column + 1) {
        let cell = cells.get(index).filter(|_| index != column).map_or(value, String::as_str);
        if index > 0 {
            write!(output, "{delimiter}")?;
        }
        if cell.contains([delimiter, '"', '\n', '\r']) {
            write!(output, "\"{}\"", cell.replace('"', "\"\""))?;
        } else {
            output.write_all(cell.as_bytes())?;
        }
    }
    Ok(())
}
