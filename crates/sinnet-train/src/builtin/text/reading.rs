//! Reading labelled texts, however they are laid out.

use sinnet::{Error, Result};
use sinnet_data::{
    Column, FastTextLine, LabelledFolder, Row, Table, TextLayout, read_labelled_folder,
};

use super::TextClassifier;
use crate::builtin::columns::{read_rows, read_survey};
use crate::builtin::item::Item;
use crate::{Input, Lines};

/// Labelled texts that are about to be read.
pub(super) enum Source<'a> {
    Table(Box<Table<'a>>),
    FastText(Box<Lines<'a>>),
    Folder(LabelledFolder),
}

impl TextClassifier {
    pub(super) fn layout_of(&self, lines: &mut Lines<'_>, has_labels: bool) -> Result<TextLayout> {
        let header_names = if self.header.is_absent() { Vec::new() } else { self.text_names() };
        TextLayout::detect(lines, &header_names, has_labels)
    }

    pub(super) fn open_table<'a>(&self, lines: Lines<'a>, has_labels: bool) -> Result<Table<'a>> {
        self.header.open(lines, &self.text_names(), &self.label_column.name, has_labels)
    }

    pub(super) fn open_labelled<'a>(&self, input: Input<'a>) -> Result<Source<'a>> {
        if let Some(folder) = input.path().filter(|path| path.is_dir()) {
            let (encoding, option) = input.encoding();
            return read_labelled_folder(folder, encoding, option).map(Source::Folder);
        }
        let mut lines = input.lines()?;
        Ok(match self.layout_of(&mut lines, true)? {
            TextLayout::FastText => Source::FastText(Box::new(lines)),
            _ => Source::Table(Box::new(self.open_table(lines, true)?)),
        })
    }

    /// Learns from the first rows of a training table how its columns are to be read.
    pub(super) fn learn_columns(
        &mut self,
        source: &mut Source<'_>,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let Source::Table(table) = source else { return Ok(()) };
        if !self.header.is_absent() {
            // A missing column says more than whatever is wrong with the rows.
            self.find_text_columns(table)?;
        }
        let label_column = table.column(&self.label_column.name)?;
        read_survey(table)?;
        self.header.learn(table, &label_column)?;
        self.label_column.survey(table, &label_column, notes)?;
        if self.text_columns.0.is_empty() {
            let others = table.names().filter(|name| !label_column.is_named(name));
            self.text_columns.0 = others.map(String::from).collect();
            notes
                .push(format!("The text is read from column {}.", self.text_names().join(" and ")));
        }
        Ok(())
    }

    pub(super) fn read_labelled(
        &self,
        source: Source<'_>,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Item>> {
        match source {
            Source::Table(mut table) => self.read_table(&mut table),
            Source::FastText(mut lines) => self.read_fasttext(&mut lines),
            Source::Folder(folder) => self.read_folder(folder, notes),
        }
    }

    pub(super) fn find_text_columns(&self, table: &Table<'_>) -> Result<Vec<Column>> {
        if self.text_columns.0.is_empty() {
            return Err(table.locate_header(Error::invalid("the table has no column for the text")));
        }
        self.text_names().into_iter().map(|name| table.column(name)).collect()
    }

    /// The item for a row's text, of which there is at least one column.
    pub(super) fn read_text(
        &self,
        table: &Table<'_>,
        row: &Row,
        columns: &[Column],
    ) -> Result<Item> {
        let mut text = table.text(row, &columns[0])?;
        for column in &columns[1..] {
            text.push(' ');
            text += &table.text(row, column)?;
        }
        self.item(&text).map_err(|error| table.locate(row, &columns[0], error))
    }

    fn read_table(&self, table: &mut Table<'_>) -> Result<Vec<Item>> {
        let text_columns = self.find_text_columns(table)?;
        let label_column = table.column(&self.label_column.name)?;
        if text_columns.iter().any(|column| column.is_named(&self.label_column.name)) {
            let problem = "the column to predict cannot be the text too";
            return Err(table.locate_header(Error::invalid(problem)));
        }
        read_rows(table, |table, row| {
            let mut item = self.read_text(table, row, &text_columns)?;
            self.label_column.read(table, row, &label_column, &mut item)?;
            Ok(item)
        })
    }

    fn read_fasttext(&self, lines: &mut Lines<'_>) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        while let Some(line) = FastTextLine::read(lines)? {
            if line.is_blank() {
                continue;
            }
            let mut item =
                self.item(line.text()).map_err(|error| lines.locate(line.number(), error))?;
            if !line.labels().is_empty() {
                let mut labels = line.labels().to_vec();
                labels.sort_unstable();
                item.set_labels(labels);
            }
            items.push(item);
        }
        Ok(items)
    }

    fn read_folder(&self, folder: LabelledFolder, notes: &mut Vec<String>) -> Result<Vec<Item>> {
        if let Some(first) = folder.loose_files.first() {
            notes.push(format!(
                "{} files lie in no label's subfolder and are skipped, such as {}.",
                folder.loose_files.len(),
                first.display()
            ));
        }
        let mut items = Vec::with_capacity(folder.files.len());
        for file in folder.files {
            let mut item = self.item(&file.text).map_err(|error| error.at(file.path.display()))?;
            item.set_labels(vec![file.label]);
            items.push(item);
        }
        Ok(items)
    }
}
