//! Comparing a plan's outputs with the full model's, row by row.

use std::collections::HashSet;

use sinnet_ops::difference::{absolute_error, cosine};

use super::ties::{OddsErrors, Probabilities};
use crate::{DType, Error, Ops, Result, Tensor, Value};

/// The cosine that stands for a difference with no angle, such as another shape or another integer.
const MISMATCH: f64 = -1.0;

/// How near some outputs are to the full model's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Agreement {
    /// The smallest cosine of any row.
    pub(super) cosine: f64,
    /// The sum of `1 - cosine` over all rows.
    pub(super) total_distance: f64,
    /// The largest finite difference of any element.
    pub(super) largest_error: f64,
    /// The number of rows in which the full model has only finite numbers.
    pub(super) rows: usize,
    /// The errors of those rows that are probabilities.
    pub(super) odds_errors: OddsErrors,
}

impl Agreement {
    pub(super) fn of_nothing() -> Self {
        let odds_errors = OddsErrors::default();
        Self { cosine: 1.0, total_distance: 0.0, largest_error: 0.0, rows: 0, odds_errors }
    }

    /// A measure for ranking precisions, which depends far less on chance than the worst row does.
    pub(super) fn usual_distance(&self) -> f64 {
        let mean_distance = self.total_distance / self.rows.max(1) as f64;
        mean_distance + (1.0 - self.odds_errors.worst_tie_cosine())
    }

    fn add_cosine(&mut self, cosine: f64) {
        self.cosine = self.cosine.min(cosine);
        self.total_distance += 1.0 - cosine;
    }

    fn add_part(&mut self, expected: &Part, actual: &Part, spread: f64) -> Result<()> {
        match (expected, actual) {
            (Part::Text(expected), Part::Text(actual)) => {
                self.add_exact_row(expected == actual);
            }
            (Part::Rows(expected), Part::Rows(actual))
                if expected.dtype() == actual.dtype() && expected.shape() == actual.shape() =>
            {
                if expected.dtype().is_float() {
                    self.add_floats(expected, actual, spread)?;
                } else {
                    self.add_integers(expected, actual)?;
                }
            }
            _ => self.add_cosine(MISMATCH),
        }
        Ok(())
    }

    fn add_exact_row(&mut self, is_equal: bool) {
        self.rows += 1;
        self.add_cosine(if is_equal { 1.0 } else { MISMATCH });
    }

    fn add_integers(&mut self, expected: &Tensor, actual: &Tensor) -> Result<()> {
        let width = row_width(expected);
        let expected = whole_numbers(expected)?;
        let actual = whole_numbers(actual)?;
        for (expected, actual) in expected.chunks(width).zip(actual.chunks(width)) {
            self.add_exact_row(expected == actual);
        }
        Ok(())
    }

    fn add_floats(&mut self, expected: &Tensor, actual: &Tensor, spread: f64) -> Result<()> {
        let width = row_width(expected);
        let expected = expected.to_f64_vec()?;
        let actual = actual.to_f64_vec()?;
        let probabilities = Probabilities::of(&expected, width);
        for (expected, actual) in expected.chunks(width).zip(actual.chunks(width)) {
            // A row with NaN or an infinity has no direction. The plan must not hide or cause one.
            if is_finite(expected) != is_finite(actual) {
                self.add_cosine(MISMATCH);
            } else if is_finite(expected) {
                self.add_finite_row(expected, actual, spread);
                if let Some(kind) = probabilities {
                    self.odds_errors.add(kind, expected, actual);
                }
            }
        }
        Ok(())
    }

    fn add_finite_row(&mut self, expected: &[f64], actual: &[f64], spread: f64) {
        self.rows += 1;
        for (&expected, &actual) in expected.iter().zip(actual) {
            let error = absolute_error(expected, actual).min(f64::MAX);
            self.largest_error = self.largest_error.max(error);
        }
        if let ([expected], [actual]) = (expected, actual) {
            // The cosine of two single numbers tells only whether their signs agree. So the error
            // counts as a step at right angles to a vector that is as long as the outputs' spread.
            let error = absolute_error(*expected, *actual).min(f64::MAX);
            self.add_cosine(cosine(&[spread, 0.0], &[spread, error]));
        } else {
            self.add_cosine(cosine(expected, actual));
        }
    }
}

/// The full model's output for one batch.
pub(super) struct Expected {
    parts: Vec<Part>,
}

/// The full model's outputs for a whole sample.
pub(super) struct Reference {
    batches: Vec<Expected>,
    /// What the errors of one-column outputs are measured against. See [`spreads`].
    spreads: Vec<f64>,
}

/// A piece of an output that is compared as a whole.
enum Part {
    Rows(Tensor),
    Text(String),
}

impl Expected {
    pub(super) fn new(output: &Value) -> Result<Self> {
        // A layer in Python may hand out an array that it writes to again at its next call.
        let parts = parts_of(&output.detached()?)?;
        Ok(Self { parts })
    }
}

impl Reference {
    pub(super) fn new(batches: Vec<Expected>) -> Result<Self> {
        let spreads = spreads(&batches)?;
        Ok(Self { batches, spreads })
    }

    /// Whether at least `count` different rows would show a small error. Integers do not, since they
    /// hide how near they came to differing, and neither do saturated probabilities.
    pub(super) fn has_telling_rows(&self, count: usize) -> Result<bool> {
        let mut different_rows: HashSet<Vec<u64>> = HashSet::new();
        for part in self.batches.iter().flat_map(|batch| &batch.parts) {
            let Part::Rows(rows) = part else { continue };
            if !rows.dtype().is_float() {
                continue;
            }
            let width = row_width(rows);
            let values = rows.to_f64_vec()?;
            let probabilities = Probabilities::of(&values, width);
            for row in values.chunks(width) {
                if !is_finite(row) || probabilities.is_some_and(|kind| kind.is_saturated(row)) {
                    continue;
                }
                different_rows.insert(row.iter().map(|value| value.to_bits()).collect());
                if different_rows.len() >= count {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Compares each batch with what `predict` gives for that batch's position.
    pub(super) fn compare(&self, predict: impl Fn(usize) -> Result<Value>) -> Result<Agreement> {
        let mut agreement = Agreement::of_nothing();
        for (position, expected) in self.batches.iter().enumerate() {
            let actual = parts_of(&predict(position)?)?;
            if actual.len() != expected.parts.len() {
                agreement.add_cosine(MISMATCH);
                continue;
            }
            for (index, expected) in expected.parts.iter().enumerate() {
                agreement.add_part(expected, &actual[index], self.spreads[index])?;
            }
        }
        Ok(agreement)
    }
}

fn parts_of(output: &Value) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    push_parts(output, &mut parts)?;
    Ok(parts)
}

fn push_parts(output: &Value, parts: &mut Vec<Part>) -> Result<()> {
    match output {
        Value::Tensor(_) | Value::Ragged(_) | Value::Sequences(_) => {
            parts.push(Part::Rows(output.rows()?.to_host()?));
        }
        // Nobody reads the padding, so it does not count.
        Value::Padded(padded) => {
            let on_host = padded.with_data(padded.data().to_host()?)?;
            parts.push(Part::Rows(Ops::cpu().to_ragged(&on_host)?.data().clone()));
        }
        Value::Tuple(items) | Value::List(items) => {
            for item in items {
                push_parts(item, parts)?;
            }
        }
        Value::String(text) => parts.push(Part::Text(text.to_string())),
        Value::Opaque(_) => {
            let expected = "an output of arrays or text, to compare the quantized plan's with";
            return Err(Error::mismatch(expected, output.describe()));
        }
    }
    Ok(())
}

/// Rows lie along the last axis. In a vector, each element is a row.
fn row_width(tensor: &Tensor) -> usize {
    if tensor.shape().len() < 2 { 1 } else { tensor.width().max(1) }
}

/// The values of a tensor of integers or booleans.
fn whole_numbers(tensor: &Tensor) -> Result<Vec<i128>> {
    if tensor.dtype() == DType::Bool {
        return Ok(tensor.to_f64_vec()?.into_iter().map(|value| value as i128).collect());
    }
    Ok(tensor.to_integers()?)
}

fn is_finite(row: &[f64]) -> bool {
    row.iter().all(|value| value.is_finite())
}

/// The spread of each part of the output over all batches, if it has one column of floats.
fn spreads(batches: &[Expected]) -> Result<Vec<f64>> {
    let part_count = batches.iter().map(|batch| batch.parts.len()).max().unwrap_or(0);
    let mut columns = vec![Vec::new(); part_count];
    for batch in batches {
        for (part, column) in batch.parts.iter().zip(&mut columns) {
            if let Part::Rows(rows) = part
                && rows.dtype().is_float()
                && row_width(rows) == 1
            {
                column.extend(rows.to_f64_vec()?.into_iter().filter(|value| value.is_finite()));
            }
        }
    }
    Ok(columns.iter().map(|column| spread(column)).collect())
}

/// The standard deviation of `values`, or their magnitude if they are all the same.
fn spread(values: &[f64]) -> f64 {
    let Some(&first) = values.first() else { return 0.0 };
    if values.iter().all(|&value| value == first) {
        return first.abs();
    }
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    variance.sqrt().min(f64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Padded;

    fn matrix(width: usize, values: &[f32]) -> Value {
        Tensor::new([values.len() / width, width], values.to_vec()).unwrap().into()
    }

    fn agreement(expected: Value, actual: Value) -> Agreement {
        let reference = Reference::new(vec![Expected::new(&expected).unwrap()]).unwrap();
        reference.compare(|_| Ok(actual.clone())).unwrap()
    }

    #[test]
    fn the_worst_row_of_any_part_counts() {
        let same = matrix(2, &[1.0, 2.0, 0.0, 0.0]);
        let expected = Value::Tuple(vec![same.clone(), matrix(2, &[1.0, 0.0, 3.0, 4.0])]);
        let actual = Value::Tuple(vec![same, matrix(2, &[1.0, 0.0, 4.0, 3.0])]);
        let found = agreement(expected, actual);
        assert!((found.cosine - 0.96).abs() < 1e-12, "{found:?}");
        assert_eq!(found.largest_error, 1.0);
        assert_eq!(found.rows, 4);
    }

    #[test]
    fn one_column_is_measured_against_its_spread() {
        // The standard deviation is 4 and the error is 3, whatever the mean.
        let found = agreement(matrix(1, &[996.0, 1004.0]), matrix(1, &[999.0, 1004.0]));
        assert!((found.cosine - 0.8).abs() < 1e-12, "{found:?}");
        let single = agreement(matrix(1, &[4.0]), matrix(1, &[7.0]));
        assert!((single.cosine - 0.8).abs() < 1e-12, "{single:?}");
    }

    #[test]
    fn a_row_that_is_not_finite_must_stay_so() {
        let broken = || matrix(2, &[f32::INFINITY, 1.0]);
        let both = agreement(broken(), matrix(2, &[f32::NAN, f32::NAN]));
        assert_eq!(both.cosine, 1.0);
        assert_eq!(both.rows, 0);
        assert_eq!(agreement(broken(), matrix(2, &[1.0, 1.0])).cosine, MISMATCH);
        assert_eq!(agreement(matrix(2, &[1.0, 1.0]), broken()).cosine, MISMATCH);
    }

    #[test]
    fn integers_text_and_shapes_must_be_equal() {
        let ids = |last: u64| Value::from(Tensor::new([1, 2], vec![u64::MAX, last]).unwrap());
        let text = |text: &str| Value::String(text.into());
        assert_eq!(agreement(ids(1), ids(1)).cosine, 1.0);
        assert_eq!(agreement(ids(1), ids(2)).cosine, MISMATCH);
        assert_eq!(agreement(text("a"), text("a")).cosine, 1.0);
        assert_eq!(agreement(text("a"), text("b")).cosine, MISMATCH);
        assert_eq!(agreement(matrix(2, &[1.0; 2]), matrix(2, &[1.0; 4])).cosine, MISMATCH);
        assert_eq!(agreement(Value::List(vec![text("a")]), Value::List(vec![])).cosine, MISMATCH);
    }

    #[test]
    fn only_different_rows_that_can_show_an_error_are_telling() {
        let integers = Tensor::new([2, 1], vec![1u64, 2]).unwrap().into();
        let floats = matrix(2, &[1.0, 2.0, 1.0, 2.0, f32::NAN, 0.0]);
        let probabilities = matrix(2, &[0.25, 0.75, 1.0, 0.0]);
        let output = Value::Tuple(vec![integers, floats, probabilities]);
        let reference = Reference::new(vec![Expected::new(&output).unwrap()]).unwrap();
        assert!(reference.has_telling_rows(2).unwrap());
        assert!(!reference.has_telling_rows(3).unwrap());
    }

    #[test]
    fn padding_does_not_count() {
        let padded = |padding: f32| {
            let values = vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0, padding, 1.0];
            let data = Tensor::new([2, 2, 2], values).unwrap();
            Value::from(Padded::new(data, vec![2, 1], vec![0, 1]).unwrap())
        };
        let found = agreement(padded(9.0), padded(-9.0));
        assert_eq!(found.cosine, 1.0);
        assert_eq!(found.rows, 3);
    }
}
