//! Sinnet's models as ONNX, and ONNX models as layers.

use std::sync::Arc;

use pyo3::prelude::*;
use sinnet::Value;
use sinnet_export::{Convert, ExportOptions};

use super::PyOnnxModel;
use super::check::PyEvaluator;
use crate::bridge::bridge;
use crate::calls::{in_engine, in_python};
use crate::convert::values::Typed;
use crate::errors::Result;
use crate::model::PyNode;

/// Asks Python for the ONNX form of its layers.
pub(crate) fn converter() -> Convert {
    Arc::new(|node, x| {
        in_python(|py| {
            let arguments = (PyNode(node.clone()), Typed(x.clone()));
            let exported = bridge(py, "export_layer")?.call1(arguments)?;
            if exported.is_none() {
                return Ok(None);
            }
            let model = exported.cast::<PyOnnxModel>().map_err(PyErr::from)?;
            Ok(Some(model.get().0.clone()))
        })
    })
}

/// Exports a tree, given an example `x` of its input. Without an evaluator, the result is not checked.
#[pyfunction]
pub(crate) fn to_onnx(
    py: Python<'_>,
    node: &PyNode,
    x: Typed<Value>,
    metadata: Vec<(String, String)>,
    evaluator: Option<&PyEvaluator>,
) -> Result<PyOnnxModel> {
    let mut options = ExportOptions::default();
    options.verify = evaluator.is_some();
    options.evaluator = evaluator.map(|evaluator| evaluator.0.clone());
    options.metadata = metadata;
    options.convert = Some(converter());
    let model = node.0.typed::<Value, Value>();
    in_engine(py, || sinnet_export::to_onnx(&model, &x.0, &options)).map(PyOnnxModel)
}

/// A layer that runs `model`.
#[pyfunction]
pub(crate) fn onnx_layer(model: &PyOnnxModel, evaluator: &PyEvaluator) -> Result<PyNode> {
    let layer = sinnet_export::onnx_wrapper::<Value, Value>(&model.0, evaluator.0.clone())?;
    Ok(PyNode(layer.into()))
}
