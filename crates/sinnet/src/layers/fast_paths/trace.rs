//! Leading from the steps of a lowered graph back to the layers that made them.

use crate::layers::Forward;
use crate::lower::{Id, Traced};
use crate::model::Call;
use crate::{Backprop, Error, Mode, Node, Value};

/// A layer that a fast path has taken out of its parents.
#[derive(Clone)]
pub(super) struct Located {
    pub(super) layer: Node,
    /// Its position in its parent, if errors name that.
    position: Option<usize>,
    /// The parents that are passed over, innermost first, each with its own position.
    parents: Vec<(Node, Option<usize>)>,
}

impl Located {
    /// The layer of the call with this number.
    pub(super) fn of_call(calls: &[Call], call: usize) -> Self {
        let call = &calls[call];
        let mut parents = Vec::new();
        let mut next = call.parent;
        while let Some(parent) = next {
            parents.push((calls[parent].layer.clone(), calls[parent].position));
            next = calls[parent].parent;
        }
        Self { layer: call.layer.clone(), position: call.position, parents }
    }

    /// The layer that added this step itself, and not through a child.
    pub(super) fn of_step(calls: &[Call], step: Id) -> Option<Self> {
        // Calls are in the order of their first steps, and a child comes after its parent.
        let started = calls.partition_point(|call| call.steps.start <= step);
        let innermost = calls[..started].iter().rposition(|call| call.steps.contains(&step))?;
        Some(Self::of_call(calls, innermost))
    }

    /// Gives an error the path that it would have if this layer had been called and had failed.
    pub(super) fn locate(&self, error: Error) -> Error {
        self.add_parents(error.in_layer(&self.layer.label()))
    }

    /// Calls the layer. An error of either pass gets the whole path.
    pub(super) fn call(self, x: Value, mode: Mode) -> Forward<Value, Value> {
        let (y, backprop) = self.layer.call(x, mode).map_err(|error| self.add_parents(error))?;
        let backprop = move |dy| backprop.call(dy).map_err(|error| self.add_parents(error));
        Ok((y, Backprop::new(backprop)))
    }

    fn add_parents(&self, error: Error) -> Error {
        let mut error = at_position(error, self.position);
        for (parent, position) in &self.parents {
            error = at_position(error.in_layer(&parent.label()), *position);
        }
        error
    }
}

fn at_position(error: Error, position: Option<usize>) -> Error {
    match position {
        Some(position) => error.in_child(position),
        None => error,
    }
}

/// The calls that `call` comes down to, in running order, each from a tensor to a tensor.
///
/// It looks through layers that only hand rows along, such as `chain`, `list2ragged` and a
/// `with_array` that does not pad. There is no result if a layer needs more than the rows.
pub(super) fn unroll(calls: &[Call], call: usize) -> Option<Vec<usize>> {
    if only_hands_rows_along(calls, &calls[call]) {
        let mut unrolled = Vec::new();
        for &child in &calls[call].children {
            unrolled.extend(unroll(calls, child)?);
        }
        return Some(unrolled);
    }
    match (&calls[call].input, &calls[call].output) {
        (Traced::Tensor(_), Traced::Tensor(_)) => Some(vec![call]),
        _ => None,
    }
}

/// Whether a call adds no step of its own, and each child gets the rows of the one before.
fn only_hands_rows_along(calls: &[Call], call: &Call) -> bool {
    let mut rows = rows_of(&call.input);
    let mut next_step = call.steps.start;
    for &child in &call.children {
        let child = &calls[child];
        if rows_of(&child.input) != rows || child.steps.start != next_step {
            return false;
        }
        rows = rows_of(&child.output);
        next_step = child.steps.end;
    }
    rows.is_some() && rows == rows_of(&call.output) && next_step == call.steps.end
}

/// The step with the rows of a tensor, a list or a `Ragged`.
pub(super) fn rows_of(value: &Traced) -> Option<Id> {
    match *value {
        Traced::Tensor(rows) | Traced::Rows { rows, .. } => Some(rows),
        Traced::Padded { .. } | Traced::Tuple(_) => None,
    }
}
