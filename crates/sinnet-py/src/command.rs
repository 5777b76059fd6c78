//! The `sinnet` command, with the functions that `--code` files register.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use sinnet::config::Registry;

use crate::calls::{in_engine, in_python};
use crate::errors::Result;
use crate::functions::{Function, keep_layer, register};
use crate::registry::BUILT_IN;

/// Runs the command, and returns its exit code.
///
/// `load` takes the paths of `--code`, runs those files, and returns the functions that they registered.
#[pyfunction]
pub(crate) fn run_command(py: Python<'_>, arguments: Vec<OsString>, load: Py<PyAny>) -> Result<u8> {
    let registry = |files: &[PathBuf]| registry_with_code(&load, files);
    let convert = Some(crate::onnx::export::converter());
    let join = crate::distributed::join;
    in_engine(py, || {
        Ok::<_, sinnet::Error>(sinnet_cli::run_with_code(arguments, convert, Some(join), registry))
    })
}

/// The built-in functions, and those that `files` register.
fn registry_with_code(load: &Py<PyAny>, files: &[PathBuf]) -> sinnet::Result<Registry> {
    let functions: Vec<Function> =
        in_python(|py| Ok(load.bind(py).call1((files.to_vec(),))?.extract()?))?;
    let mut registry = BUILT_IN.clone();
    for function in functions {
        if function.kind == "tasks" {
            crate::task::register(&mut registry, function)?;
        } else {
            register(&mut registry, function, keep_layer)?;
        }
    }
    Ok(registry)
}
