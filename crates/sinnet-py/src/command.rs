//! The `sinnet` command, with the functions that `--code` files register.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use sinnet::config::Registry;
use sinnet_pipeline::training::register_installed_rules;

use crate::calls::{in_engine, in_python};
use crate::errors::Result;
use crate::functions::{Function, keep_layer, register};
use crate::model::PyNode;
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

/// The configs that `sinnet init` writes, by name.
#[pyfunction]
pub(crate) fn config_templates() -> BTreeMap<String, &'static str> {
    sinnet_cli::templates().into_iter().collect()
}

/// The table of a model's layers, as `sinnet inspect` prints it.
#[pyfunction]
pub(crate) fn outline(node: &PyNode) -> String {
    sinnet_cli::outline_of(&node.0)
}

/// The built-in functions, and those that `files` register.
fn registry_with_code(load: &Py<PyAny>, files: &[PathBuf]) -> sinnet::Result<Registry> {
    let functions: Vec<Function> =
        in_python(|py| Ok(load.bind(py).call1((files.to_vec(),))?.extract()?))?;
    registry_with(functions)
}

/// The functions that the command knows, and these of Python's.
pub(crate) fn registry_with(functions: Vec<Function>) -> sinnet::Result<Registry> {
    let mut registry = BUILT_IN.clone();
    sinnet_export::register_layers(&mut registry);
    register_installed_rules(&mut registry, installed_rules);
    for function in functions {
        if function.kind == "tasks" {
            crate::task::register(&mut registry, function)?;
        } else {
            register(&mut registry, function, keep_layer)?;
        }
    }
    Ok(registry)
}

/// The file `tokenizer` that spaCy has for a language, or `None` if spaCy is not installed.
fn installed_rules(language: &str) -> sinnet::Result<Option<Vec<u8>>> {
    in_python(|py| {
        let rules =
            py.import("sinnet._from_spacy")?.call_method1("tokenizer_rules", (language,))?;
        let rules: Option<Bound<'_, PyBytes>> = rules.extract().map_err(PyErr::from)?;
        Ok(rules.map(|rules| rules.as_bytes().to_vec()))
    })
}
