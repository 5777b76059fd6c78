//! Following the elements of shapes through the nodes that compute with them.

use super::{Call, MOST_CONTENTS, Size, shapes};
use crate::fold::{broadcast_indices, rearrange};
use crate::graph::{DataType, Tensor, element_count};

type Contents = Vec<Option<Size>>;

/// The elements of the first output, whose shape is already inferred.
pub(super) fn infer(call: &Call) -> Option<Contents> {
    let (call, shape) = (*call, call.output().counts()?);
    let count = element_count(&shape).filter(|&count| count <= MOST_CONTENTS)?;
    let data_type = call.output().data_type?;
    let (low, high) = data_type.integer_range()?;
    let operand = |index: usize| -> Option<Contents> {
        let (items, from) = (items(call, index)?, call.input(index).counts()?);
        Some(broadcast_indices(&from, &shape)?.map(|at| items[at].clone()).collect())
    };
    let pairwise = |combine: fn(&Size, &Size) -> Option<Size>| -> Option<Contents> {
        Some(operand(0)?.iter().zip(operand(1)?).map(|(a, b)| combine(a.as_ref()?, &b?)).collect())
    };
    let contents = match call.op() {
        "Shape" => shapes::measured(call)?.iter().cloned().map(Some).collect(),
        "Size" => vec![Size::product(call.shape(0)?)],
        "Cast" => items(call, 0)?,
        "Add" => pairwise(Size::plus)?,
        "Sub" => pairwise(|a, b| a.plus(&b.times(&(-1).into())?))?,
        "Mul" => pairwise(Size::times)?,
        "Div" => pairwise(|a, b| b.fixed().and(a.over(b)))?,
        "Equal" => pairwise(equal)?,
        "Where" => {
            let choices = operand(0)?.into_iter().zip(operand(1)?.into_iter().zip(operand(2)?));
            choices.map(|(test, (yes, no))| if test?.fixed()? != 0 { yes } else { no }).collect()
        }
        "Concat" => moved(call, call.node.inputs.len(), &shape)?,
        _ => moved(call, 1, &shape)?,
    };
    // Arithmetic and casts wrap round, so a result is known only if its type is sure to hold it.
    let may_wrap = ["Add", "Cast", "Mul", "Sub"].contains(&call.op());
    let fits = |size: &Size| match (size.fixed(), data_type) {
        (Some(value), _) => (low..=high).contains(&value.into()),
        (None, DataType::I32) => !may_wrap || size.bits() <= 31,
        (None, DataType::I64) => !may_wrap || size.bits() <= 63,
        (None, _) => false,
    };
    (contents.len() == count).then(|| contents.into_iter().map(|size| size.filter(fits)).collect())
}

/// An input's elements, which may all be unknown.
fn items(call: Call, index: usize) -> Option<Contents> {
    let count =
        element_count(&call.input(index).counts()?).filter(|&count| count <= MOST_CONTENTS)?;
    Some(call.input(index).contents.clone().unwrap_or_else(|| vec![None; count]))
}

fn equal(a: &Size, b: &Size) -> Option<Size> {
    let is_below = |a: &Size, b: &Size| a.fixed().is_some_and(|a| a < 0) && !b.may_be_negative();
    let differ = a.fixed().and(b.fixed()).is_some() || is_below(a, b) || is_below(b, a);
    (a == b || differ).then(|| i64::from(a == b).into())
}

/// Runs an operator that only moves elements on their numbers, to see where each one goes.
fn moved(call: Call, sources: usize, shape: &[usize]) -> Option<Contents> {
    let (mut all, mut numbered) = (Contents::new(), Vec::new());
    for index in 0..sources {
        let start = all.len() as u64;
        all.extend(items(call, index)?);
        numbered.push(Tensor::from_patterns(
            DataType::U64,
            call.input(index).counts()?,
            start..all.len() as u64,
        ));
    }
    let numbers = rearrange(call, &numbered.iter().collect::<Vec<_>>(), shape)?;
    Some((0..numbers.len()).map(|at| all[numbers.pattern_at(at) as usize].clone()).collect())
}
