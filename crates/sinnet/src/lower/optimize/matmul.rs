//! A matrix multiplication together with the steps that the passes have fused into it.

use sinnet_ops::fused::Embedding;

use crate::Tensor;
use crate::lower::{Id, Op};

/// `tail(maxout(window(input)))`, in which the window and the tail may be missing.
#[derive(Clone)]
pub(crate) struct FusedMatmul {
    /// The id of the `Op::Matmul` in the lowered graph, which leads to its layer.
    pub(crate) origin: Id,
    pub(crate) input: Id,
    /// `(nO, nP, nI)`.
    pub(crate) weights: Tensor,
    /// `(nO, nP)`.
    pub(crate) bias: Tensor,
    pub(crate) window: Option<Window>,
    /// The work on each row of the result, in order.
    pub(crate) tail: Vec<TailStep>,
    /// The other operand of each `Op::Add` in the tail.
    pub(crate) addends: Vec<Id>,
    /// Which pad rows are needed. Without it, all rows are.
    pub(crate) margin: Option<Margin>,
    /// If this is set, `input` is a look-up in a cache, and not a tensor.
    pub(crate) cached_window: Option<CachedWindow>,
    /// If this is set, `input` is a matrix of ids, and these embeddings of it are what is multiplied.
    pub(crate) embeddings: Option<Vec<Embedding>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Window {
    /// The number of neighbours on each side of a row.
    pub(crate) radius: usize,
    /// The sequences at whose ends the window stops. Without them, all rows are one sequence.
    pub(crate) lengths: Option<Id>,
}

#[derive(Clone)]
pub(crate) struct TailStep {
    /// The id of this step in the lowered graph, which leads to its layer.
    pub(crate) origin: Id,
    pub(crate) op: Op,
}

/// The rows of zeros that `with_array` puts between and around sequences.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Padding {
    /// The step with the lengths of the sequences.
    pub(crate) lengths: Id,
    /// The number of rows in each gap.
    pub(crate) pad: usize,
}

/// Says that only the real rows are needed, and the pad rows within `rows` of one.
#[derive(Clone, Copy)]
pub(crate) struct Margin {
    pub(crate) padding: Padding,
    pub(crate) rows: usize,
}

/// Where a cache keeps what each row adds to the windows that it is in.
#[derive(Clone, Copy)]
pub(crate) struct CachedWindow {
    /// The cache's output with each row multiplied by the weights of each position in the window.
    pub(crate) partial_products: usize,
    /// The cache's output with the rows themselves, if a residual adds them in the tail.
    pub(crate) residual_rows: Option<usize>,
    /// The padding that the window must see. The cache holds only real rows.
    pub(crate) padding: Option<Padding>,
}

impl FusedMatmul {
    /// A multiplication with nothing fused into it.
    pub(super) fn new(origin: Id, input: Id, weights: Tensor, bias: Tensor) -> Self {
        Self {
            origin,
            input,
            weights,
            bias,
            window: None,
            tail: Vec::new(),
            addends: Vec::new(),
            margin: None,
            cached_window: None,
            embeddings: None,
        }
    }

    /// The radius of its window, which is 0 if it has none.
    pub(crate) fn radius(&self) -> usize {
        self.window.map_or(0, |window| window.radius)
    }

    /// Whether it only adds up products that were made before: in a cache, or from tables.
    pub(crate) fn has_precomputed_products(&self) -> bool {
        self.cached_window.is_some() || self.embeddings.is_some()
    }

    /// The sequences at whose ends its window stops.
    pub(crate) fn window_lengths(&self) -> Option<Id> {
        self.window?.lengths
    }

    /// The steps that it reads, starting with `input`.
    pub(crate) fn inputs(&self) -> Vec<Id> {
        let mut inputs = vec![self.input];
        inputs.extend(&self.addends);
        inputs.extend(self.window_lengths());
        if let Some(margin) = self.margin {
            inputs.push(margin.padding.lengths);
        }
        if let Some(CachedWindow { padding: Some(padding), .. }) = self.cached_window {
            inputs.push(padding.lengths);
        }
        // A residual adds the input itself, which counts as one read.
        inputs.dedup();
        inputs
    }

    /// Every place that holds the id of one of its [`inputs`](Self::inputs).
    pub(super) fn inputs_mut(&mut self) -> Vec<&mut Id> {
        let mut inputs = vec![&mut self.input];
        inputs.extend(&mut self.addends);
        if let Some(Window { lengths: Some(lengths), .. }) = &mut self.window {
            inputs.push(lengths);
        }
        if let Some(margin) = &mut self.margin {
            inputs.push(&mut margin.padding.lengths);
        }
        if let Some(CachedWindow { padding: Some(padding), .. }) = &mut self.cached_window {
            inputs.push(&mut padding.lengths);
        }
        inputs
    }
}
