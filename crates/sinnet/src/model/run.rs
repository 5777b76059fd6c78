use std::cell::Cell;
use std::marker::PhantomData;

use super::Forward;
use super::unknown_gradient::expect_known_gradient;
use crate::pause::pause;
use crate::{Data, Error, Node, Result, Tensor, Value};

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

    /// `tensor`, fit for a callback to keep. Memory that Python shares can change before the callback
    /// runs, so it is copied, unless no callback will run.
    pub(crate) fn keep(self, tensor: Tensor) -> Result<Tensor> {
        if self == Self::Predict { Ok(tensor) } else { Ok(tensor.detached()?) }
    }
}

/// The callback of a forward pass from `In` to `Out`.
///
/// It takes the gradient of the output, adds to the gradients of the params, and returns the
/// gradient of the input. It owns what it needs, and may be called more than once.
pub struct Backprop<In, Out> {
    callback: Box<dyn Fn(Value) -> Result<Value> + Send + Sync>,
    types: PhantomData<fn(Out) -> In>,
}

impl<In: Data, Out: Data> Backprop<In, Out> {
    /// Wraps a function from the output's gradient to the input's.
    pub fn new(callback: impl Fn(Out) -> Result<In> + Send + Sync + 'static) -> Self {
        let callback = Box::new(move |dy| Ok(callback(Out::from_value(dy)?)?.into_value()));
        Self { callback, types: PhantomData }
    }

    /// Runs the backward pass.
    pub fn call(&self, dy: Out) -> Result<In> {
        In::from_value((self.callback)(dy.into_value())?)
    }

    pub(super) fn cast<NewIn, NewOut>(self) -> Backprop<NewIn, NewOut> {
        Backprop { callback: self.callback, types: PhantomData }
    }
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
        let (forward, checks_gradient) = {
            let state = self.read();
            (state.forward.clone(), state.checks_gradient)
        };
        self.call_with(&forward, checks_gradient, x, mode)
    }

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
        let (node, layout) = (self.clone(), checks_gradient.then(|| y.layout()));
        let is_list = checks_gradient && matches!(y, Value::Sequences(_));
        // Ids have no gradient, so the layer that read them may return anything in its place.
        let ids = y.rows().is_ok_and(|rows| !rows.dtype().is_float()).then(|| y.clone());
        let checked = move |dy| {
            node.enter(|| {
                pause()?;
                expect_known_gradient(&node, &dy)?;
                let dy = if is_list { Value::listed(dy) } else { dy };
                let fits = layout
                    .as_ref()
                    .map_or(Ok(()), |layout| layout.expect("a gradient that is", &dy));
                backprop.call(match (fits, &ids) {
                    (Err(_), Some(ids)) => ids.zero_gradient()?,
                    (fits, _) => fits.map(|()| dy)?,
                })
            })
        };
        Ok((y, Backprop::new(checked)))
    }

    /// Runs this layer's code, within the limit on depth, and adds the layer to any error's path.
    pub(crate) fn enter<R>(&self, code: impl FnOnce() -> Result<R>) -> Result<R> {
        thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
        struct Leave(usize);
        impl Drop for Leave {
            fn drop(&mut self) {
                DEPTH.set(self.0);
            }
        }
        let leave = Leave(DEPTH.replace(DEPTH.get() + 1));
        if leave.0 >= MAX_DEPTH {
            return Err(Error::invalid(format!(
                "layers nest deeper than the limit of {MAX_DEPTH}: `chain` joins any number on one level"
            )));
        }
        code().map_err(|error| error.in_layer(&self.label()))
    }

    /// What stands for this layer in a path.
    pub(crate) fn label(&self) -> String {
        let state = self.read();
        state.combinator.map_or_else(|| state.name.clone(), str::to_owned)
    }
}
