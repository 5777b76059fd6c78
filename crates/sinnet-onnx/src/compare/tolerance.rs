//! Comparing two values element by element.

use sinnet_ops::difference::{Closeness, absolute_error};

use super::report::{Discrepancy, OutputReport};
use crate::evaluate::Value;
use crate::graph::{DataType, Tensor};

/// How far two floats may be apart: at most `atol + rtol * min(|a|, |b|)`.
///
/// NaN agrees only with NaN, and an infinity only with itself. Integers and strings must be equal.
#[derive(Clone, Copy)]
pub struct Tolerance {
    /// The part that grows with the size of the numbers.
    pub rtol: f64,
    /// The part that is the same for all numbers.
    pub atol: f64,
}

/// How far apart the two sides of one element are.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    /// The absolute difference. It is infinite for elements that disagree and have none.
    pub(super) error: f64,
    /// The largest error that counts as agreement.
    pub(super) allowed: f64,
}

impl Gap {
    fn with_no_tolerance(error: f64) -> Self {
        Self { error, allowed: 0.0 }
    }

    pub(super) fn is_too_large(self) -> bool {
        self.error > self.allowed
    }
}

impl Tolerance {
    /// Compares two values, and adds their elements to the counts and the largest error in `total`.
    ///
    /// Elements that disagree show in `total.differing`. The result is `Err` only if the values differ
    /// in type or shape, with a text such as `float32[2] in the first model and float32[3] in the second`.
    /// Where only their float types differ, the elements are added all the same.
    pub fn compare(
        self,
        first: &Value,
        second: &Value,
        total: &mut OutputReport,
    ) -> Result<(), String> {
        let pairs = pair_tensors(first, second)?;
        for pair in &pairs {
            self.add_pair(pair, total);
        }
        match pairs.into_iter().find(TensorPair::changes_type) {
            Some(pair) => Err(type_mismatch(&pair.first.into(), &pair.second.into())),
            None => Ok(()),
        }
    }

    /// Whether two values have the same type and shape, and all their elements agree.
    pub(super) fn agree(self, first: &Value, second: &Value) -> bool {
        let mut total = OutputReport::default();
        self.compare(first, second, &mut total).is_ok() && total.differing == 0
    }

    /// Like [`agree`](Self::agree), but floats may have two types, and differ by the rounding of either.
    pub(super) fn agree_in_any_float_type(self, first: &Value, second: &Value) -> bool {
        let Ok(pairs) = pair_tensors(first, second) else { return false };
        let mut total = OutputReport::default();
        for pair in &pairs {
            let mut tolerance = self;
            if pair.changes_type() {
                for tensor in [&pair.first, &pair.second] {
                    tolerance.rtol =
                        tolerance.rtol.max(tensor.data_type().epsilon().unwrap_or(0.0));
                }
            }
            tolerance.add_pair(pair, &mut total);
        }
        total.differing == 0
    }

    fn add_pair(self, pair: &TensorPair, total: &mut OutputReport) {
        total.elements += pair.len() as u64;
        // A rewritten model often gives the very same bits, which takes far less work to see.
        if pair.first == pair.second {
            total.compared += finite_count(&pair.first) as u64;
            return;
        }
        for index in 0..pair.len() {
            self.add_element(pair, index, total);
        }
    }

    fn add_element(self, pair: &TensorPair, index: usize, total: &mut OutputReport) {
        let gap = self.gap(pair, index);
        let is_finite = !pair.data_type().is_float()
            || (pair.first.float_at(index).is_finite() && gap.error.is_finite());
        if is_finite {
            total.compared += 1;
        }

        // Once an element disagrees, only such elements can have the largest error. One that agrees
        // may have a larger error, on a larger value, but is of no interest.
        let largest_so_far = total.largest_error.as_ref().map_or(0.0, |largest| largest.error);
        let is_largest = if gap.is_too_large() {
            total.differing == 0 || gap.error > largest_so_far
        } else {
            total.differing == 0 && gap.error > largest_so_far
        };
        if is_largest {
            total.largest_error = Some(pair.discrepancy(index, gap.error));
        }
        if gap.is_too_large() {
            total.differing += 1;
        }
    }

    pub(super) fn gap(self, pair: &TensorPair, index: usize) -> Gap {
        let TensorPair { first, second, .. } = pair;
        if pair.data_type().is_float() {
            return self.gap_of_floats(first.float_at(index), second.float_at(index));
        }
        if pair.data_type() == DataType::STRING {
            let are_equal = first.strings[index] == second.strings[index];
            return Gap::with_no_tolerance(if are_equal { 0.0 } else { f64::INFINITY });
        }
        let difference = first.integer_at(index) - second.integer_at(index);
        Gap::with_no_tolerance(difference.abs() as f64)
    }

    fn gap_of_floats(self, a: f64, b: f64) -> Gap {
        let error = absolute_error(a, b);
        if a.is_finite() && b.is_finite() {
            return Gap { error, allowed: self.atol + self.rtol * a.abs().min(b.abs()) };
        }
        Gap::with_no_tolerance(error)
    }
}

/// How close `second` is to `first`. `None` if they hold strings, or differ in more than their float type.
pub(super) fn closeness(first: &Value, second: &Value) -> Option<Closeness> {
    let pairs = pair_tensors(first, second).ok()?;
    if !pairs.iter().all(|pair| pair.data_type().is_real()) {
        return None;
    }
    if first == second {
        return Some(Closeness::EXACT);
    }
    let elements = pairs.iter().flat_map(|TensorPair { first, second, .. }| {
        (0..first.len()).map(|index| (first.float_at(index), second.float_at(index)))
    });
    Some(Closeness::of(elements))
}

/// The tensors in a value, with complex ones as floats.
fn tensors_of(value: &Value) -> Vec<Tensor> {
    let pairs = pair_tensors(value, value).unwrap_or_default();
    pairs.into_iter().map(|pair| pair.first).collect()
}

pub(super) fn holds_floats(value: &Value) -> bool {
    tensors_of(value).iter().all(|tensor| tensor.data_type().is_float())
}

/// Whether a value holds a NaN or an infinity.
pub(super) fn has_non_finite(value: &Value) -> bool {
    tensors_of(value).iter().any(|tensor| finite_count(tensor) < tensor.len())
}

fn finite_count(tensor: &Tensor) -> usize {
    if !tensor.data_type().is_float() {
        return tensor.len();
    }
    (0..tensor.len()).filter(|&index| tensor.float_at(index).is_finite()).count()
}

/// Two tensors of one shape, from the same place in two values. They have one type, or are both floats.
pub(super) struct TensorPair {
    first: Tensor,
    second: Tensor,
    /// Their index in each sequence that encloses them, outermost first.
    sequence_indices: Vec<usize>,
}

impl TensorPair {
    pub(super) fn len(&self) -> usize {
        self.first.len()
    }

    pub(super) fn data_type(&self) -> DataType {
        self.first.data_type()
    }

    pub(super) fn changes_type(&self) -> bool {
        self.first.data_type() != self.second.data_type()
    }

    fn discrepancy(&self, flat_index: usize, error: f64) -> Discrepancy {
        let shape = self.first.shape();
        let mut index = self.sequence_indices.clone();
        for (axis, size) in shape.iter().enumerate() {
            let stride: usize = shape[axis + 1..].iter().product();
            index.push(flat_index / stride % size);
        }
        Discrepancy {
            error,
            index,
            first: element_text(&self.first, flat_index),
            second: element_text(&self.second, flat_index),
        }
    }
}

fn element_text(tensor: &Tensor, index: usize) -> String {
    match tensor.data_type() {
        DataType::STRING => format!("{:?}", String::from_utf8_lossy(&tensor.strings[index])),
        DataType::F64 => format!("{:?}", tensor.float_at(index)),
        // As `f64`, it would print digits that it does not have.
        other if other.is_float() => format!("{:?}", tensor.float_at(index) as f32),
        _ => tensor.integer_at(index).to_string(),
    }
}

/// Pairs up the tensors in two values. An error says how they differ in more than their float type.
pub(super) fn pair_tensors(first: &Value, second: &Value) -> Result<Vec<TensorPair>, String> {
    let mut pairs = Vec::new();
    collect_pairs(first, second, &[], &mut pairs)?;
    Ok(pairs)
}

fn collect_pairs(
    first: &Value,
    second: &Value,
    sequence_indices: &[usize],
    pairs: &mut Vec<TensorPair>,
) -> Result<(), String> {
    match (first, second) {
        (Value::Tensor(a), Value::Tensor(b)) if are_comparable(a, b) => {
            pairs.push(TensorPair {
                first: complex_as_floats(a),
                second: complex_as_floats(b),
                sequence_indices: sequence_indices.to_vec(),
            });
        }
        (Value::Sequence(a), Value::Sequence(b)) if a.len() == b.len() => {
            for (index, (a, b)) in a.iter().zip(b).enumerate() {
                collect_pairs(a, b, &[sequence_indices, &[index]].concat(), pairs)?;
            }
        }
        (Value::Map(a), Value::Map(b)) => {
            let (keys_a, values_a) = &**a;
            let (keys_b, values_b) = &**b;
            if keys_a != keys_b {
                return Err(type_mismatch(first, second));
            }
            let values_a = Value::Tensor(values_a.clone());
            let values_b = Value::Tensor(values_b.clone());
            collect_pairs(&values_a, &values_b, sequence_indices, pairs)?;
        }
        (Value::None, Value::None) => {}
        _ => return Err(type_mismatch(first, second)),
    }
    Ok(())
}

fn are_comparable(a: &Tensor, b: &Tensor) -> bool {
    let are_floats = a.data_type().is_float() && b.data_type().is_float();
    let have_one_type = a.data_type() == b.data_type() && a.is_understood();
    a.shape() == b.shape() && (have_one_type || are_floats)
}

/// A complex tensor as floats, with a last axis for the two parts. Any other tensor stays as it is.
fn complex_as_floats(tensor: &Tensor) -> Tensor {
    match tensor.data_type().complex_part() {
        Some(part) => Tensor::unchecked(part, [tensor.shape(), &[2]].concat(), tensor.data.clone()),
        None => tensor.clone(),
    }
}

fn type_mismatch(first: &Value, second: &Value) -> String {
    format!("{} in the first model and {} in the second", type_text(first), type_text(second))
}

fn type_text(value: &Value) -> String {
    match value {
        Value::Tensor(tensor) => format!("{}{:?}", tensor.data_type(), tensor.shape()),
        Value::Sequence(items) => format!("a sequence of {}", items.len()),
        Value::Map(map) => {
            let (keys, _) = &**map;
            format!("a map with the keys {keys:?}")
        }
        Value::None => "not there".into(),
    }
}
