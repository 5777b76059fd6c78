//! The texts of a file, a folder or standard input, one at a time, neither trimmed nor normalized.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use sinnet::{Error, Result};
use sinnet_data::{Column, Encoding, Lines, Table, TextLayout, files_under};

use super::gold::is_annotated_file;
use super::options::{Reading, Unit};

const DEFAULT_COLUMN: &str = "text";
const ENCODING_OPTION: &str = "--encoding";
const TABLE_EXTENSIONS: [&str; 6] = [".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json"];
const LAYOUT_ADVICE: &str =
    "Name the column with --text-column, or if this is plain text, pass --each line";

/// A text, and where it is from.
pub(super) struct Record {
    pub(super) text: String,
    /// The line that it starts on.
    pub(super) line: usize,
    /// The other cells of its row, or its file in a folder: each a name, and its value as JSON.
    pub(super) fields: Vec<(String, String)>,
}

impl Record {
    /// Where it is in the input of this name, for an error.
    pub(super) fn place(&self, input: &str) -> String {
        format!("{input}:{}", self.line)
    }
}

impl AsRef<str> for Record {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

pub(super) enum Texts {
    Plain(Box<Lines<'static>>, Unit),
    Table(Box<Table<'static>>, Vec<Column>),
    Folder(Box<Folder>),
}

impl Texts {
    /// Without a `path`, it reads standard input.
    pub(super) fn open(path: Option<&Path>, reading: &Reading, encoding: Encoding) -> Result<Self> {
        let lines = match path {
            Some(folder) if folder.is_dir() => {
                return Ok(Self::Folder(Box::new(Folder::open(folder, reading, encoding)?)));
            }
            Some(file) if is_annotated_file(file) && reading.each.is_none() => {
                let problem = "`predict` reads raw text, and this file is for `evaluate`";
                return Err(Error::invalid(problem).at(file.display()));
            }
            Some(file) => Lines::open(file)?,
            None => Lines::new(io::stdin().lock(), "<stdin>"),
        };
        let mut lines = lines.with_encoding(encoding, ENCODING_OPTION);

        if !reading.text_columns.is_empty() {
            return Self::open_columns(lines, &reading.text_columns);
        }
        if reading.each.is_none() && looks_like_table(&mut lines)? {
            return Self::open_default_column(lines);
        }
        Ok(Self::Plain(Box::new(lines), reading.each.unwrap_or(Unit::Line)))
    }

    fn open_columns(lines: Lines<'static>, names: &[String]) -> Result<Self> {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let table = if names.iter().all(|name| name.parse::<usize>().is_ok()) {
            Table::without_header(lines, None)?
        } else {
            Table::new(lines, &names, 1)?
        };
        let columns = names.iter().map(|name| find_column(&table, name)).collect::<Result<_>>()?;
        Ok(Self::Table(Box::new(table), columns))
    }

    /// For input that is only taken for a table, so that errors also say how to read it otherwise.
    fn open_default_column(lines: Lines<'static>) -> Result<Self> {
        let with_advice = |error: Error| {
            let problem = error.to_string();
            let stop = if problem.ends_with('?') { "" } else { "." };
            Error::invalid(format!("{problem}{stop} {LAYOUT_ADVICE}"))
        };
        let is_named_as_table = lines.has_extension(&TABLE_EXTENSIONS);
        let table = match Table::new(lines, &[DEFAULT_COLUMN], 1) {
            Err(error) if !is_named_as_table => return Err(with_advice(error)),
            opened => opened?,
        };
        let column = find_column(&table, DEFAULT_COLUMN).map_err(with_advice)?;
        if !is_named_as_table && !table.is_json_lines() && table.names().count() == 1 {
            let problem = Error::invalid("this line may be a header, or a text");
            return Err(with_advice(table.locate_header(problem)));
        }
        Ok(Self::Table(Box::new(table), vec![column]))
    }

    /// The next text, or `None` at the end of the input.
    pub(super) fn next_record(&mut self) -> Result<Option<Record>> {
        match self {
            Self::Plain(lines, unit) => read_plain(lines, *unit),
            Self::Table(table, columns) => read_row(table, columns),
            Self::Folder(folder) => folder.next_record(),
        }
    }

    /// Whether the next text has arrived, so that reading it will not wait for input.
    pub(super) fn has_record(&self) -> bool {
        match self {
            Self::Plain(lines, Unit::Line) => lines.has_line(),
            Self::Plain(lines, _) => lines.has_paragraph(),
            Self::Table(table, _) => table.has_row(),
            Self::Folder(_) => true,
        }
    }
}

/// The table's own error would suggest a setting of `train` for a file with no header.
fn find_column(table: &Table<'_>, name: &str) -> Result<Column> {
    let missing = || table.locate_header(Error::missing("column", name, table.names()));
    // This reports a name that occurs twice.
    table.optional_column(name)?;
    table.column(name).map_err(|_| missing())
}

fn looks_like_table(lines: &mut Lines<'_>) -> Result<bool> {
    if !lines.has_extension(&[".txt"]) {
        return Ok(TextLayout::detect(lines, &[DEFAULT_COLUMN], false)? == TextLayout::Table);
    }
    // Prose has tabs and commas too, so only a first line that names the column makes this a table.
    let Some(first) = lines.first_where(|line| !line.is_blank())? else { return Ok(false) };
    let alone = Lines::new(first.text.as_bytes(), "");
    let Ok(table) = Table::new(alone, &[DEFAULT_COLUMN], 1) else { return Ok(false) };
    let is_wide = table.is_json_lines() || table.names().count() > 1;
    Ok(is_wide && table.column(DEFAULT_COLUMN).is_ok())
}

/// A line, a paragraph, or all that is left. Lines are joined by LF, however the file ends them.
fn read_plain(lines: &mut Lines<'_>, unit: Unit) -> Result<Option<Record>> {
    let mut first = lines.next_line()?;
    while unit == Unit::Paragraph && first.as_ref().is_some_and(|line| line.is_blank()) {
        first = lines.next_line()?;
    }
    let Some(first) = first else { return Ok(None) };
    let mut record = Record { text: first.text, line: first.number, fields: Vec::new() };
    if unit == Unit::Line {
        return Ok(Some(record));
    }
    while let Some(line) = lines.next_line()? {
        if unit == Unit::Paragraph && line.is_blank() {
            break;
        }
        record.text.push('\n');
        record.text.push_str(&line.text);
    }
    Ok(Some(record))
}

fn read_row(table: &mut Table<'_>, columns: &[Column]) -> Result<Option<Record>> {
    let Some(row) = table.next_row()? else { return Ok(None) };
    let cells = columns.iter().map(|column| table.exact_text(&row, column));
    let text = cells.collect::<Result<Vec<_>>>()?.join(" ");
    // Joined cells could not be told apart again, so they are kept as fields too.
    let left_out = if let [only] = columns { Some(only) } else { None };
    let fields = table.json_fields(&row, left_out)?;
    Ok(Some(Record { text, line: row.line(), fields }))
}

/// The plain text files under a folder.
pub(super) struct Folder {
    unread: std::vec::IntoIter<PathBuf>,
    /// The file that is being read, whose name is its path.
    current: Option<Lines<'static>>,
    unit: Unit,
    encoding: Encoding,
}

impl Folder {
    fn open(path: &Path, reading: &Reading, encoding: Encoding) -> Result<Self> {
        if !reading.text_columns.is_empty() {
            let problem = "--text-column is for a table, and this is a folder";
            return Err(Error::invalid(problem).at(path.display()));
        }
        // Listed before anything is written, since the output may go into the same folder.
        let unread = files_under(path)?.collect::<Result<Vec<_>>>()?.into_iter();
        Ok(Self { unread, current: None, unit: reading.each.unwrap_or(Unit::File), encoding })
    }

    fn next_record(&mut self) -> Result<Option<Record>> {
        loop {
            if let Some(lines) = &mut self.current {
                let mut record = read_plain(lines, self.unit)?;
                let is_empty_file = record.is_none() && lines.position() == 0;
                if is_empty_file && self.unit == Unit::File {
                    record = Some(Record { text: String::new(), line: 1, fields: Vec::new() });
                }
                if let Some(mut record) = record {
                    record.fields.push(("path".into(), Json::from(lines.name()).to_string()));
                    if self.unit == Unit::File {
                        self.current = None;
                    }
                    return Ok(Some(record));
                }
            }
            let Some(path) = self.unread.next() else { return Ok(None) };
            self.current = Some(Lines::open(&path)?.with_encoding(self.encoding, ENCODING_OPTION));
        }
    }
}
