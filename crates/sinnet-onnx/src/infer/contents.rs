//! Following the elements of small integer tensors, such as shapes, through the nodes that compute
//! with them. An element may be symbolic: the first one of `Shape(x)` is the size of `x`'s batch axis.

use super::call::Call;
use super::constants::rearrange;
use super::facts::{Contents, MAX_CONTENTS};
use super::shapes::returned_sizes;
use super::size::Size;
use crate::fold::broadcast_indices;
use crate::graph::{DataType, Tensor, element_count};

/// The elements of the first output, whose type and shape must be inferred already.
pub(super) fn infer(call: Call) -> Option<Contents> {
    let shape = call.output().fixed_shape()?;
    let count = element_count(&shape)?;
    let data_type = call.output().data_type?;
    if count > MAX_CONTENTS || data_type.integer_range().is_none() {
        return None;
    }
    let mut contents = match call.op() {
        "Shape" => returned_sizes(call)?.iter().cloned().map(Some).collect(),
        "Size" => vec![Size::product(call.shape(0)?)],
        "Cast" => input_contents(call, 0)?,
        "Add" => pairwise(call, &shape, Size::plus)?,
        "Sub" => pairwise(call, &shape, Size::minus)?,
        "Mul" => pairwise(call, &shape, Size::times)?,
        "Div" => pairwise(call, &shape, divide)?,
        "Equal" => pairwise(call, &shape, equal)?,
        "Where" => choose(call, &shape)?,
        "Concat" => moved(call, call.node.inputs.len(), &shape)?,
        _ => moved(call, 1, &shape)?,
    };
    if contents.len() != count {
        return None;
    }
    let may_wrap = matches!(call.op(), "Add" | "Cast" | "Mul" | "Sub");
    for element in &mut contents {
        element.take_if(|size| !is_sure_to_fit(size, data_type, may_wrap));
    }
    Some(contents)
}

/// Arithmetic and casts wrap around, so their result is known only if its type is sure to hold it.
fn is_sure_to_fit(size: &Size, data_type: DataType, may_wrap: bool) -> bool {
    if let Some(value) = size.fixed() {
        let range = data_type.integer_range();
        return range.is_some_and(|(min, max)| (min..=max).contains(&value.into()));
    }
    match data_type {
        DataType::I32 => !may_wrap || size.bits() <= 31,
        DataType::I64 => !may_wrap || size.bits() <= 63,
        _ => false,
    }
}

/// The elements of a small input, which may all be unknown.
fn input_contents(call: Call, index: usize) -> Option<Contents> {
    let input = call.input(index);
    let count = element_count(&input.fixed_shape()?)?;
    if count > MAX_CONTENTS {
        return None;
    }
    Some(input.contents.clone().unwrap_or_else(|| vec![None; count]))
}

/// The elements of a small input, broadcast to `shape`.
fn broadcast_contents(call: Call, index: usize, shape: &[usize]) -> Option<Contents> {
    let contents = input_contents(call, index)?;
    let indices = broadcast_indices(&call.input(index).fixed_shape()?, shape)?;
    Some(indices.map(|index| contents[index].clone()).collect())
}

fn pairwise(
    call: Call,
    shape: &[usize],
    combine: fn(&Size, &Size) -> Option<Size>,
) -> Option<Contents> {
    let left = broadcast_contents(call, 0, shape)?;
    let right = broadcast_contents(call, 1, shape)?;
    Some(left.into_iter().zip(right).map(|(a, b)| combine(&a?, &b?)).collect())
}

fn divide(dividend: &Size, divisor: &Size) -> Option<Size> {
    // A symbolic divisor may be 0.
    if divisor.fixed().is_some() { dividend.divided_by(divisor) } else { None }
}

/// 1 if the two are sure to be equal, and 0 if they are sure to differ.
fn equal(a: &Size, b: &Size) -> Option<Size> {
    if a == b {
        return Some(1.into());
    }
    let are_sure_to_differ = match (a.fixed(), b.fixed()) {
        (Some(_), Some(_)) => true,
        (Some(a), None) => a < 0 && !b.may_be_negative(),
        (None, Some(b)) => b < 0 && !a.may_be_negative(),
        (None, None) => false,
    };
    if are_sure_to_differ { Some(0.into()) } else { None }
}

fn choose(call: Call, shape: &[usize]) -> Option<Contents> {
    let conditions = broadcast_contents(call, 0, shape)?;
    let if_true = broadcast_contents(call, 1, shape)?;
    let if_false = broadcast_contents(call, 2, shape)?;
    let mut contents = Contents::new();
    for (index, condition) in conditions.iter().enumerate() {
        contents.push(match condition.as_ref().and_then(Size::fixed) {
            Some(0) => if_false[index].clone(),
            Some(_) => if_true[index].clone(),
            None => None,
        });
    }
    Some(contents)
}

/// The result of an operator that only moves the elements of its first `input_count` inputs.
///
/// The elements are numbered, and the folding kernel runs on those numbers to show where each one goes.
fn moved(call: Call, input_count: usize, shape: &[usize]) -> Option<Contents> {
    let mut elements = Contents::new();
    let mut numbered_inputs = Vec::new();
    for index in 0..input_count {
        let first_number = elements.len() as u64;
        elements.extend(input_contents(call, index)?);
        let numbers = first_number..elements.len() as u64;
        let input_shape = call.input(index).fixed_shape()?;
        numbered_inputs.push(Tensor::from_patterns(DataType::U64, input_shape, numbers));
    }
    let numbered_inputs: Vec<&Tensor> = numbered_inputs.iter().collect();
    let output = rearrange(call, &numbered_inputs, shape)?;
    let numbers = (0..output.len()).map(|index| output.pattern_at(index) as usize);
    Some(numbers.map(|number| elements[number].clone()).collect())
}
