//! The texts of a file, a folder or standard input, one at a time, neither trimmed nor normalized.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use sinnet::{Error, Result};
use sinnet_data::{Column, Encoding, Lines, Table, TextLayout, files_under};

use super::reading::{Reading, Unit};
use crate::pipeline::is_annotated_file;

const DEFAULT_COLUMN: &str = "text";
const ENCODING_OPTION: &str = "--encoding";
const TABLE_EXTENSIONS: [&str; 6] = [".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json"];
const LAYOUT_ADVICE: &str =
    "Name the column with --text-column, or if this is plain text, pass --each line";

/// A text, and where it is from.
pub(crate) struct Record {
    pub(crate) text: String,
    /// The text that an encoder reads together with the first. It is among the fields too.
    pub(crate) pair: Option<String>,
    /// The line that it starts on.
    pub(crate) line: usize,
    /// The other cells of its row, or its file in a folder: each a name, and its value as JSON.
    pub(crate) fields: Vec<(String, String)>,
}

impl Record {
    fn plain(text: String, line: usize) -> Self {
        Self { text, pair: None, line, fields: Vec::new() }
    }

    /// Where it is in the input of this name, for an error.
    pub(crate) fn place(&self, input: &str) -> String {
        format!("{input}:{}", self.line)
    }
}

impl AsRef<str> for Record {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

pub(crate) struct Columns {
    /// These are joined with spaces.
    text: Vec<Column>,
    pair: Option<Column>,
}

pub(crate) enum Texts {
    Plain(Box<Lines<'static>>, Unit),
    Table(Box<Table<'static>>, Columns),
    Folder(Box<Folder>),
}

impl Texts {
    /// Without a `path`, it reads standard input.
    pub(crate) fn open(path: Option<&Path>, reading: &Reading, encoding: Encoding) -> Result<Self> {
        let lines = match path {
            Some(folder) if folder.is_dir() => {
                return Ok(Self::Folder(Box::new(Folder::open(folder, reading, encoding)?)));
            }
            Some(file) if is_annotated_file(file) && reading.each.is_none() => {
                let problem = "this command reads raw text, and this file is for `evaluate`";
                return Err(Error::invalid(problem).at(file.display()));
            }
            Some(file) => Lines::open(file)?,
            None => Lines::new(io::stdin().lock(), "<stdin>"),
        };
        let mut lines = lines.with_encoding(encoding, ENCODING_OPTION);

        if reading.column_option().is_some() {
            return Self::open_columns(lines, reading);
        }
        if reading.each.is_none() && looks_like_table(&mut lines)? {
            return Self::open_default_column(lines);
        }
        Ok(Self::Plain(Box::new(lines), reading.each.unwrap_or(Unit::Line)))
    }

    fn open_columns(lines: Lines<'static>, reading: &Reading) -> Result<Self> {
        let mut names: Vec<&str> = reading.text_columns.iter().map(String::as_str).collect();
        if names.is_empty() {
            names.push(DEFAULT_COLUMN);
        }
        names.extend(reading.pair_column.as_deref());
        let table = if names.iter().all(|name| name.parse::<usize>().is_ok()) {
            Table::without_header(lines, None)?
        } else {
            Table::new(lines, &names, 1)?
        };
        let columns = names.iter().map(|name| find_column(&table, name));
        let mut text = columns.collect::<Result<Vec<_>>>()?;
        let pair = if reading.pair_column.is_some() { text.pop() } else { None };
        Ok(Self::Table(Box::new(table), Columns { text, pair }))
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
        Ok(Self::Table(Box::new(table), Columns { text: vec![column], pair: None }))
    }

    /// The next text, or `None` at the end of the input.
    pub(crate) fn next_record(&mut self) -> Result<Option<Record>> {
        match self {
            Self::Plain(lines, unit) => read_plain(lines, *unit),
            Self::Table(table, columns) => read_row(table, columns),
            Self::Folder(folder) => folder.next_record(),
        }
    }

    /// Whether the next text has arrived, so that reading it will not wait for input.
    pub(crate) fn has_record(&self) -> bool {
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
    let mut record = Record::plain(first.text, first.number);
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

fn read_row(table: &mut Table<'_>, columns: &Columns) -> Result<Option<Record>> {
    let Some(row) = table.next_row()? else { return Ok(None) };
    let cells = columns.text.iter().map(|column| table.exact_text(&row, column));
    let text = cells.collect::<Result<Vec<_>>>()?.join(" ");
    let pair = columns.pair.as_ref().map(|column| table.exact_text(&row, column));
    let pair = pair.transpose()?.map(String::from);
    // Joined cells could not be told apart again, so they are kept as fields too.
    let left_out = if let [only] = &columns.text[..] { Some(only) } else { None };
    let fields = table.json_fields(&row, left_out)?;
    Ok(Some(Record { text, pair, line: row.line(), fields }))
}

/// The plain text files under a folder.
pub(crate) struct Folder {
    unread: std::vec::IntoIter<PathBuf>,
    /// The file that is being read, whose name is its path.
    current: Option<Lines<'static>>,
    unit: Unit,
    encoding: Encoding,
}

impl Folder {
    fn open(path: &Path, reading: &Reading, encoding: Encoding) -> Result<Self> {
        if let Some(option) = reading.column_option() {
            let problem = format!("{option} is for a table, and this is a folder");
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
                    record = Some(Record::plain(String::new(), 1));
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
