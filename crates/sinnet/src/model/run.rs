//! Calling a layer, with the checks around its forward function and its callback.

use std::cell::Cell;
use std::marker::PhantomData;

use super::unknown_gradient::expect_known_gradient;
use super::{Forward, Node};
use crate::pause::pause;
use crate::value::Layout;
use crate::{Data, Error, Result, Tensor, Value};

/// The deepest nesting of layers that can run, which keeps the stack bounded.
const MAX_DEPTH: usize = 200;

/// What a forward pass is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Training: dropout is on.
    Train,
    /// Dropout is off, but the callback works. This is Thinc's `is_train=False`.
    Evaluate,
    /// Dropout is off, and nothing is kept for a backward pass.
    Predict,
}

impl Mode {
    /// Whether dropout is on.
    pub fn is_train(self) -> bool {
        self == Self::Train
    }

    /// Makes `tensor` safe for a callback to keep. Memory that is shared with Python could change
    /// before the callback runs, so it is copied. A prediction has no callback, and copies nothing.
    pub(crate) fn keep(self, tensor: Tensor) -> Result<Tensor> {
        if self == Self::Predict { Ok(tensor) } else { Ok(tensor.detached()?) }
    }
}

/// The callback of a forward pass from `In` to `Out`.
///
/// It takes the gradient of the output, adds to the gradients of the params, and returns the
/// gradient of the input. It owns what it needs, and may be called more than once.
pub struct Backprop<In, Out> {
    callback: Box<dyn Fn(Value, Wanted) -> Result<Option<Value>> + Send + Sync>,
    types: PhantomData<fn(Out) -> In>,
}

/// The gradients that the caller of a backward pass wants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    ParamsAndInput,
    Params,
}

impl<In: Data, Out: Data> Backprop<In, Out> {
    /// Wraps a function from the output's gradient to the input's.
    pub fn new(callback: impl Fn(Out) -> Result<In> + Send + Sync + 'static) -> Self {
        Self::on_demand(move |dy, _| Ok(Some(callback(dy)?)))
    }

    /// Wraps a function that may leave out the input's gradient if that is not wanted.
    pub(crate) fn on_demand(
        callback: impl Fn(Out, Wanted) -> Result<Option<In>> + Send + Sync + 'static,
    ) -> Self {
        // Dropping the function here lets the linker drop every backward pass.
        if cfg!(sinnet_predict_only) {
            return Self { callback: Box::new(refuse_backward_pass), types: PhantomData };
        }
        let untyped = move |dy, wanted| {
            let dx = callback(Out::from_value(dy)?, wanted)?;
            Ok(dx.map(In::into_value))
        };
        Self { callback: Box::new(untyped), types: PhantomData }
    }

    /// Runs the backward pass.
    pub fn call(&self, dy: Out) -> Result<In> {
        let dx = self.call_for(dy, Wanted::ParamsAndInput)?;
        dx.ok_or_else(|| Error::invalid("the callback gave no gradient for its input"))
    }

    /// Runs the backward pass for the gradients of the params alone. If the model begins with a
    /// dense layer, that saves the multiplication for the input's gradient.
    pub fn call_for_params(&self, dy: Out) -> Result<()> {
        self.call_for(dy, Wanted::Params)?;
        Ok(())
    }

    /// Runs the backward pass. The input's gradient may be `None` only if it is not wanted.
    pub(crate) fn call_for(&self, dy: Out, wanted: Wanted) -> Result<Option<In>> {
        let dx = (self.callback)(dy.into_value(), wanted)?;
        dx.map(In::from_value).transpose()
    }

    /// The same callback under other types, which are checked when it runs.
    pub(crate) fn cast<NewIn, NewOut>(self) -> Backprop<NewIn, NewOut> {
        Backprop { callback: self.callback, types: PhantomData }
    }
}

fn refuse_backward_pass(_: Value, _: Wanted) -> Result<Option<Value>> {
    Err(Error::invalid("this build of Sinnet only predicts"))
}

impl<In, Out> std::fmt::Debug for Backprop<In, Out> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Backprop")
    }
}

/// Running a layer on untyped values, as a combinator runs its children.
impl Node {
    /// See [`Model::initialize`](crate::Model::initialize).
    pub fn initialize(&self, x: Option<&Value>, y: Option<&Value>) -> Result<()> {
        let init = self.read().init.clone();
        self.enter(|| init(self, x, y))
    }

    /// See [`Model::call`](crate::Model::call).
    pub fn call(&self, x: Value, mode: Mode) -> Result<(Value, Backprop<Value, Value>)> {
        let state = self.read();
        let forward = state.forward.clone();
        let checks_gradient = state.checks_gradient;
        drop(state);
        self.call_with(&forward, checks_gradient, x, mode)
    }

    /// Runs `forward` as if it were this layer's forward function.
    pub(crate) fn call_with(
        &self,
        forward: &Forward,
        checks_gradient: bool,
        x: Value,
        mode: Mode,
    ) -> Result<(Value, Backprop<Value, Value>)> {
        let (y, backprop) = self.enter(|| {
            pause()?;
            forward(self, x, mode)
        })?;
        if mode == Mode::Predict {
            let refuse = |_| Err(Error::invalid("a prediction keeps nothing for a backward pass"));
            return Ok((y, Backprop::new(refuse)));
        }

        let node = self.clone();
        let check = if checks_gradient { Some(GradientCheck::for_output(&y)) } else { None };
        let checked_backprop = move |dy, wanted| {
            node.enter(|| {
                pause()?;
                expect_known_gradient(&node, &dy)?;
                match &check {
                    Some(check) => backprop.call_for(check.apply(dy)?, wanted),
                    None => backprop.call_for(dy, wanted),
                }
            })
        };
        Ok((y, Backprop::on_demand(checked_backprop)))
    }

    /// Runs this layer's code, within the limit on depth, and adds the layer to any error's path.
    pub(crate) fn enter<R>(&self, code: impl FnOnce() -> Result<R>) -> Result<R> {
        let _level = NestingLevel::enter()?;
        code().map_err(|error| error.in_layer(&self.label()))
    }

    /// What stands for this layer in a path.
    pub(crate) fn label(&self) -> String {
        let state = self.read();
        state.combinator.unwrap_or(&state.name).to_owned()
    }
}

/// What a callback remembers of its layer's output, to check the gradient that it is given.
struct GradientCheck {
    layout: Layout,
    is_sequences: bool,
    /// The output itself, if it is ids rather than floats.
    ids: Option<Value>,
}

impl GradientCheck {
    fn for_output(y: &Value) -> Self {
        let is_ids = y.rows().is_ok_and(|rows| !rows.dtype().is_float());
        Self {
            layout: y.layout(),
            is_sequences: matches!(y, Value::Sequences(_)),
            ids: if is_ids { Some(y.clone()) } else { None },
        }
    }

    /// `dy` in the output's layout, or an error that says how it differs.
    fn apply(&self, dy: Value) -> Result<Value> {
        // A tuple of tensors may stand for a list of them.
        let dy = if self.is_sequences { dy.tuple_as_list() } else { dy };
        let Err(mismatch) = self.layout.expect("a gradient that is", &dy) else { return Ok(dy) };
        match &self.ids {
            // Ids have no gradient, so the layer that read them may return anything in its place.
            Some(ids) => ids.zero_gradient(),
            None => Err(mismatch),
        }
    }
}

thread_local! {
    /// How many layers are running inside each other on this thread.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Counts as one level of [`DEPTH`] until it is dropped, which also happens on a panic.
struct NestingLevel {
    outer_depth: usize,
}

impl NestingLevel {
    fn enter() -> Result<Self> {
        let outer_depth = DEPTH.get();
        if outer_depth >= MAX_DEPTH {
            return Err(Error::invalid(format!(
                "layers nest deeper than the limit of {MAX_DEPTH}: `chain` joins any number on one level"
            )));
        }
        DEPTH.set(outer_depth + 1);
        Ok(Self { outer_depth })
    }
}

impl Drop for NestingLevel {
    fn drop(&mut self) {
        DEPTH.set(self.outer_depth);
    }
}
