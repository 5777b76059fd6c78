//! Writing the answers for texts, in the layout that they came in.

use std::io::{self, Write};
use std::path::Path;

use sinnet::{Error, Result};
use sinnet_data::{DecimalMark, FastTextLine, Row, Spelling, Table, TextLayout, read_text_files};

use super::TextClassifier;
use crate::builtin::answers::{Answerer, RowAnswer};
use crate::builtin::columns::{AnswerColumn, fill_columns};
use crate::builtin::stream::{Pending, answer_records};
use crate::{Input, Line, Lines, TextFormat, printable};

impl TextClassifier {
    pub(super) fn answer_input(
        &self,
        input: Input<'_>,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let format = input.format();
        if format.is_some_and(|format| format != TextFormat::Text) {
            return Err(Error::invalid("a text classifier takes no format but `text`"));
        }
        if let Some(folder) = input.path().filter(|path| path.is_dir()) {
            return self.answer_folder(folder, &input, answerer, output);
        }
        let mut lines = input.lines()?;
        let layout = match format {
            Some(_) => TextLayout::Plain,
            None if self.are_sentences(&mut lines, answerer.labels)? => TextLayout::Plain,
            None => self.layout_of(&mut lines, false)?,
        };
        match layout {
            TextLayout::Table => self.answer_table(lines, answerer, output),
            TextLayout::FastText => self.answer_fasttext(lines, answerer, output),
            TextLayout::Plain => self.answer_lines(lines, answerer, output),
        }
    }

    /// Whether input that could be rows without a header is rather lines of text. In the line
    /// `Hi, where is it?`, the first word would otherwise pass for a label, and be replaced.
    fn are_sentences(&self, lines: &mut Lines<'_>, labels: &[String]) -> Result<bool> {
        if !self.header.is_absent() || self.text_columns.0.len() > 1 {
            return Ok(false);
        }
        if lines.has_extension(&[".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json"]) {
            return Ok(false);
        }
        let Some(first) = lines.first_where(|line| !line.is_blank())? else { return Ok(false) };
        let line = first.text.trim();
        let has_syntax =
            line.contains(['\t', '"']) || line.starts_with('{') || line.contains("__label__");
        let is_label = |cell: &str| labels.iter().any(|label| label == cell.trim());
        Ok(!has_syntax && !line.split([',', ';']).any(is_label))
    }

    fn answer_table(
        &self,
        lines: Lines<'_>,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let with_hint = |error: Error| {
            Error::invalid(format!("{error}. If each line is a text, pass --format text"))
        };
        let table = self.open_table(lines, false)?;
        let text_columns = self.find_text_columns(&table).map_err(with_hint)?;
        let mark = table.usual_mark().unwrap_or(DecimalMark::Point);
        let column = AnswerColumn {
            name: &self.label_column.name,
            labels: Some(&self.label_column),
            decimal_mark: &|| mark,
        };
        let read_item =
            |table: &mut Table<'_>, row: &Row| self.read_text(table, row, &text_columns);
        fill_columns(table, column, read_item, answerer, output)
    }

    fn answer_fasttext(
        &self,
        mut lines: Lines<'_>,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let read_line = || {
            let Some(line) = FastTextLine::read(&mut lines)? else { return Ok(None) };
            Ok(Some(Pending {
                item: self.item(line.text()).map_err(|error| lines.locate(line.number(), error))?,
                bytes: line.text().len(),
                record: line,
                is_last_available: !lines.has_line(),
            }))
        };
        let write_line = |line: &FastTextLine, answers: &[RowAnswer<'_>], out: &mut dyn Write| {
            match &answers[0] {
                RowAnswer::One(label) => line.write(&[label], out),
                RowAnswer::Several(labels) => line.write(labels, out),
                // The format has no place for scores.
                ranked => self.write_line(ranked, line.text(), "\n", out),
            }
        };
        answer_records(read_line, answerer, write_line, output)
    }

    fn answer_lines(
        &self,
        mut lines: Lines<'_>,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let read_line = || {
            let Some(line) = lines.next_line()? else { return Ok(None) };
            Ok(Some(Pending {
                item: self.item(&line.text).map_err(|error| lines.locate(line.number, error))?,
                bytes: line.text.len(),
                record: line,
                is_last_available: !lines.has_line(),
            }))
        };
        let write_line = |line: &Line, answers: &[RowAnswer<'_>], output: &mut dyn Write| {
            self.write_line(&answers[0], &line.text, line.ending, output)
        };
        answer_records(read_line, answerer, write_line, output)
    }

    fn answer_folder(
        &self,
        folder: &Path,
        input: &Input<'_>,
        answerer: &Answerer<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let (encoding, option) = input.encoding();
        let mut files = read_text_files(folder, encoding, option)?;
        let read_file = || {
            let Some(file) = files.next().transpose()? else { return Ok(None) };
            Ok(Some(Pending {
                item: self.item(&file.text).map_err(|error| error.at(file.path.display()))?,
                bytes: file.text.len(),
                record: printable(&file.path.to_string_lossy()),
                is_last_available: false,
            }))
        };
        let write_line = |path: &String, answers: &[RowAnswer<'_>], output: &mut dyn Write| {
            self.write_line(&answers[0], path, "\n", output)
        };
        answer_records(read_file, answerer, write_line, output)
    }

    /// Writes the answer's cells and then `subject`, with tabs between them. That comes last, so
    /// that tabs in it move no other cell.
    fn write_line(
        &self,
        answer: &RowAnswer<'_>,
        subject: &str,
        ending: &str,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        match answer {
            RowAnswer::One(label) => write!(output, "{}\t", printable(label))?,
            RowAnswer::Several(labels) => {
                let (cell, _) = self.label_column.join(labels, Spelling::Text);
                write!(output, "{}\t", printable(&cell))?;
            }
            RowAnswer::Top(ranked) => {
                for ranked in ranked {
                    write!(output, "{}\t{}\t", printable(ranked.label), ranked.score)?;
                }
            }
        }
        write!(output, "{subject}{ending}")
    }
}
