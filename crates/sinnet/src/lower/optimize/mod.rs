//! The one optimizer of lowered graphs. Plans and training's fast paths both take their patterns
//! from it, on the CPU and on a GPU.
//!
//! Each pass works on its own, and none knows any particular model or layer.

mod cache_rows;
mod describe;
mod fold_tables;
mod fuse;
mod ids_only;
mod matmul;
mod skip_padding;

pub(crate) use describe::words;
pub(crate) use matmul::{CachedWindow, FusedMatmul, Margin, Padding, TailStep};

use super::{Graph, Id, Op, Step, Type};

/// A lowered graph on its way through the passes.
///
/// Steps that a pass made unnecessary stay in place, so that ids keep their meaning. See
/// [`use_counts`](Self::use_counts).
#[derive(Clone, Default)]
pub(crate) struct OptimizedGraph {
    pub(crate) steps: Vec<Work>,
    /// The type of each step's output.
    pub(crate) types: Vec<Type>,
    pub(crate) outputs: Vec<Id>,
}

/// A step of an [`OptimizedGraph`].
#[derive(Clone)]
pub(crate) enum Work {
    /// A step as it was lowered.
    Plain(Step),
    Matmul(FusedMatmul),
    /// Finds each row of `ids` in a cache. The graph `on_miss` computes the rows that it lacks.
    LookUp {
        ids: Id,
        on_miss: OptimizedGraph,
    },
    /// One output of the cache that the step `look_up` searched, as a matrix.
    Collect {
        look_up: Id,
        output: usize,
    },
}

impl OptimizedGraph {
    /// The graph before any pass. Its steps have the ids that they have in `graph`.
    pub(crate) fn new(graph: &Graph, outputs: Vec<Id>) -> Self {
        let mut optimized = Self { outputs, ..Self::default() };
        for step in &graph.steps {
            optimized.push_lowered(step);
        }
        optimized
    }

    /// Appends a step as it was lowered.
    pub(crate) fn push_lowered(&mut self, step: &Step) {
        let id = self.steps.len();
        let work = match &step.op {
            Op::Matmul { weights, bias } => {
                Work::Matmul(FusedMatmul::new(id, step.inputs[0], weights.clone(), bias.clone()))
            }
            _ => Work::Plain(step.clone()),
        };
        self.push(work, step.output.clone());
    }

    fn push(&mut self, work: Work, output: Type) -> Id {
        self.steps.push(work);
        self.types.push(output);
        self.steps.len() - 1
    }

    /// How often each step is read, counting only the outputs and the steps that they need.
    pub(crate) fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.steps.len()];
        for &output in &self.outputs {
            counts[output] += 1;
        }
        for id in (0..self.steps.len()).rev() {
            if counts[id] == 0 {
                continue;
            }
            for input in self.steps[id].inputs() {
                counts[input] += 1;
            }
        }
        counts
    }
}

impl Work {
    /// The steps that it reads. The first is the one whose rows it works on.
    pub(crate) fn inputs(&self) -> Vec<Id> {
        match self {
            Self::Plain(step) => step.inputs.clone(),
            Self::Matmul(matmul) => matmul.inputs(),
            Self::LookUp { ids, .. } => vec![*ids],
            Self::Collect { look_up, .. } => vec![*look_up],
        }
    }

    /// Replaces each id that it reads, for a move to another graph.
    fn renumber(&mut self, new_id: impl Fn(Id) -> Id) {
        let inputs = match self {
            Self::Plain(step) => step.inputs.iter_mut().collect(),
            Self::Matmul(matmul) => matmul.inputs_mut(),
            Self::LookUp { ids, .. } => vec![ids],
            Self::Collect { look_up, .. } => vec![look_up],
        };
        for input in inputs {
            *input = new_id(*input);
        }
    }
}
