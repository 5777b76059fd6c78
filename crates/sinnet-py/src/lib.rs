//! `sinnet._native`, the engine behind the Python package. `python/sinnet/_native.pyi` describes it.
//!
//! Work on tensors runs with the GIL released. It is taken again only for Python's own layers,
//! attrs, shims and initializers, which are reached through `sinnet._bridge`. `gate.rs` says which
//! threads may work at once.

#[cfg(feature = "command")]
mod command;
mod convert;
#[cfg(feature = "command")]
mod distributed;
#[doc(hidden)]
pub mod embedding;
mod errors;
mod functions;
mod gate;
mod held;
mod model;
#[cfg(feature = "command")]
mod onnx;
mod ops;
mod optimizer;
mod registry;
mod training;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// A function or class of `sinnet._bridge`.
fn bridge<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    MODULE
        .get_or_try_init(py, || py.import("sinnet._bridge").map(Bound::unbind))?
        .bind(py)
        .getattr(name)
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    use crate::errors::Result;
    #[cfg(feature = "command")]
    #[pymodule_export]
    use crate::{
        command::run_command,
        distributed::PyDataParallel,
        onnx::{
            PyOnnxModel,
            check::{PyCheck, PyEvaluator, onnx_runtime_library},
            export::{onnx_layer, to_onnx},
            rules::{PyExpr, PyRule},
            values::PyOnnxTensor,
        },
    };
    #[pymodule_export]
    use crate::{
        convert::attrs::{pack, unpack},
        model::{
            PyNode,
            behaviour::{PyBackprop, PyBehaviour},
            files::{decode_model, encode_model, replace_file, save_model},
            plan::PyPlan,
        },
        ops::PyOps,
        optimizer::PyOptimizer,
        registry::{build_getitem, build_layer, resize_linear_weighted},
        training::{PySchedule, cross_entropy, distance, sample_weights, similarity},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let path = module.py().import("sys")?.getattr("path")?;
        let folders = path.try_iter()?.filter_map(|folder| folder.ok()?.extract().ok());
        sinnet_base::installed::set_python_path(folders.collect());
        crate::gate::install(module.py())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }

    #[pyfunction]
    fn set_num_threads(count: usize) -> Result<()> {
        Ok(sinnet::set_num_threads(count)?)
    }

    #[pyfunction]
    fn num_threads() -> Result<usize> {
        Ok(sinnet::num_threads()?)
    }
}
