//! The `sinnet` command, with the functions that `--code` files register.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use sinnet::AnyModel;

use crate::bridge;
use crate::errors::{Result, in_python};
use crate::functions::{Function, register};
use crate::model::PyNode;
use crate::registry::BUILT_IN;

/// Runs the command. `load` takes the paths of `--code` and returns what they registered.
#[pyfunction]
pub(crate) fn run_command(py: Python<'_>, arguments: Vec<OsString>, load: Py<PyAny>) -> Result<u8> {
    let registry = |files: &[PathBuf]| {
        let mut registry = BUILT_IN.clone();
        let functions: Vec<Function> =
            in_python(|py| Ok(load.bind(py).call1((files.to_vec(),))?.extract()?))?;
        functions
            .into_iter()
            .try_for_each(|function| register(&mut registry, function, take_layer))?;
        Ok(registry)
    };
    let convert = Some(crate::onnx::export::converter());
    let join = crate::distributed::join;
    crate::gate::share(py, || {
        Ok::<_, sinnet::Error>(sinnet_cli::run_with_code(arguments, convert, Some(join), registry))
    })
}

fn take_layer(model: &Bound<'_, PyAny>) -> Result<AnyModel> {
    let node = model.getattr("_node")?;
    // This keeps the Model for as long as the command runs.
    bridge(model.py(), "model_of")?.call1((&node,))?;
    Ok(node.extract::<PyNode>().map_err(PyErr::from)?.0.typed())
}
