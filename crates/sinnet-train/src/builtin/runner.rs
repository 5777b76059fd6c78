//! Running a model on items.

use sinnet::ops::argmax;
use sinnet::{AnyModel, DType, Error, Order, Passes, Plan, QuantizeOptions, Result, Value};

use super::answers::{AnswerKind, RowAnswer, applying, likeliest};
use super::backbone::Backbone;
use super::format::{DataFormat, PREDICTION_BATCH_SIZE};
use super::item::{Item, output_rows};

/// Room in a plan's cache for a text's common words. A short file fills it, so a long one takes no
/// more memory.
const CACHE_BYTES: usize = 16 << 20;
/// How far from 1 the probabilities of exclusive labels may add up, through rounding.
const MAX_SUM_ERROR: f32 = 1e-2;

pub(super) struct Runner<'a, F> {
    pub(super) model: &'a AnyModel,
    pub(super) format: &'a F,
    /// If `model` is only the head, the frozen encoder whose vectors it takes.
    pub(super) frozen: Option<&'a Backbone>,
    /// The names of the model's output columns. A regression has none.
    pub(super) labels: &'a [String],
    /// Whether any number of labels may apply to a row.
    pub(super) is_multi_label: bool,
    /// One that was made from the model's present weights.
    pub(super) plan: Option<&'a Plan<Value, Value>>,
}

/// Compiles a model with its present weights, which pays off over many batches.
pub(super) fn compile(model: &AnyModel, mut passes: Passes) -> Option<Plan<Value, Value>> {
    // A plan is a copy of the model, which would double a wrapped model's memory.
    if model.walk(Order::BreadthFirst).iter().any(|node| !node.shims().is_empty()) {
        return None;
    }
    passes.cache_bytes = CACHE_BYTES;
    // A user's layer may refuse to be copied. The model itself gives the same answers.
    model.compile_with(passes).ok()
}

impl<'a, F: DataFormat> Runner<'a, F> {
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
        let input = match self.frozen {
            Some(backbone) => backbone.frozen_vectors(items)?,
            None => self.format.encode(items)?,
        };
        let ops = self.model.ops();
        if ops.is_tuned_cpu() { Ok(input) } else { input.to_ops(&ops) }
    }

    /// The rows of the model's output for a batch, one after another.
    pub(super) fn outputs(&self, items: &[&Item]) -> Result<Vec<f32>> {
        let rows = output_rows(items);
        if rows == 0 {
            return Ok(Vec::new());
        }
        let input = self.encode(items)?;
        let output = match self.plan {
            Some(plan) => plan.predict(&input)?,
            None => self.model.predict(&input)?,
        };
        let output = output.rows()?;
        self.check_shape(output.shape(), rows)?;
        let values: Vec<f32> = match output.dtype() {
            DType::F32 => output.to_vec()?,
            _ => output.to_float(DType::F32)?.to_vec()?,
        };
        if !values.iter().fold(true, |are_finite, value| are_finite & value.is_finite()) {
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

    /// Whether a row of the output is probabilities, and not scores of some other kind.
    pub(super) fn are_probabilities(&self, row: &[f32]) -> bool {
        let adds_up = self.is_multi_label || (row.iter().sum::<f32>() - 1.0).abs() < MAX_SUM_ERROR;
        adds_up && row.iter().all(|value| (0.0..=1.0).contains(value))
    }

    /// [`outputs`](Self::outputs), which must be probabilities.
    pub(super) fn probabilities(&self, items: &[&Item]) -> Result<Vec<f32>> {
        let outputs = self.outputs(items)?;
        if !outputs.chunks(self.width()).all(|row| self.are_probabilities(row)) {
            return Err(Error::invalid(
                "the model's outputs are not probabilities: it must end in a softmax",
            ));
        }
        Ok(outputs)
    }

    /// The answer for each output row of a batch.
    pub(super) fn answers(&self, items: &[&Item], kind: AnswerKind) -> Result<Vec<RowAnswer<'a>>> {
        let outputs = match kind {
            AnswerKind::Top(_) => self.probabilities(items)?,
            _ => self.outputs(items)?,
        };
        let answer = |row: &[f32]| match (self.format.target(), kind) {
            (Some(target), _) => RowAnswer::One(target.format(row[0]).into()),
            (None, AnswerKind::One) => RowAnswer::One(self.best_label(row).into()),
            (None, AnswerKind::Several) => RowAnswer::Several(applying(self.labels, row)),
            (None, AnswerKind::Top(count)) => RowAnswer::Top(likeliest(self.labels, row, count)),
        };
        Ok(outputs.chunks(self.width()).map(answer).collect())
    }

    pub(super) fn best_label(&self, row: &[f32]) -> &'a str {
        &self.labels[argmax(row)]
    }
}

pub(super) fn split_into_batches<'a, 'b>(items: &'a [&'b Item]) -> Vec<&'a [&'b Item]> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut size = 0;
    for (index, item) in items.iter().enumerate() {
        size += item.size.max(1);
        if size >= PREDICTION_BATCH_SIZE || index + 1 == items.len() {
            batches.push(&items[start..=index]);
            start = index + 1;
            size = 0;
        }
    }
    batches
}
