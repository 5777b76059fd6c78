//! Passes over a lowered graph. Each works on its own, and none knows any particular model.

mod cache_rows;
mod fuse;
mod skip_padding;

use sinnet_ops::fused::Tail;

use super::program::Program;
use crate::lower::{Graph, Id, Op, Step, Type};
use crate::{Result, Tensor};

/// What [`compile`](crate::Model::compile) does besides packing weights. All is on by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Passes {
    /// Runs each product with the window before it and the work on each row after it, a block of rows at a time.
    pub fuse: bool,
    /// Computes only those pad rows of `with_array` that can reach a real row.
    pub skip_padding: bool,
    /// Keeps what depends on a row of ids alone, for the next time that row comes.
    pub cache_rows: bool,
    /// Keeps a row's share of the first window's product too.
    pub cache_windows: bool,
    /// Multiplies windows of three rows by Winograd's F(4,3), with half the multiplications.
    pub winograd: bool,
    /// The most memory that a cache takes: 64 MiB by default.
    pub cache_bytes: usize,
}

impl Default for Passes {
    fn default() -> Self {
        Self {
            fuse: true,
            skip_padding: true,
            cache_rows: true,
            cache_windows: true,
            winograd: true,
            cache_bytes: 64 << 20,
        }
    }
}

impl Passes {
    /// No passes: the plan only packs the weights.
    pub fn none() -> Self {
        Self {
            fuse: false,
            skip_padding: false,
            cache_rows: false,
            cache_windows: false,
            winograd: false,
            ..Self::default()
        }
    }

    pub(super) fn apply(self, graph: Graph, outputs: Vec<Id>) -> Result<Program> {
        let (types, steps) =
            graph.steps.into_iter().map(|step| (step.output.clone(), Work::from(step))).unzip();
        let mut draft = Draft { steps, types, outputs };
        if self.fuse || self.winograd || self.cache_windows {
            fuse::windows(&mut draft);
        }
        if self.fuse {
            fuse::tails(&mut draft);
        }
        if self.skip_padding {
            skip_padding::apply(&mut draft);
        }
        if self.cache_rows || self.cache_windows {
            cache_rows::apply(&mut draft, self)?;
        }
        Program::new(draft, self.winograd)
    }
}

/// A graph on its way through the passes. Steps that nothing needs any more stay until the end.
#[derive(Clone, Default)]
pub(super) struct Draft {
    pub(super) steps: Vec<Work>,
    pub(super) types: Vec<Type>,
    pub(super) outputs: Vec<Id>,
}

#[derive(Clone)]
pub(super) enum Work {
    Plain(Step),
    Product(Product),
    /// Finds each row of `ids` in a cache of the outputs of `inner`.
    LookUp {
        ids: Id,
        inner: Draft,
        max_bytes: usize,
    },
    /// One of those outputs, as a matrix.
    Collect {
        found: Id,
        output: usize,
    },
}

#[derive(Clone)]
pub(super) struct Product {
    pub(super) weights: Tensor,
    pub(super) bias: Tensor,
    pub(super) x: Id,
    /// Of the window before it, and the sequences that bound that.
    pub(super) radius: usize,
    pub(super) lengths: Option<Id>,
    pub(super) tail: Vec<Tail>,
    pub(super) addends: Vec<Id>,
    pub(super) margin: Option<Margin>,
    /// If set, `x` is a [`Work::LookUp`].
    pub(super) sides: Option<Sides>,
}

/// Of sequences that were flattened with `pad`, only the real rows matter, and so many `rows` on each side.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Margin {
    pub(super) lengths: Id,
    pub(super) pad: usize,
    pub(super) rows: usize,
}

/// Which cached output has each row's products, and the lengths and pad by which the rows are flattened.
#[derive(Clone, Copy)]
pub(super) struct Sides {
    pub(super) output: usize,
    /// The output with the rows themselves, if they are an addend. That addend is then `x` too.
    pub(super) own_rows: Option<usize>,
    pub(super) flattening: Option<(Id, usize)>,
}

impl From<Step> for Work {
    fn from(step: Step) -> Self {
        match step.op {
            Op::Matmul { weights, bias } => {
                Self::Product(Product::new(weights, bias, step.inputs[0]))
            }
            _ => Self::Plain(step),
        }
    }
}

impl Product {
    fn new(weights: Tensor, bias: Tensor, x: Id) -> Self {
        Self {
            weights,
            bias,
            x,
            radius: 0,
            lengths: None,
            tail: Vec::new(),
            addends: Vec::new(),
            margin: None,
            sides: None,
        }
    }

    fn inputs_mut(&mut self) -> impl Iterator<Item = &mut Id> {
        let flattening = self
            .sides
            .as_mut()
            .and_then(|sides| sides.flattening.as_mut())
            .map(|(lengths, _)| lengths);
        let margin = self.margin.as_mut().map(|margin| &mut margin.lengths);
        [&mut self.x]
            .into_iter()
            .chain(&mut self.addends)
            .chain(&mut self.lengths)
            .chain(margin)
            .chain(flattening)
    }

    pub(super) fn inputs(&self) -> Vec<Id> {
        let mut inputs: Vec<Id> = self.clone().inputs_mut().map(|id| *id).collect();
        inputs.dedup();
        inputs
    }
}

impl Work {
    pub(super) fn inputs(&self) -> Vec<Id> {
        match self {
            Self::Plain(step) => step.inputs.clone(),
            Self::Product(product) => product.inputs(),
            Self::LookUp { ids: id, .. } | Self::Collect { found: id, .. } => vec![*id],
        }
    }

    fn renumber(&mut self, new: impl Fn(Id) -> Id) {
        match self {
            Self::Plain(step) => step.inputs.iter_mut().for_each(|id| *id = new(*id)),
            Self::Product(product) => product.inputs_mut().for_each(|id| *id = new(*id)),
            Self::LookUp { ids: id, .. } | Self::Collect { found: id, .. } => *id = new(*id),
        }
    }
}

impl Draft {
    fn push(&mut self, work: Work, output: Type) -> Id {
        self.steps.push(work);
        self.types.push(output);
        self.steps.len() - 1
    }

    /// How often each step is read by the outputs and the steps that they need.
    fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.steps.len()];
        self.outputs.iter().for_each(|&id| uses[id] += 1);
        for id in (0..uses.len()).rev() {
            if uses[id] > 0 {
                self.steps[id].inputs().into_iter().for_each(|input| uses[input] += 1);
            }
        }
        uses
    }
}
