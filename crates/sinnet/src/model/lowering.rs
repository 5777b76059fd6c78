//! Lowering a tree of layers, in which each layer adds its own steps to the graph.

use std::ops::Range;
use std::sync::Arc;

use super::{Model, Node};
use crate::lower::{Graph, Id, Op, Traced};
use crate::{DType, Data, Error, Result, Tensor};

/// The most steps of a graph. A layer that is shared is lowered at each of its uses.
const MAX_STEPS: usize = 1_000_000;

/// Lowers a layer that has no lowering of its own, or says why it cannot.
pub type Fallback<'a> = dyn Fn(&mut Graph, &Node, Traced) -> Result<Traced> + 'a;

/// Adds a layer's steps to a graph: from the traced input to the traced output.
type LowerFunction = dyn Fn(&mut Lowering<'_>, &Node, Traced) -> Result<Traced> + Send + Sync;

/// What is known about a layer's forward function. Replacing that function drops it.
#[derive(Clone)]
pub(crate) struct LoweringRule {
    lower: Arc<LowerFunction>,
    /// Whether the steps describe a training pass too, and are cheap enough to make at each one.
    holds_in_training: bool,
    role: Role,
}

/// What must be known about a layer before it has the sizes and weights that lowering needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Its children run one after another, and it does nothing else.
    Chain,
    /// Its children all run on its input.
    Parallel,
    /// It reads as many neighbouring rows on each side as its attr `window_size` says.
    Window,
    /// It keeps sequences apart by as many rows of zeros as its attr `pad` says.
    Padding,
    Other,
}

impl<In: Data, Out: Data> Model<In, Out> {
    /// Says what this layer predicts, as steps of a [lowered graph](crate::lower). With that it can
    /// be [compiled](Self::compile) and exported.
    ///
    /// The steps must give what the forward function gives in [`Mode::Predict`](crate::Mode). An
    /// error from `lower` means that the layer has no steps for that kind of input: a plan then
    /// calls the forward function, and an export fails with that error.
    ///
    /// ```
    /// use sinnet::lower::Traced;
    /// use sinnet::{Backprop, Model, Tensor};
    ///
    /// let double = Model::new("double", |node, x: Tensor, _| {
    ///     let ops = node.ops();
    ///     let y = ops.add(&x, &x)?;
    ///     Ok((y, Backprop::new(move |dy| Ok(ops.add(&dy, &dy)?))))
    /// });
    /// let double = double.with_lowering(|lowering, _node, x| {
    ///     let x = x.tensor()?;
    ///     Ok(Traced::Tensor(lowering.graph.add(x, x)?))
    /// });
    ///
    /// let x = Tensor::new([1, 1], vec![2.0f32])?;
    /// assert_eq!(double.compile()?.describe(&x)?, "%0 = input\n%1 = add (%0, %0)\nreturn %1");
    /// # Ok::<(), sinnet::Error>(())
    /// ```
    pub fn with_lowering(
        self,
        lower: impl Fn(&mut Lowering<'_>, &Node, Traced) -> Result<Traced> + Send + Sync + 'static,
    ) -> Self {
        let rule =
            LoweringRule { lower: Arc::new(lower), holds_in_training: false, role: Role::Other };
        self.write().lowering = Some(rule);
        self
    }

    /// Like [`with_lowering`](Self::with_lowering), and lets training's fast paths go by these
    /// steps too. They may then run the layer on distinct rows only, or do its work for it.
    pub(crate) fn with_lowering_for_training(
        self,
        lower: impl Fn(&mut Lowering<'_>, &Node, Traced) -> Result<Traced> + Send + Sync + 'static,
    ) -> Self {
        let rule =
            LoweringRule { lower: Arc::new(lower), holds_in_training: true, role: Role::Other };
        self.write().lowering = Some(rule);
        self
    }

    /// Sets the role of a layer that has its lowering already.
    pub(crate) fn with_role(self, role: Role) -> Self {
        if let Some(rule) = &mut self.write().lowering {
            rule.role = role;
        }
        self
    }
}

impl Node {
    /// Adds this tree's prediction for `x` to `graph`, and returns its output. Layers that have no
    /// lowering go to `fallback`. An error has the path of the layer that cannot be lowered.
    pub fn lower(&self, graph: &mut Graph, x: Traced, fallback: &Fallback<'_>) -> Result<Traced> {
        Lowering::for_prediction(graph, fallback).layer(self, x)
    }

    pub(crate) fn role(&self) -> Role {
        self.read().lowering.as_ref().map_or(Role::Other, |rule| rule.role)
    }

    /// Whether a plan may compute this layer's own steps in place of calling it.
    pub(crate) fn is_compilable(&self) -> bool {
        let state = self.read();
        state.lowering.is_some() && !state.has_hook && state.ops.is_tuned_cpu()
    }

    /// Whether a fast path of training may include this layer, as far as the layer itself goes.
    pub(crate) fn allows_fast_paths(&self) -> bool {
        let state = self.read();
        !state.has_hook && state.lowering.as_ref().is_some_and(|rule| rule.holds_in_training)
    }
}

/// A graph in the making, as a layer's [lowering function](Model::with_lowering) gets it.
pub struct Lowering<'a> {
    /// The steps so far, to which the layer adds its own.
    pub graph: &'a mut Graph,
    purpose: Purpose<'a>,
    /// Each use of a layer so far, parents before their children. Only training keeps it.
    pub(crate) calls: Vec<Call>,
    /// The position in `calls` of the layer that is being lowered.
    current_call: Option<usize>,
    /// For each step, the id of the layer that added it. Only prediction keeps it.
    pub(crate) layer_of_step: Vec<Option<u64>>,
    /// The id of the layer that is being lowered for prediction.
    current_layer: Option<u64>,
}

#[derive(Clone, Copy)]
enum Purpose<'a> {
    /// The graph will be run or exported, so it owns its weights.
    Prediction(&'a Fallback<'a>),
    /// The graph is only searched for patterns, before one forward pass.
    Training,
}

/// One use of a layer in a graph.
pub(crate) struct Call {
    pub(crate) layer: Node,
    /// The call of the layer's parent.
    pub(crate) parent: Option<usize>,
    /// The layer's position among its parent's children, if errors name that.
    pub(crate) position: Option<usize>,
    pub(crate) children: Vec<usize>,
    pub(crate) input: Traced,
    pub(crate) output: Traced,
    /// The steps that the layer and its children added.
    pub(crate) steps: Range<Id>,
}

impl<'a> Lowering<'a> {
    fn new(graph: &'a mut Graph, purpose: Purpose<'a>) -> Self {
        Self {
            graph,
            purpose,
            calls: Vec::new(),
            current_call: None,
            layer_of_step: Vec::new(),
            current_layer: None,
        }
    }

    /// A lowering in which the layers that have no steps of their own go to `fallback`.
    pub(crate) fn for_prediction(graph: &'a mut Graph, fallback: &'a Fallback<'a>) -> Self {
        Self::new(graph, Purpose::Prediction(fallback))
    }

    /// A lowering that takes only layers that [allow fast paths](Node::allows_fast_paths).
    pub(crate) fn for_training(graph: &'a mut Graph) -> Self {
        Self::new(graph, Purpose::Training)
    }

    pub(crate) fn is_for_training(&self) -> bool {
        matches!(self.purpose, Purpose::Training)
    }

    /// `y`, as the output of a layer that a fast path may call, but only on all rows and by itself.
    pub(crate) fn keep_out_of_patterns(&mut self, y: Id) -> Traced {
        if !self.is_for_training() {
            return Traced::Tensor(y);
        }
        // No pass knows what a foreign step does.
        Traced::Tensor(self.graph.push_same_type(Op::Foreign(Arc::new(()), 0), &[y]))
    }

    /// A param of `node`, which must be `f32`. Later changes to the layer do not affect it.
    pub fn param(&self, node: &Node, name: &str) -> Result<Tensor> {
        let param = node.get_param(name)?;
        if param.dtype() != DType::F32 {
            return Err(Error::mismatch(format!("float32 in the param {name:?}"), param.dtype()));
        }
        // A search for patterns reads only shapes, so nothing is copied for it.
        if self.is_for_training() {
            return Ok(param);
        }
        Ok(param.to_host()?.detached()?)
    }

    /// Adds the steps of another layer, such as an only child.
    pub fn layer(&mut self, layer: &Node, x: Traced) -> Result<Traced> {
        self.lower(layer, None, x)
    }

    /// Adds the steps of one of several children, and names its `position` in any error.
    pub fn child(&mut self, position: usize, child: &Node, x: Traced) -> Result<Traced> {
        self.lower(child, Some(position), x).map_err(|error| error.in_child(position))
    }

    /// Adds the steps of the only child of `parent`, which maps a tensor to a tensor.
    pub fn only_child(&mut self, parent: &Node, x: Id) -> Result<Id> {
        self.layer(&parent.child(0)?, Traced::Tensor(x))?.tensor()
    }

    fn lower(&mut self, layer: &Node, position: Option<usize>, x: Traced) -> Result<Traced> {
        let rule = layer.read().lowering.clone();
        layer.enter(|| {
            if self.graph.steps.len() > MAX_STEPS {
                let message = format!("the model is over the limit of {MAX_STEPS} steps");
                return Err(Error::invalid(message));
            }
            match (self.purpose, rule) {
                (Purpose::Prediction(_), Some(rule)) => self.lower_and_note_layer(&rule, layer, x),
                (Purpose::Prediction(fallback), None) => fallback(self.graph, layer, x),
                (Purpose::Training, Some(rule)) if layer.allows_fast_paths() => {
                    self.lower_and_record(&rule, layer, position, x)
                }
                (Purpose::Training, _) => Err(Error::invalid("it must be called in training")),
            }
        })
    }

    fn lower_and_note_layer(
        &mut self,
        rule: &LoweringRule,
        layer: &Node,
        x: Traced,
    ) -> Result<Traced> {
        // The steps that have no layer yet are the parent's.
        let parent = self.current_layer;
        self.layer_of_step.resize(self.graph.steps.len(), parent);

        self.current_layer = Some(layer.id());
        let lowered = (rule.lower)(self, layer, x);
        self.layer_of_step.resize(self.graph.steps.len(), Some(layer.id()));
        self.current_layer = parent;
        lowered
    }

    fn lower_and_record(
        &mut self,
        rule: &LoweringRule,
        layer: &Node,
        position: Option<usize>,
        x: Traced,
    ) -> Result<Traced> {
        let call = self.calls.len();
        let parent = self.current_call;
        let first_step = self.graph.steps.len();
        // Its output and the end of its steps are filled in below.
        self.calls.push(Call {
            layer: layer.clone(),
            parent,
            position,
            children: Vec::new(),
            input: x.clone(),
            output: x.clone(),
            steps: first_step..first_step,
        });
        if let Some(parent) = parent {
            self.calls[parent].children.push(call);
        }

        self.current_call = Some(call);
        let lowered = (rule.lower)(self, layer, x);
        self.current_call = parent;

        let y = lowered?;
        self.calls[call].output = y.clone();
        self.calls[call].steps.end = self.graph.steps.len();
        Ok(y)
    }
}
