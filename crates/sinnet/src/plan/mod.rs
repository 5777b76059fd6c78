//! Compiled plans: a model's prediction with packed weights, fused kernels, and less to compute.

mod cache;
mod describe;
mod passes;
mod plain;
mod program;
mod segment;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

pub use passes::Passes;
use segment::Segment;

use crate::layers::{Kind, call_child};
use crate::lower::is_transparent;
use crate::{Backprop, Data, Mode, Model, Node, Order, Result, Value};

/// A model's prediction, made fast. Later changes to the model do not reach it, and many threads may
/// share it.
///
/// Its results are the model's, up to rounding. Layers that are not built in, and models on a GPU,
/// run as they do outside a plan.
///
/// ```
/// use sinnet::Tensor;
/// use sinnet::layers::{relu, softmax};
///
/// let (model, x) = (relu(8) >> softmax(2), Tensor::new([1, 3], vec![1.0f32, 2.0, 3.0])?);
/// model.initialize(&x, None)?;
/// let plan = model.compile()?;
/// assert_eq!(plan.predict(&x)?, model.predict(&x)?);
/// # Ok::<(), sinnet::Error>(())
/// ```
pub struct Plan<In, Out> {
    /// A copy of the model, in which forward functions try their segments first.
    model: Model<In, Out>,
    segments: Arc<[Arc<Segment>]>,
}

impl<In: Data, Out: Data> Model<In, Out> {
    /// A [`Plan`] for this model as it is now.
    pub fn compile(&self) -> Result<Plan<In, Out>> {
        self.compile_with(Passes::default())
    }

    /// The same, with some passes turned off.
    pub fn compile_with(&self, passes: Passes) -> Result<Plan<In, Out>> {
        Plan::take(self.copy()?, passes)
    }
}

impl<In: Data, Out: Data> Plan<In, Out> {
    /// A plan that changes `model`, which nobody else may use.
    #[doc(hidden)]
    pub fn take(model: Model<In, Out>, passes: Passes) -> Result<Self> {
        let (mut is_whole, mut segments) = (HashMap::new(), Vec::new());
        for node in model.walk(Order::PostOrder) {
            let kind = is_transparent(&node);
            // A missing weight should show now, and not in the first prediction.
            for name in node.param_names().iter().filter(|_| kind.is_some()) {
                node.get_param(name).map_err(|error| model.locate(&node, error))?;
            }
            node.drop_gradients();
            let children: Vec<bool> =
                node.children().iter().map(|child| is_whole[&child.id()]).collect();
            is_whole.insert(node.id(), kind.is_some() && !children.contains(&false));
            if is_whole[&node.id()] {
                segments.push(compile_whole(&node, passes));
            } else if kind == Some(Kind::Chain) {
                segments.extend(compile_runs(&node, &children, passes));
            }
        }
        Ok(Self { model, segments: segments.into() })
    }

    /// The output for `x`. The first call with each kind of input packs the weights for it.
    pub fn predict(&self, x: &In) -> Result<Out> {
        self.model.predict(x)
    }

    /// Predicts for `x`, and lists the steps of every part that has run so far.
    pub fn describe(&self, x: &In) -> Result<String> {
        self.predict(x)?;
        let compiled = self.segments.iter().flat_map(|segment| segment.describe());
        let mut calls: Vec<String> = self
            .model
            .walk(Order::PreOrder)
            .iter()
            .filter(|node| is_transparent(node).is_none())
            .map(Node::label)
            .collect();
        calls.dedup();
        let calls = (!calls.is_empty()).then(|| format!("ordinary calls: {}", calls.join(", ")));
        Ok(compiled.chain(calls).collect::<Vec<_>>().join("\n\n"))
    }
}

/// Gives a tree of built-in layers one segment. If that cannot take an input, its children's are tried.
fn compile_whole(node: &Node, passes: Passes) -> Arc<Segment> {
    let (segment, mut state) = (Arc::new(Segment::new(passes)), node.write());
    let (own, plain) = (segment.clone(), state.forward.clone());
    state.forward =
        Arc::new(move |node, x, mode| match own.run(std::slice::from_ref(node), &x, mode) {
            Some(y) => Ok((y, Backprop::new(Ok))),
            None => plain(node, x, mode),
        });
    segment
}

/// Gives a chain a segment for each run of built-in layers in it.
fn compile_runs(chain: &Node, is_whole: &[bool], passes: Passes) -> Vec<Arc<Segment>> {
    let runs = is_whole
        .chunk_by(|a, b| a & b)
        .map(|run| (run.len(), (run.len() > 1).then(|| Arc::new(Segment::new(passes)))));
    let (runs, mut state): (Vec<_>, _) = (runs.collect(), chain.write());
    let (segments, plain) =
        (runs.iter().filter_map(|run| run.1.clone()).collect(), state.forward.clone());
    state.forward = Arc::new(move |node, mut x: Value, mode| {
        let (children, mut first) = (node.children(), 0);
        if mode != Mode::Predict || children.len() != runs.iter().map(|run| run.0).sum::<usize>() {
            return plain(node, x, mode);
        }
        for (count, segment) in &runs {
            let mut layers = first..first + count;
            first = layers.end;
            x = match segment
                .as_ref()
                .and_then(|segment| segment.run(&children[layers.clone()], &x, mode))
            {
                Some(y) => y,
                None => layers.try_fold(x, |x, index| {
                    call_child(index, &children[index], x, mode).map(|(y, _)| y)
                })?,
            };
        }
        Ok((x, Backprop::new(Ok)))
    });
    segments
}

impl<In, Out> Clone for Plan<In, Out> {
    fn clone(&self) -> Self {
        Self { model: self.model.clone(), segments: self.segments.clone() }
    }
}

impl<In, Out> fmt::Debug for Plan<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({})", self.model.name())
    }
}
