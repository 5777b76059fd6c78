//! A label for each row of a table of numbers.

use std::io::Write;

use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Signature};
use sinnet::{Error, Result, Tensor, Value};

use super::{Classify, Example, Pending, output_error, stream};
use crate::readers::Lines;
use crate::readers::table::{Row, Table};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TableClassifier {
    label_column: String,
    features: Vec<Feature>,
    /// Only training reads this.
    #[serde(skip)]
    standardize: bool,
}

/// One input of the model: `(cell - mean) / scale`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Feature {
    column: String,
    mean: f64,
    scale: f64,
}

impl Feature {
    fn unscaled(column: &str) -> Self {
        Self { column: column.trim().into(), mean: 0.0, scale: 1.0 }
    }
}

impl TableClassifier {
    pub(super) fn signature(base: Signature) -> Signature {
        base.optional("label_column", "label")
            .optional("features", ())
            .optional("standardize", true)
    }

    pub(super) fn new(args: &Arguments<'_>) -> Result<Self> {
        let features = args.get_with("features", |names: Option<Vec<String>>| match names {
            Some(names) if names.is_empty() => {
                Err(Error::mismatch("column names, or null for all", "an empty list"))
            }
            names => Ok(names.iter().flatten().map(|name| Feature::unscaled(name)).collect()),
        })?;
        Ok(Self {
            label_column: args.get("label_column")?,
            features,
            standardize: args.get("standardize")?,
        })
    }

    /// Unless the config named the features, they are all columns but the label's.
    pub(super) fn read_training(&mut self, lines: Lines<'_>) -> Result<Vec<Example>> {
        let table = Table::new(lines)?;
        let label = table.column(&self.label_column)?;
        if self.features.is_empty() {
            let others =
                table.header.cells.iter().enumerate().filter(|&(column, _)| column != label);
            self.features = others.map(|(_, name)| Feature::unscaled(name)).collect();
        }
        let problem = match self.feature_columns(&table)? {
            columns if columns.is_empty() => "the table has no column besides the label's",
            columns if columns.contains(&label) => "the label's column cannot be a feature too",
            _ if self.features.iter().any(|feature| feature.column.is_empty()) => {
                "a column has no name: name it, or list the columns to use in task.features"
            }
            _ => return self.read_rows(table),
        };
        Err(table.lines.locate(table.header.line, Error::invalid(problem)))
    }

    pub(super) fn read(&self, lines: Lines<'_>) -> Result<Vec<Example>> {
        self.read_rows(Table::new(lines)?)
    }

    fn read_rows(&self, mut table: Table<'_>) -> Result<Vec<Example>> {
        let (label, columns) = (table.column(&self.label_column)?, self.feature_columns(&table)?);
        let mut examples = Vec::new();
        while let Some(row) = table.next()? {
            let labels = vec![Some(table.text(&row, label)?.to_owned())];
            examples.push(Example { labels, ..example(&table, &row, &columns)? });
        }
        Ok(examples)
    }

    fn feature_columns(&self, table: &Table<'_>) -> Result<Vec<usize>> {
        self.features.iter().map(|feature| table.column(&feature.column)).collect()
    }

    /// Checks what was read from `meta.json`.
    pub(super) fn check(&self) -> Result<()> {
        match self.features.iter().find(|feature| feature.scale <= 0.0) {
            Some(Feature { column, scale, .. }) => {
                Err(Error::mismatch(format!("a scale above 0 for {column:?}"), scale))
            }
            None => Ok(()),
        }
    }

    pub(super) fn fit(&mut self, examples: &[Example]) {
        if !self.standardize {
            return;
        }
        let count = examples.len() as f64;
        for (index, feature) in self.features.iter_mut().enumerate() {
            let values = || examples.iter().map(|example| example.numbers[index]);
            feature.mean = values().sum::<f64>() / count;
            let deviation =
                (values().map(|value| (value - feature.mean).powi(2)).sum::<f64>() / count).sqrt();
            // A constant column's deviation is zero, or the rounding error of its mean.
            feature.scale = if deviation > 1e-12 * feature.mean.abs() { deviation } else { 1.0 };
        }
    }

    pub(super) fn encode(&self, examples: &[&Example]) -> Result<Value> {
        let cells = examples.iter().flat_map(|example| example.numbers.iter().zip(&self.features));
        let values = cells
            .map(|(number, feature)| ((number - feature.mean) / feature.scale) as f32)
            .collect();
        Ok(Tensor::new([examples.len(), self.features.len()], values)?.into())
    }

    pub(super) fn annotate(
        &self,
        lines: Lines<'_>,
        classify: &Classify<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        let mut table = Table::new(lines)?;
        let (columns, delimiter) = (self.feature_columns(&table)?, table.delimiter);
        let label = table.find_column(&self.label_column)?.unwrap_or(table.header.cells.len());
        table
            .header
            .write(
                label,
                table.header.cells.get(label).unwrap_or(&self.label_column),
                delimiter,
                output,
            )
            .map_err(output_error)?;
        let read = || {
            let Some(record) = table.next()? else { return Ok(None) };
            let example = example(&table, &record, &columns)?;
            Ok(Some(Pending { record, example, is_urgent: !table.lines.has_line() }))
        };
        stream(
            read,
            classify,
            |row: &Row, labels, output| row.write(label, labels[0], delimiter, output),
            output,
        )
    }
}

fn example(table: &Table<'_>, row: &Row, columns: &[usize]) -> Result<Example> {
    let numbers = columns.iter().map(|&column| table.number(row, column)).collect::<Result<_>>()?;
    Ok(Example { numbers, labels: vec![None], ..Example::default() })
}
