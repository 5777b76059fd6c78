//! Running a model on items, and decoding its output into labels or numbers.

use sinnet::{AnyModel, Error, Order, Passes, Plan, QuantizeOptions, Result, Value};

use super::format::{DataFormat, PREDICTION_BATCH_SIZE};
use super::item::{Item, output_rows};
use crate::{ClassScores, NumberScores, Scores};

/// Room in a plan's cache for a text's common words. A short file fills it, so a long one takes no
/// more memory.
const CACHE_BYTES: usize = 16 << 20;

pub(super) struct Predictor<'a, F> {
    pub(super) model: &'a AnyModel,
    pub(super) format: &'a F,
    /// The names of the model's output columns. A regression has none.
    pub(super) labels: &'a [String],
    plan: Option<Plan<Value, Value>>,
}

impl<'a, F: DataFormat> Predictor<'a, F> {
    pub(super) fn new(model: &'a AnyModel, format: &'a F, labels: &'a [String]) -> Self {
        Self { model, format, labels, plan: None }
    }

    /// Compiles the model with its present weights, which pays off over many batches.
    pub(super) fn compiled(self) -> Self {
        // A plan is a copy of the model, which would double a wrapped model's memory.
        if self.model.walk(Order::BreadthFirst).iter().any(|node| !node.shims().is_empty()) {
            return self;
        }
        let mut passes = Passes::default();
        passes.cache_bytes = CACHE_BYTES;
        // A user's layer may refuse to be copied. The model itself gives the same answers.
        let plan = self.model.compile_with(passes).ok();
        Self { plan, ..self }
    }

    /// Predicts with a plan that was made from the model's present weights.
    pub(super) fn with_plan(self, plan: Plan<Value, Value>) -> Self {
        Self { plan: Some(plan), ..self }
    }

    /// A quantized plan of the model, for which `sample` chooses the precisions.
    pub(super) fn quantized_plan(
        &self,
        sample: &[&Item],
        mut options: QuantizeOptions,
    ) -> Result<Plan<Value, Value>> {
        options.passes.cache_bytes = options.passes.cache_bytes.min(CACHE_BYTES);
        let mut batches = Vec::new();
        for batch in split_into_batches(sample) {
            batches.push(self.encode(batch)?);
        }
        self.model.compile_quantized_with(&batches, options)
    }

    /// The width of the model's output.
    pub(super) fn width(&self) -> usize {
        self.labels.len().max(1)
    }

    /// The model's input for a batch, on its device.
    pub(super) fn encode(&self, items: &[&Item]) -> Result<Value> {
        self.format.encode(items)?.to_ops(&self.model.ops())
    }

    /// The rows of the model's output for a batch, one after another.
    pub(super) fn outputs(&self, items: &[&Item]) -> Result<Vec<f64>> {
        let rows = output_rows(items);
        if rows == 0 {
            return Ok(Vec::new());
        }
        let input = self.encode(items)?;
        let output = match &self.plan {
            Some(plan) => plan.predict(&input)?,
            None => self.model.predict(&input)?,
        };
        let output = output.rows()?;
        self.check_shape(output.shape(), rows)?;
        let values = output.to_f64_vec()?;
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::invalid(
                "the model's output is not finite: its weights or inputs are too large",
            ));
        }
        Ok(values)
    }

    fn check_shape(&self, shape: &[usize], rows: usize) -> Result<()> {
        let expected_shape = [rows, self.width()];
        if shape == expected_shape {
            return Ok(());
        }
        let columns = match self.labels.len() {
            0 => "one column".into(),
            count => format!("a column for each of {count} labels"),
        };
        let expected = format!("the model's output to have {columns}, shape {expected_shape:?}");
        Err(Error::mismatch(expected, format!("{shape:?}")))
    }

    /// The answer for each output row of a batch, as text.
    pub(super) fn answers(&self, items: &[&Item]) -> Result<Vec<String>> {
        let outputs = self.outputs(items)?;
        Ok(match self.format.target() {
            Some(target) => outputs.iter().map(|&output| target.format(output)).collect(),
            None => self.best_labels(&outputs).map(str::to_owned).collect(),
        })
    }

    /// Compares the model's answers with those of any number of items.
    pub(super) fn score(&self, items: &[&Item]) -> Result<Scores> {
        if let Some(target) = self.format.target() {
            let mut predicted = Vec::new();
            for batch in split_into_batches(items) {
                predicted.extend(self.outputs(batch)?.iter().map(|&output| target.decode(output)));
            }
            let truths = items.iter().filter_map(|item| item.target);
            let pairs: Vec<(f64, f64)> = truths.zip(predicted).collect();
            return Ok(NumberScores::new(&pairs).into());
        }
        let mut predicted = Vec::new();
        for batch in split_into_batches(items) {
            predicted.extend(self.best_labels(&self.outputs(batch)?));
        }
        let truths = items.iter().flat_map(|item| &item.labels).map(Option::as_deref);
        Ok(ClassScores::new(self.labels, truths.zip(predicted)).into())
    }

    fn best_labels(&self, outputs: &[f64]) -> impl Iterator<Item = &'a str> {
        let labels = self.labels;
        outputs.chunks(labels.len()).map(move |row| labels[argmax(row)].as_str())
    }
}

/// The position of the largest value, or of the first of several.
fn argmax(values: &[f64]) -> usize {
    let mut best = 0;
    for (index, &value) in values.iter().enumerate() {
        if value > values[best] {
            best = index;
        }
    }
    best
}

fn split_into_batches<'a, 'b>(items: &'a [&'b Item]) -> Vec<&'a [&'b Item]> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut size = 0;
    for (index, item) in items.iter().enumerate() {
        size += item.size;
        if size >= PREDICTION_BATCH_SIZE || index + 1 == items.len() {
            batches.push(&items[start..=index]);
            start = index + 1;
            size = 0;
        }
    }
    batches
}
