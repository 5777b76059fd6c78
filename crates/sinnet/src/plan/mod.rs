//! Compiled plans: a model's prediction with packed weights, fused kernels, and less to compute.
//!
//! A plan is a copy of the model in which every tree of layers that can be lowered has a
//! [`Segment`]. At its first input a segment lowers its layers, applies the [`Passes`] and packs the
//! result as a [`Program`](program::Program).

mod cache;
mod chains;
mod describe;
mod matmul;
mod passes;
mod plain;
mod precisions;
mod program;
mod quantize;
mod ranges;
mod segment;
mod settings;
mod values;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use chains::CompiledChain;
pub use passes::Passes;
use precisions::Precisions;
pub use quantize::{Quantization, QuantizeOptions, QuantizedLayer};
use segment::Segment;
use settings::Settings;

use crate::model::{Role, collect_notes};
use crate::{Backprop, Data, Mode, Model, Node, Order, Result, Value};

/// A model's prediction, made fast. Later changes to the model do not affect it, and many threads
/// may share it.
///
/// Its results are the model's up to rounding, unless it is [quantized](Model::compile_quantized).
/// Layers without a [lowering](Model::with_lowering), and models on a GPU, run as they do outside a
/// plan.
///
/// ```
/// use sinnet::Tensor;
/// use sinnet::layers::{relu, softmax};
///
/// let model = relu(8) >> softmax(2);
/// let x = Tensor::new([1, 3], vec![1.0f32, 2.0, 3.0])?;
/// model.initialize(&x, None)?;
/// let plan = model.compile()?;
/// assert_eq!(plan.predict(&x)?, model.predict(&x)?);
/// # Ok::<(), sinnet::Error>(())
/// ```
pub struct Plan<In, Out> {
    /// A copy of the model, with forward functions that run the compiled `parts`.
    model: Model<In, Out>,
    parts: Arc<[Part]>,
    settings: Arc<Settings>,
    quantization: Option<Arc<Quantization>>,
}

/// What stands in for one layer's forward function.
enum Part {
    Tree(Arc<Segment>),
    Chain(Arc<CompiledChain>),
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
        let layers = model.walk(Order::PostOrder);
        let compilable_trees = Arc::new(find_compilable_trees(&layers));
        let settings = Arc::new(Settings::new(passes, &layers));
        let mut parts = Vec::new();
        for layer in &layers {
            layer.drop_gradients();
            if !layer.is_compilable() {
                continue;
            }
            // A missing weight should show now, and not in the first prediction.
            for name in layer.param_names() {
                layer.get_param(&name).map_err(|error| model.locate(layer, error))?;
            }
            if layer.role() == Role::Chain {
                let chain =
                    Arc::new(CompiledChain::new(settings.clone(), compilable_trees.clone()));
                parts.push(Part::Chain(chain.clone()));
                predict_with(layer, move |layer, x, _| chain.predict(layer, x));
            } else if compilable_trees.contains(&layer.id()) {
                let segment = Arc::new(Segment::new(settings.clone()));
                parts.push(Part::Tree(segment.clone()));
                predict_with(layer, move |layer, x, call_layer| {
                    segment.predict_or_call(std::iter::once(layer), x, call_layer)
                });
            }
        }
        Ok(Self { model, parts: parts.into(), settings, quantization: None })
    }

    /// Changes the precisions. Every program so far is dropped, and with it the rows in its caches.
    fn start_anew(&self, precisions: Precisions) {
        self.settings.set_precisions(precisions);
        for part in self.parts.iter() {
            match part {
                Part::Tree(segment) => segment.drop_programs(),
                Part::Chain(chain) => chain.drop_programs(),
            }
        }
    }

    /// The output for `x`. The first call with each kind of input packs the weights for it.
    pub fn predict(&self, x: &In) -> Result<Out> {
        self.model.predict(x)
    }

    /// Predicts for `x`, and lists the steps of every part that has run so far. It also says what
    /// could not be compiled for `x`, and why.
    pub fn describe(&self, x: &In) -> Result<String> {
        let mut notes = collect_notes(|| self.predict(x).map(drop))?;
        notes.dedup();
        let mut paragraphs = Vec::new();
        for part in self.parts.iter() {
            paragraphs.extend(match part {
                Part::Tree(segment) => segment.describe(),
                Part::Chain(chain) => chain.describe(),
            });
        }
        if !notes.is_empty() {
            paragraphs.push(notes.join("\n"));
        }
        let mut called = self.model.walk(Order::PreOrder);
        called.retain(|layer| !layer.is_compilable());
        let mut labels: Vec<String> = called.iter().map(Node::label).collect();
        labels.dedup();
        if !labels.is_empty() {
            paragraphs.push(format!("ordinary calls: {}", labels.join(", ")));
        }
        Ok(paragraphs.join("\n\n"))
    }
}

/// The ids of the layers that can be compiled with all that is below them. In `layers`, children
/// come before their parents.
fn find_compilable_trees(layers: &[Node]) -> HashSet<u64> {
    let mut found = HashSet::new();
    for layer in layers {
        let are_children_found = layer.children().iter().all(|child| found.contains(&child.id()));
        if layer.is_compilable() && are_children_found {
            found.insert(layer.id());
        }
    }
    found
}

/// A layer's prediction by its own forward function.
type CallLayer<'a> = &'a dyn Fn(Value) -> Result<Value>;

/// Has `predict` make a layer's predictions from now on.
fn predict_with(
    layer: &Node,
    predict: impl Fn(&Node, Value, CallLayer<'_>) -> Result<Value> + Send + Sync + 'static,
) {
    let mut state = layer.write();
    let forward = state.forward.clone();
    state.forward = Arc::new(move |layer, x, mode| {
        // A user's layer may call its children in any mode.
        if mode != Mode::Predict {
            return forward(layer, x, mode);
        }
        let call_layer = |x| Ok(forward(layer, x, mode)?.0);
        Ok((predict(layer, x, &call_layer)?, Backprop::new(Ok)))
    });
}

impl<In, Out> Clone for Plan<In, Out> {
    fn clone(&self) -> Self {
        Self {
            model: self.model.clone(),
            parts: self.parts.clone(),
            settings: self.settings.clone(),
            quantization: self.quantization.clone(),
        }
    }
}

impl<In, Out> fmt::Debug for Plan<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({})", self.model.name())
    }
}
