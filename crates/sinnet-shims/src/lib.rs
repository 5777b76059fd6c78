//! PyTorch and MXNet models as layers of a Rust program.
//!
//! The frameworks run in an embedded Python, through the same wrappers as in Sinnet's Python package,
//! which this crate carries. Their packages are those of `SINNET_PYTHON`, or else of `python3`.
//!
//! ```
//! use sinnet::layers::{relu, softmax};
//! use sinnet::Tensor;
//! use sinnet_shims::{PythonObject, pytorch};
//!
//! let module = PythonObject::evaluate("import torch; torch.nn.Linear(8, 4)")?;
//! let model = relu(8) >> pytorch(&module)? >> softmax(2);
//! let x = Tensor::new([1, 3], vec![0.5f32, 1.0, 2.0])?;
//! model.initialize(&x, None)?;
//! assert_eq!(model.predict(&x)?.shape(), [1, 2]);
//! # Ok::<(), sinnet::Error>(())
//! ```
#![forbid(unsafe_code)]

mod interpreter;

use std::path::Path;

use interpreter::with_package;
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use sinnet::config::{Registry, Signature};
use sinnet::{Data, Model, Padded, Result};
use sinnet_py::embedding::{self, Function, take_layer};

/// A Python object, such as a `torch.nn.Module`.
#[derive(Debug)]
pub struct PythonObject(Py<PyAny>);

impl PythonObject {
    /// Runs Python statements, and keeps the value of the last, which is an expression.
    ///
    /// Python's random generators are seeded first, so [`sinnet::fix_random_seed`] fixes a module's weights.
    /// To use MXNet, start with `from sinnet.api import enable_mxnet; enable_mxnet()`.
    pub fn evaluate(source: &str) -> Result<Self> {
        with_package(|start| {
            embedding::seed_python(start.py())?;
            let value = start.call_method1("evaluate", (source,))?;
            Ok(Self(value.unbind()))
        })
    }
}

/// Calls a function of Python's `sinnet.layers`, and takes over the layer that it returns.
fn build<In: Data, Out: Data>(
    function: &str,
    arguments: impl for<'py> PyCallArgs<'py>,
) -> Result<Model<In, Out>> {
    with_package(|start| {
        let layers = start.py().import("sinnet.layers")?;
        let layer = layers.call_method1(function, arguments)?;
        Ok(take_layer(&layer)?.typed())
    })
}

/// A `torch.nn.Module` as a layer. A tuple or a list is several arguments, and ids get a gradient of zero.
pub fn pytorch<In: Data, Out: Data>(module: &PythonObject) -> Result<Model<In, Out>> {
    build("PyTorchWrapper", (&module.0,))
}

/// A module like `torch.nn.LSTM` as a layer.
pub fn pytorch_rnn(module: &PythonObject) -> Result<Model<Padded, Padded>> {
    build("PyTorchRNNWrapper", (&module.0,))
}

/// A file from `torch.export.save` as a layer.
pub fn pytorch_export<In: Data, Out: Data>(path: impl AsRef<Path>) -> Result<Model<In, Out>> {
    build("PyTorchExportWrapper", (path.as_ref(),))
}

/// A Gluon block as a layer.
pub fn mxnet<In: Data, Out: Data>(block: &PythonObject) -> Result<Model<In, Out>> {
    build("MXNetWrapper", (&block.0,))
}

/// The two files from MXNet's `HybridBlock.export` as a layer. One input is usually named `data`.
pub fn mxnet_symbol<In: Data, Out: Data>(
    symbol: impl AsRef<Path>,
    params: impl AsRef<Path>,
    input_names: &[&str],
) -> Result<Model<In, Out>> {
    build("MXNetSymbolWrapper", (symbol.as_ref(), params.as_ref(), input_names.to_vec()))
}

/// A wrapper that Python has built, with any of its options, such as conversions or mixed precision.
pub fn wrapper<In: Data, Out: Data>(model: &PythonObject) -> Result<Model<In, Out>> {
    with_package(|start| {
        let layer = model.0.bind(start.py());
        Ok(take_layer(layer)?.typed())
    })
}

/// Adds every wrapper to a registry, under Thinc's names.
pub fn register_wrappers(registry: &mut Registry) -> Result<()> {
    let functions: Vec<Function> = with_package(|start| {
        let module = start.py().import("sinnet._functions")?;
        Ok(module.call_method0("wrappers")?.extract()?)
    })?;
    for function in functions {
        embedding::register(registry, function, take_layer)?;
    }
    Ok(())
}

/// Registers a function that makes a Python object. A config can pass that object to a wrapper, as
/// its module, its block or a conversion.
pub fn register_object(
    registry: &mut Registry,
    kind: &str,
    name: &str,
    signature: Signature,
    build: impl Fn(&sinnet::config::Arguments<'_>) -> Result<PythonObject> + Send + Sync + 'static,
) {
    registry.register(kind, name, signature, move |arguments| {
        let object = build(arguments)?;
        embedding::in_python(|py| Ok(embedding::argument(object.0.bind(py))))
    });
}

/// Runs the Rust in the manual as doc tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/frameworks.md")]
struct Manual;
