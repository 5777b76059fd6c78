//! The data of a lowered graph: a list of steps, each with the type of the tensor that it makes.

use super::Op;
use crate::index::Index;
use crate::{DType, Tensor};

/// A step's position in its graph. It also stands for the tensor that the step makes.
pub type Id = usize;

/// What a model computes, as a list of operations on tensors.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The steps in running order, so each reads only the tensors of earlier ones.
    pub steps: Vec<Step>,
}

/// One operation, which makes one tensor.
#[derive(Clone, Debug)]
pub struct Step {
    /// What it computes.
    pub op: Op,
    /// The steps whose tensors it reads.
    pub inputs: Vec<Id>,
    /// The type of the tensor that it makes.
    pub output: Type,
}

/// What is known about a tensor before there is any data.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// The type of its elements.
    pub dtype: DType,
    /// The size of each axis, or `None` where that depends on the batch.
    pub dims: Vec<Option<usize>>,
}

impl Graph {
    /// Adds a step without checking it. Prefer the method for the operation, such as
    /// [`softmax`](Self::softmax), which checks the inputs' types and works out `output`.
    pub fn push(&mut self, op: Op, inputs: impl Into<Vec<Id>>, output: Type) -> Id {
        self.steps.push(Step { op, inputs: inputs.into(), output });
        self.steps.len() - 1
    }

    /// Adds a step whose output has the type of its first input, without checking it.
    pub fn push_same_type(&mut self, op: Op, inputs: &[Id]) -> Id {
        let output = self.type_of(inputs[0]).clone();
        self.push(op, inputs, output)
    }

    /// The type of the tensor that a step makes.
    pub fn type_of(&self, id: Id) -> &Type {
        &self.steps[id].output
    }
}

impl Step {
    /// Whether each row of the output depends on nothing but that row of the inputs.
    pub fn is_row_wise(&self) -> bool {
        match &self.op {
            Op::Activate(_)
            | Op::Add
            | Op::Subtract
            | Op::Multiply
            | Op::ScaleRows
            | Op::ReshapeRows
            | Op::Embed(_)
            | Op::HashEmbed { .. }
            | Op::Remap { .. }
            | Op::SparseWeights { .. } => true,
            // These work along the last axis. In a vector each element is a row, so there they
            // depend on other rows or on a row's position.
            Op::Matmul { .. }
            | Op::LayerNorm { .. }
            | Op::Softmax { .. }
            | Op::AddBias(_)
            | Op::Concat => self.output.dims.len() > 1,
            Op::Select(index) => keeps_rows_in_place(index),
            _ => false,
        }
    }
}

/// Whether `x[index]` has all the rows of `x`, in order and still on the first axis.
fn keeps_rows_in_place(index: &[Index]) -> bool {
    let takes_all_rows = index.first().is_some_and(Index::is_whole_axis);
    // numpy moves a list's axis to the front if a slice separates the list from another list or
    // a number, as in `x[:, 0, :, [1, 2]]`. To be safe, any list among three or more parts counts.
    let has_list = index.iter().any(|part| matches!(part, Index::List(_)));
    let may_move_an_axis = has_list && index.len() > 2;
    takes_all_rows && !may_move_an_axis
}

impl Type {
    /// A type with these elements and sizes.
    pub fn new(dtype: DType, dims: impl Into<Vec<Option<usize>>>) -> Self {
        Self { dtype, dims: dims.into() }
    }

    /// The type of tensors like this one, with any number of rows.
    pub fn of(tensor: &Tensor) -> Self {
        let mut dims: Vec<Option<usize>> = tensor.shape().iter().copied().map(Some).collect();
        if let Some(rows) = dims.first_mut() {
            *rows = None;
        }
        Self { dtype: tensor.dtype(), dims }
    }

    /// The type of the lengths of a batch of sequences.
    pub fn lengths() -> Self {
        Self::new(DType::I64, [None])
    }

    /// The size of the last axis, if that is fixed.
    pub fn width(&self) -> Option<usize> {
        self.dims.last().copied().flatten()
    }

    /// This type with `width` as the size of its last axis.
    pub fn with_width(&self, width: usize) -> Self {
        let mut changed = self.clone();
        changed.dims.pop();
        changed.dims.push(Some(width));
        changed
    }

    /// This type with any number of rows.
    pub fn with_any_rows(&self) -> Self {
        let mut dims = vec![None];
        dims.extend(self.dims.iter().skip(1));
        Self::new(self.dtype, dims)
    }
}
