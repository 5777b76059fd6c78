//! Running a model.

#[cfg(feature = "embedded")]
mod embedded;
#[allow(unsafe_code)]
mod runtime;
mod staged;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub(crate) use runtime::is_over_memory_limit;
pub use runtime::library_in_wheel;
use runtime::{Purpose, Runtime};
use sinnet_base::{Error, Result};
pub use staged::Staged;

use crate::graph::{Model, Tensor};

const EMBEDDED_IS_LEFT_OUT: &str =
    "the embedded evaluator is left out, as sinnet-onnx was built without its feature `embedded`";

/// An input or an output of a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A tensor.
    Tensor(Tensor),
    /// A sequence of values of one type.
    Sequence(Vec<Value>),
    /// A map's keys, and its values in the same order.
    Map(Box<(Tensor, Tensor)>),
    /// An optional value that is not there.
    None,
}

/// The inputs of one run: each input's name, with its value.
pub type Inputs = Vec<(String, Value)>;

/// How much ONNX Runtime rewrites a model before it runs it. That can hide a fault, or add one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OptimizationLevel {
    /// It runs the model as it is.
    #[default]
    Off,
    /// It folds constants and removes nodes.
    Basic,
    /// It also fuses nodes.
    Extended,
    /// It also changes the layout of tensors.
    Layout,
    /// It applies every optimization that it has.
    All,
}

/// A loaded model. It takes inputs by name, and returns the outputs in the graph's order.
pub type Session = Box<dyn FnMut(&[(String, Value)]) -> Result<Vec<Value>> + Send>;

/// Prepares a model for running.
type Load = dyn Fn(&Model) -> Result<Session> + Send + Sync;

/// A runtime for models: ONNX Runtime, the embedded tract, or one of your own.
#[derive(Clone)]
pub struct Evaluator {
    name: String,
    load: Arc<Load>,
    kind: Kind,
}

/// Which runtime an evaluator is, so that it can be set up for another purpose.
#[derive(Clone, Copy)]
enum Kind {
    OnnxRuntime(Runtime),
    #[cfg(feature = "embedded")]
    Embedded,
    Custom,
}

impl Evaluator {
    /// tract, which needs no install but knows fewer operators and types than ONNX Runtime.
    ///
    /// If this crate is built without its feature `embedded`, loading any model with it is an error.
    pub fn embedded() -> Self {
        #[cfg(feature = "embedded")]
        return Self { kind: Kind::Embedded, ..Self::custom("tract", embedded::load) };
        // An error of the kind `Custom` ends a comparison, and is not blamed on the model.
        #[cfg(not(feature = "embedded"))]
        Self::custom("tract", |_| {
            Err(Error::custom(format!(
                "{EMBEDDED_IS_LEFT_OUT}: turn that feature on, or use `Evaluator::onnx_runtime` or `Evaluator::custom`"
            )))
        })
    }

    /// ONNX Runtime 1.17 or later, on a CUDA device if it has one and else on the CPU.
    ///
    /// Without a `library`, it is the one in `ORT_DYLIB_PATH`, or else that of an installed Python wheel.
    pub fn onnx_runtime(library: Option<&Path>, level: OptimizationLevel) -> Result<Self> {
        let library = match library {
            Some(path) => path.to_owned(),
            None => runtime::find_library()?,
        };
        let runtime =
            Runtime::open(&library, level).map_err(|error| error.at(library.display()))?;
        Ok(runtime.into())
    }

    /// [ONNX Runtime](Self::onnx_runtime) if it is found, and else the [embedded](Self::embedded) one.
    ///
    /// It fails if `ORT_DYLIB_PATH` names a library that does not load, or if there is no ONNX Runtime
    /// and this crate is built without its feature `embedded`.
    pub fn find(level: OptimizationLevel) -> Result<Self> {
        let error = match Self::onnx_runtime(None, level) {
            Ok(runtime) => return Ok(runtime),
            Err(error) => error,
        };
        // Someone who names a library wants that one, and no fallback.
        if runtime::library_in_environment().is_some() {
            return Err(error);
        }
        if cfg!(feature = "embedded") {
            return Ok(Self::embedded());
        }
        Err(Error::invalid(format!(
            "{error}; {EMBEDDED_IS_LEFT_OUT}, so there is nothing to fall back on"
        )))
    }

    /// An evaluator of your own, which reports call `name`. `load` turns a model into a [`Session`].
    ///
    /// An error of the kind [`Custom`](crate::ErrorKind::Custom) ends a comparison with that error. Any
    /// other means that the evaluator cannot run that model or those inputs, and goes into the report.
    pub fn custom(
        name: &str,
        load: impl Fn(&Model) -> Result<Session> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), load: Arc::new(load), kind: Kind::Custom }
    }

    /// The name that reports use for it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Checks `model`, and makes it ready to run.
    pub fn load(&self, model: &Model) -> Result<Session> {
        model.check()?;
        (self.load)(model)
    }

    /// The same evaluator, set up for comparing models. It then rounds wherever a model says
    /// `float16`, and ONNX Runtime fails a run that would take more than `max_bytes`.
    pub(crate) fn for_checking(&self, max_bytes: Option<usize>) -> Self {
        match self.kind {
            Kind::OnnxRuntime(runtime) => {
                Runtime { purpose: Purpose::Checking { max_bytes }, ..runtime }.into()
            }
            #[cfg(feature = "embedded")]
            Kind::Embedded => Self::custom(&self.name, embedded::load_for_checking),
            Kind::Custom => self.clone(),
        }
    }

    /// The same library of ONNX Runtime at its default level, or `None` for any other evaluator.
    pub(crate) fn for_timing(&self) -> Option<Self> {
        let Kind::OnnxRuntime(runtime) = self.kind else { return None };
        Some(Runtime { purpose: Purpose::Timing, level: OptimizationLevel::All, ..runtime }.into())
    }
}

impl From<Runtime> for Evaluator {
    fn from(runtime: Runtime) -> Self {
        let load = Arc::new(move |model: &Model| runtime.load(model));
        Self { name: runtime.to_string(), load, kind: Kind::OnnxRuntime(runtime) }
    }
}

impl fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl std::str::FromStr for OptimizationLevel {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let levels = [
            ("off", Self::Off),
            ("basic", Self::Basic),
            ("extended", Self::Extended),
            ("layout", Self::Layout),
            ("all", Self::All),
        ];
        match levels.into_iter().find(|&(known, _)| known == name) {
            Some((_, level)) => Ok(level),
            None => Err(Error::unknown("optimization level", name, levels.map(|(known, _)| known))),
        }
    }
}
