//! Sinnet's models as ONNX, and ONNX models as layers.

use std::sync::Arc;

use pyo3::prelude::*;
use sinnet::Value;
use sinnet_export::{Convert, ExportOptions};

use super::PyOnnxModel;
use super::check::PyEvaluator;
use crate::bridge;
use crate::convert::values::Typed;
use crate::errors::{Result, in_python};
use crate::gate::share;
use crate::model::PyNode;

/// Asks Python for the ONNX form of its layers.
pub(crate) fn converter() -> Convert {
    Arc::new(|node, x| {
        in_python(|py| {
            let found =
                bridge(py, "export_layer")?.call1((PyNode(node.clone()), Typed(x.clone())))?;
            Ok(found.cast::<PyOnnxModel>().ok().map(|model| model.get().0.clone()))
        })
    })
}

/// Without an evaluator, the result is not checked.
#[pyfunction]
pub(crate) fn to_onnx(
    py: Python<'_>,
    node: &PyNode,
    x: Typed<Value>,
    metadata: Vec<(String, String)>,
    evaluator: Option<&PyEvaluator>,
) -> Result<PyOnnxModel> {
    let mut options = ExportOptions::default();
    (options.verify, options.evaluator) =
        (evaluator.is_some(), evaluator.map(|evaluator| evaluator.0.clone()));
    (options.metadata, options.convert) = (metadata, Some(converter()));
    Ok(PyOnnxModel(share(py, || {
        sinnet_export::to_onnx(&node.0.typed::<Value, Value>(), &x.0, &options)
    })?))
}

#[pyfunction]
pub(crate) fn onnx_layer(model: &PyOnnxModel, evaluator: &PyEvaluator) -> Result<PyNode> {
    Ok(PyNode(sinnet_export::onnx_wrapper::<Value, Value>(&model.0, evaluator.0.clone())?.into()))
}
