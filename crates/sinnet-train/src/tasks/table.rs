//! A label or a number for each row of a table of numbers.

use std::cell::Cell;
use std::io::Write;

use serde::{Deserialize, Serialize};
use sinnet::config::{Arguments, Signature};
use sinnet::{Error, Result, Tensor, Value};

use super::labels::{LabelColumn, read_label};
use super::stream::{Blank, fill_column, refuse_format};
use super::{Example, Job, Predictor, TextFormat};
use sinnet_data::{Column, Lines, Mark, NumberColumns, Row, Spelling, Table, fold};

pub(crate) type TableClassifier = TableTask<LabelColumn>;
pub(crate) type TableRegressor = TableTask<Target>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TableTask<G> {
    #[serde(flatten)]
    goal: G,
    features: Vec<Scaled>,
    /// That of the training file, if its numbers had one. It settles a doubt in other files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decimal_mark: Option<Mark>,
    /// Only training reads this.
    #[serde(skip)]
    standardize: bool,
}

/// A column that the model knows as `(cell - mean) / scale`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scaled {
    pub(crate) column: String,
    mean: f64,
    scale: f64,
}

impl Scaled {
    fn new(column: &str) -> Self {
        Self { column: column.trim().into(), mean: 0.0, scale: 1.0 }
    }

    pub(crate) fn encode(&self, cell: f64) -> f32 {
        ((cell - self.mean) / self.scale) as f32
    }

    pub(crate) fn decode(&self, output: f64) -> f64 {
        output * self.scale + self.mean
    }

    /// How many decimals to write, so that a prediction keeps six digits of the column's spread.
    pub(crate) fn decimals(&self) -> usize {
        // Three would read as a group of thousands.
        match (6.0 - self.scale.log10().floor()) as usize {
            3 => 4,
            decimals => decimals.min(60),
        }
    }

    fn fit(&mut self, values: impl ExactSizeIterator<Item = f64> + Clone) {
        let count = values.len() as f64;
        self.mean = values.clone().sum::<f64>() / count;
        let deviation =
            (values.map(|value| (value - self.mean).powi(2)).sum::<f64>() / count).sqrt();
        // A constant column's deviation is zero, or the rounding error of its mean.
        self.scale = if deviation > 1e-12 * self.mean.abs() { deviation } else { 1.0 };
    }
}

/// What a task on a table predicts.
pub(crate) trait Goal {
    /// The setting that names the column, and its default.
    const SETTING: (&str, &str);

    fn new(column: String) -> Self;

    fn column(&self) -> &str;

    /// The scaling of a number.
    fn target(&self) -> Option<&Scaled> {
        None
    }

    fn fit(&mut self, examples: &[Example]);

    /// How to write the answers of a model with these labels.
    fn answer_spelling(&self, labels: &[String]) -> Spelling;
}

impl Goal for LabelColumn {
    const SETTING: (&str, &str) = ("label_column", "label");

    fn new(column: String) -> Self {
        Self::named(column)
    }

    fn column(&self) -> &str {
        &self.name
    }

    fn fit(&mut self, examples: &[Example]) {
        self.note_types(examples);
    }

    fn answer_spelling(&self, labels: &[String]) -> Spelling {
        self.spelling(labels)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Target {
    target: Scaled,
}

impl Goal for Target {
    const SETTING: (&str, &str) = ("target_column", "target");

    fn new(column: String) -> Self {
        Self { target: Scaled::new(&column) }
    }

    fn column(&self) -> &str {
        &self.target.column
    }

    fn target(&self) -> Option<&Scaled> {
        Some(&self.target)
    }

    fn fit(&mut self, examples: &[Example]) {
        self.target.fit(examples.iter().map(|example| example.target.unwrap_or_default()));
    }

    fn answer_spelling(&self, _labels: &[String]) -> Spelling {
        Spelling::Number(Mark::Point)
    }
}

impl<G: Goal> TableTask<G> {
    pub(super) fn signature(base: Signature) -> Signature {
        base.optional(G::SETTING.0, G::SETTING.1)
            .optional("features", ())
            .optional("standardize", true)
    }

    pub(super) fn new(args: &Arguments<'_>) -> Result<Self> {
        let features = args.get_with("features", |names: Option<Vec<String>>| match names {
            Some(names) if names.is_empty() => {
                Err(Error::mismatch("column names, or null for all", "an empty list"))
            }
            names => Ok(names.iter().flatten().map(|name| Scaled::new(name)).collect()),
        })?;
        Ok(Self {
            goal: G::new(args.get(G::SETTING.0)?),
            features,
            decimal_mark: None,
            standardize: args.get("standardize")?,
        })
    }

    fn feature_names(&self) -> Vec<&str> {
        self.features.iter().map(|feature| feature.column.as_str()).collect()
    }

    fn feature_columns(&self, table: &Table<'_>) -> Result<Vec<Column>> {
        self.features.iter().map(|feature| table.column(&feature.column)).collect()
    }

    fn open<'a>(&self, lines: Lines<'a>) -> Result<Table<'a>> {
        Table::new(lines, &[self.feature_names(), vec![self.goal.column()]].concat(), 2)
    }

    /// The features, and for a regression the target after them.
    fn number_columns(&self, table: &Table<'_>) -> Result<Vec<Column>> {
        let goal = table.column(self.goal.column())?;
        let mut columns = self.feature_columns(table)?;
        if self.goal.target().is_some() {
            columns.push(goal);
        }
        Ok(columns)
    }

    /// With `reads_all`, no cell may be left out.
    fn read_rows(
        &self,
        mut table: Table<'_>,
        numbers: &mut NumberColumns,
        reads_all: bool,
    ) -> Result<Vec<Example>> {
        let goal = table.column(self.goal.column())?;
        let mut examples = Vec::new();
        while let Some(row) = table.next_row()? {
            if reads_all {
                table.check_all_named(&row)?;
            }
            let mut example = example(numbers.read(&mut table, &row)?);
            if self.goal.target().is_some() {
                example.target = example.numbers.pop();
            } else {
                read_label(&table, &row, &goal, &mut example)?;
            }
            examples.push(example);
        }
        Ok(examples)
    }
}

impl<G: Goal> Job for TableTask<G> {
    fn read(&self, lines: Lines<'_>) -> Result<Vec<Example>> {
        let table = self.open(lines)?;
        let mut numbers = NumberColumns::new(self.number_columns(&table)?, self.decimal_mark);
        self.read_rows(table, &mut numbers, false)
    }

    /// Unless the config named the features, they are all columns but the one to predict, sorted by name.
    fn read_training(&mut self, lines: Lines<'_>) -> Result<Vec<Example>> {
        let table = self.open(lines)?;
        let reads_all = self.features.is_empty();
        let goal = table.column(self.goal.column())?;
        if reads_all {
            self.features = table
                .names()
                .filter(|name| !name.is_empty() && !goal.is_named(name))
                .map(Scaled::new)
                .collect();
            // So that the order of a file's columns changes nothing.
            self.features.sort_by_cached_key(|feature| fold(&feature.column));
        }
        if self.features.is_empty() {
            let problem = "the table has no column besides the one to predict";
            return Err(table.locate_header(Error::invalid(problem)));
        }
        if self.features.iter().any(|feature| goal.is_named(&feature.column)) {
            let problem = "the column to predict cannot be a feature too";
            return Err(table.locate_header(Error::invalid(problem)));
        }
        let mut numbers = NumberColumns::for_training(self.number_columns(&table)?);
        let examples = self.read_rows(table, &mut numbers, reads_all)?;
        self.decimal_mark = numbers.mark();
        Ok(examples)
    }

    fn fit(&mut self, examples: &[Example]) {
        self.goal.fit(examples);
        for (index, feature) in self.features.iter_mut().enumerate().filter(|_| self.standardize) {
            feature.fit(examples.iter().map(|example| example.numbers[index]));
        }
    }

    fn check(&self) -> Result<()> {
        match self.features.iter().chain(self.goal.target()).find(|feature| feature.scale <= 0.0) {
            Some(Scaled { column, scale, .. }) => {
                Err(Error::mismatch(format!("a scale above 0 for {column:?}"), scale))
            }
            None => Ok(()),
        }
    }

    fn encode(&self, examples: &[&Example]) -> Result<Value> {
        let cells = examples.iter().flat_map(|example| example.numbers.iter().zip(&self.features));
        let values = cells.map(|(&number, feature)| feature.encode(number)).collect();
        Ok(Tensor::new([examples.len(), self.features.len()], values)?.into())
    }

    fn sample(&self) -> Option<Example> {
        (!self.features.is_empty()).then(|| example(vec![0.0; self.features.len()]))
    }

    fn target(&self) -> Option<&Scaled> {
        self.goal.target()
    }

    fn annotate(
        &self,
        lines: Lines<'_>,
        format: Option<TextFormat>,
        predictor: &Predictor<'_>,
        output: &mut dyn Write,
    ) -> Result<()> {
        refuse_format(format)?;
        let table = Table::new(lines, &self.feature_names(), 1)?;
        let mut numbers = NumberColumns::new(self.feature_columns(&table)?, self.decimal_mark);
        let spelling = Cell::new(self.goal.answer_spelling(predictor.labels));
        let read = |table: &mut Table<'_>, row: &Row| {
            let example = example(numbers.read(table, row)?);
            // Numbers are written as the table's own are, as far as the rows have shown that.
            if let Spelling::Number(_) = spelling.get() {
                spelling.set(Spelling::Number(numbers.output_mark(table)));
            }
            Ok(example)
        };
        let blank = Blank { name: self.goal.column(), spelling: &|| spelling.get() };
        fill_column(table, blank, read, predictor.answer, output)
    }
}

fn example(numbers: Vec<f64>) -> Example {
    Example { numbers, size: 1, labels: vec![None], ..Example::default() }
}
