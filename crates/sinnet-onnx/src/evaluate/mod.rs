//! Running a model.

#[cfg(feature = "embedded")]
mod embedded;
#[allow(unsafe_code)]
mod runtime;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sinnet_base::files::temporary::Temporary;
use sinnet_base::installed::{entries, prefixes, python_path, site_folders};
use sinnet_base::{Error, Result};

use crate::graph::{Model, Tensor};

const EMBEDDED_IS_LEFT_OUT: &str =
    "the embedded evaluator is left out, as sinnet-onnx was built without its feature `embedded`";

/// What goes into a model or comes out.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A tensor.
    Tensor(Tensor),
    /// A sequence.
    Sequence(Vec<Value>),
    /// A map's keys, and its values in the same order.
    Map(Box<(Tensor, Tensor)>),
    /// An optional value that is not there.
    None,
}

/// Values by the names of the inputs that they are for.
pub type Inputs = Vec<(String, Value)>;

/// How much ONNX Runtime rewrites a model before it runs it. That can hide a fault, or add one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OptimizationLevel {
    /// Not at all.
    #[default]
    Off,
    /// It folds constants and removes nodes.
    Basic,
    /// It also fuses nodes.
    Extended,
    /// It also changes the layout of tensors.
    Layout,
    /// All that it can.
    All,
}

/// A loaded model. It takes inputs by name, and returns the outputs in the graph's order.
pub type Session = Box<dyn FnMut(&[(String, Value)]) -> Result<Vec<Value>> + Send>;

type Load = dyn Fn(&Model) -> Result<Session> + Send + Sync;

/// Something that runs models.
#[derive(Clone)]
pub struct Evaluator {
    name: String,
    load: Arc<Load>,
}

impl Evaluator {
    /// tract, which needs no install but knows fewer operators and types than ONNX Runtime.
    ///
    /// If this crate is built without its feature `embedded`, loading any model with it is an error.
    pub fn embedded() -> Self {
        #[cfg(feature = "embedded")]
        let load = embedded::load;
        // An error of the kind `Custom` ends a comparison, and is not blamed on the model.
        #[cfg(not(feature = "embedded"))]
        let load = |_: &Model| {
            Err(Error::custom(format!(
                "{EMBEDDED_IS_LEFT_OUT}: turn that feature on, or use `Evaluator::onnx_runtime` or `Evaluator::custom`"
            )))
        };
        Self::custom("tract", load)
    }

    /// ONNX Runtime 1.17 or later, on a CUDA device if it has one and else on the CPU.
    ///
    /// Without a `library`, it is the one in `ORT_DYLIB_PATH`, or else that of an installed Python wheel.
    pub fn onnx_runtime(library: Option<&Path>, level: OptimizationLevel) -> Result<Self> {
        let library = library.map(Path::to_owned).or_else(named_library).or_else(wheel_library).ok_or_else(|| {
            Error::invalid("ONNX Runtime is missing: run `pip install onnxruntime`, or put its library's path in ORT_DYLIB_PATH")
        })?;
        runtime::evaluator(&library, level).map_err(|error| error.at(library.display()))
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
        if named_library().is_some() {
            return Err(error);
        }
        if cfg!(feature = "embedded") {
            return Ok(Self::embedded());
        }
        Err(Error::invalid(format!(
            "{error}; {EMBEDDED_IS_LEFT_OUT}, so there is nothing to fall back on"
        )))
    }

    /// An evaluator of your own. An error of [`ErrorKind::Custom`](crate::ErrorKind::Custom) ends a
    /// comparison. Any other says that it cannot run that model, or those inputs.
    pub fn custom(
        name: &str,
        load: impl Fn(&Model) -> Result<Session> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), load: Arc::new(load) }
    }

    /// What reports call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Makes `model` ready to run.
    pub fn load(&self, model: &Model) -> Result<Session> {
        model.check()?;
        (self.load)(model)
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
        let found = levels.iter().find(|level| level.0 == name).map(|level| level.1);
        found.ok_or_else(|| Error::unknown("optimization level", name, levels.map(|level| level.0)))
    }
}

fn named_library() -> Option<PathBuf> {
    std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(Into::into)
}

fn wheel_library() -> Option<PathBuf> {
    let sites = prefixes(Vec::new()).into_iter().flat_map(|prefix| site_folders(&prefix));
    python_path()
        .into_iter()
        .chain(sites)
        .find_map(|site| library_in_wheel(&site.join("onnxruntime")))
}

/// The library in the folder of the Python package `onnxruntime`.
#[doc(hidden)]
pub fn library_in_wheel(package: &Path) -> Option<PathBuf> {
    ["libonnxruntime.", "onnxruntime.dll"]
        .into_iter()
        .find_map(|name| entries(&package.join("capi"), name).pop())
}

/// A model in a form that an evaluator can be handed.
#[doc(hidden)]
pub enum Staged {
    /// The whole model.
    Bytes(Vec<u8>),
    /// One that is too large for that, in a folder that lasts as long as this does.
    File(PathBuf, Temporary),
}

impl Staged {
    /// Writes `model` to a temporary folder only if it must.
    pub fn new(model: &Model) -> Result<Self> {
        if let Ok(bytes) = model.to_bytes() {
            return Ok(Self::Bytes(bytes));
        }
        let folder = Temporary::new(tempfile::Builder::new().prefix("sinnet-").tempdir()?.keep());
        let path = folder.path().join("model.onnx");
        model.save_scratch(&path)?;
        Ok(Self::File(path, folder))
    }
}
