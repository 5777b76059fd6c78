//! [`Node`], which holds a layer's state, and [`Model`], its typed handle.

mod attr;
mod describe;
mod gradients;
mod lowering;
mod node;
mod params;
mod placement;
mod run;
mod shim;
mod storage;
mod tree;
mod unknown_gradient;
mod update;
pub(crate) mod version;

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

pub use attr::{Attr, CustomAttr};
pub(crate) use describe::{collect_notes, is_describing, note_fast_path};
pub(crate) use lowering::{Call, LoweringRule, Role};
pub use lowering::{Fallback, Lowering};
pub(crate) use node::{Forward, Init, Ref, State};
pub use node::{Node, Presence};
pub use params::ParamKey;
pub(crate) use params::{Declaration, Param, TableLayout, expect_shape};
pub(crate) use run::Wanted;
pub use run::{Backprop, Mode};
pub use shim::{Restore, Shim};
pub(crate) use storage::expect_memory;
pub use storage::{Gradient, Weights};
pub use tree::Order;
pub use unknown_gradient::{expect_known_gradient, has_unknown_gradients, unknown_gradient};
pub use update::Optimize;

use crate::initializers::Initializer;
use crate::{Data, Result, Value};

/// The most layers that `clone` or one config may make.
pub(crate) const MAX_LAYERS: usize = 100_000;

/// A layer, or a tree of them, from `In` to `Out`.
///
/// It is a typed handle to a [`Node`], whose methods it has too. Cloning the handle shares the
/// layer; [`copy`](Self::copy) makes an independent one.
///
/// A layer of your own is one function:
///
/// ```
/// use sinnet::{Backprop, Mode, Model, Node, Result, Tensor};
///
/// fn double(node: &Node, x: Tensor, _: Mode) -> Result<(Tensor, Backprop<Tensor, Tensor>)> {
///     let ops = node.ops();
///     let y = ops.scale(&x, 2.0)?;
///     Ok((y, Backprop::new(move |dy| Ok(ops.scale(&dy, 2.0)?))))
/// }
///
/// let model = Model::new("double", double) >> Model::new("double", double);
/// assert_eq!(model.predict(&Tensor::new([1], vec![1.0f32])?)?.as_slice::<f32>()?, [4.0]);
/// # Ok::<(), sinnet::Error>(())
/// ```
///
/// Layers whose types do not meet cannot be chained:
///
/// ```compile_fail,E0308
/// use sinnet::layers::{list2ragged, relu};
///
/// let model = list2ragged() >> relu(8);
/// ```
pub struct Model<In, Out> {
    node: Node,
    types: PhantomData<fn(In) -> Out>,
}

/// A model whose types are checked when it runs, such as one built from a config.
pub type AnyModel = Model<Value, Value>;

/// Building a layer. Each method changes the shared node and returns the same handle.
impl<In: Data, Out: Data> Model<In, Out> {
    /// A layer with no state. Until [`with_init`](Self::with_init) says otherwise, initializing
    /// it calls [`Node::allocate_params`].
    pub fn new(
        name: impl Into<String>,
        forward: impl Fn(&Node, In, Mode) -> Result<(Out, Backprop<In, Out>)> + Send + Sync + 'static,
    ) -> Self {
        Node::new(name.into(), erase_forward(forward)).typed()
    }

    /// Sets the function that infers dims from sample data and allocates params.
    pub fn with_init(
        self,
        init: impl Fn(&Node, Option<&Value>, Option<&Value>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.write().init = Arc::new(init);
        self
    }

    /// Declares a dim, with or without a value.
    pub fn with_dim(self, name: &str, value: impl Into<Option<usize>>) -> Self {
        self.write().dims.insert(name.into(), value.into());
        self
    }

    /// Declares a param with an axis for each of `dims`, and the source of its first values.
    pub fn with_param(self, name: &str, dims: &[&str], initializer: Initializer) -> Self {
        self.with_shaped_param(name, dims, <[usize]>::to_vec, initializer)
    }

    /// Declares a param whose shape is computed from the sizes of `dims`.
    pub fn with_shaped_param(
        self,
        name: &str,
        dims: &[&str],
        shape: fn(&[usize]) -> Vec<usize>,
        initializer: Initializer,
    ) -> Self {
        let dims = dims.iter().map(|&dim| dim.to_owned()).collect();
        let declaration = Declaration { dims, shape, initializer, table_layout: None };
        let param = Param { value: None, grad: None, declaration: Some(declaration) };
        self.write().params.insert(name.into(), param);
        self
    }

    /// Makes a declared param a table, of which a batch may touch only a few rows. The layer then uses
    /// [`Node::table_weights`] and [`Node::update_table_grad`].
    pub(crate) fn with_table(self, name: &str, layout: TableLayout) -> Self {
        if let Some(Param { declaration: Some(declaration), .. }) =
            self.write().params.get_mut(name)
        {
            declaration.table_layout = Some(layout);
        }
        self
    }

    /// Sets an attr.
    pub fn with_attr(self, name: &str, value: impl Into<Attr>) -> Self {
        self.set_attr(name, value);
        self
    }

    /// Adds a shim.
    pub fn with_shim(self, shim: Arc<dyn Shim>) -> Self {
        self.write().shims.push(shim);
        self
    }

    /// Adds a child. Fails if the child contains this layer.
    pub fn with_child(self, child: &Node) -> Result<Self> {
        let mut children = self.children();
        children.push(child.clone());
        self.set_children(children)?;
        Ok(self)
    }

    /// Replaces the forward and init functions, for every holder of this layer.
    pub fn replace_callbacks(
        &self,
        forward: impl Fn(&Node, In, Mode) -> Result<(Out, Backprop<In, Out>)> + Send + Sync + 'static,
        init: impl Fn(&Node, Option<&Value>, Option<&Value>) -> Result<()> + Send + Sync + 'static,
    ) {
        let mut state = self.write();
        state.forward = erase_forward(forward);
        state.init = Arc::new(init);
        // All that was known about the old forward function no longer holds.
        state.combinator = None;
        state.lowering = None;
        state.checks_gradient = true;
    }

    /// Turns off the check that a gradient is laid out like the output. This is for layers that only
    /// pass the gradient to a child, which checks it.
    pub(crate) fn without_gradient_check(self) -> Self {
        self.write().checks_gradient = false;
        self
    }

    /// Makes this new layer a built-in combinator over `children`.
    pub(crate) fn into_combinator(self, label: &'static str, children: Vec<Node>) -> Self {
        let mut state = self.write();
        state.combinator = Some(label);
        state.children = children;
        drop(state);
        self
    }
}

/// Running a model.
impl<In: Data, Out: Data> Model<In, Out> {
    /// Infers missing dims through the tree from samples of the input and the output, either of
    /// which may be `None`, and gives every param fresh values.
    pub fn initialize<'a>(
        &self,
        x: impl Into<Option<&'a In>>,
        y: impl Into<Option<&'a Out>>,
    ) -> Result<()> {
        let x = x.into().cloned().map(In::into_value);
        let y = y.into().cloned().map(Out::into_value);
        self.node.initialize(x.as_ref(), y.as_ref())
    }

    /// The output for `x`, and the callback that takes its gradient.
    pub fn call(&self, x: &In, mode: Mode) -> Result<(Out, Backprop<In, Out>)> {
        let (y, backprop) = self.node.call(x.clone().into_value(), mode)?;
        Ok((Out::from_value(y)?, backprop.cast()))
    }

    /// The output for `x`. Keeps nothing for a backward pass, and may run on many threads at once.
    pub fn predict(&self, x: &In) -> Result<Out> {
        let (y, _) = self.call(x, Mode::Predict)?;
        Ok(y)
    }

    /// [`call`](Self::call) in [`Mode::Train`].
    pub fn begin_update(&self, x: &In) -> Result<(Out, Backprop<In, Out>)> {
        self.call(x, Mode::Train)
    }

    /// An independent tree with the same state. Layers that are shared within it stay shared.
    pub fn copy(&self) -> Result<Self> {
        Ok(self.node.copy()?.typed())
    }

    /// The same layer under types that are checked when it runs.
    pub fn erase(self) -> AnyModel {
        self.node.typed()
    }
}

/// Wraps a typed forward function as one over [`Value`], which is what a node stores.
fn erase_forward<In: Data, Out: Data>(
    forward: impl Fn(&Node, In, Mode) -> Result<(Out, Backprop<In, Out>)> + Send + Sync + 'static,
) -> Forward {
    Arc::new(move |node, x, mode| {
        let (y, backprop) = forward(node, In::from_value(x)?, mode)?;
        Ok((y.into_value(), backprop.cast()))
    })
}

impl Node {
    /// A handle to this layer under any types. Wrong ones give an error when it runs.
    pub fn typed<In, Out>(&self) -> Model<In, Out> {
        Model { node: self.clone(), types: PhantomData }
    }
}

impl<In, Out> Deref for Model<In, Out> {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl<In, Out> From<Model<In, Out>> for Node {
    fn from(model: Model<In, Out>) -> Self {
        model.node
    }
}

impl<In, Out> Clone for Model<In, Out> {
    fn clone(&self) -> Self {
        self.node.typed()
    }
}

impl<In, Out> fmt::Debug for Model<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.fmt(f)
    }
}
