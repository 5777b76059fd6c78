//! `sinnet._native`, the engine behind the Python package. `python/sinnet/_native.pyi` describes it.
//!
//! Work on tensors runs with the GIL released (`calls::in_engine`). The GIL is taken again only for
//! what is written in Python (`calls::in_python`): layers, attrs, shims, initializers and tasks.
//! `gate.rs` says which threads may work at once, and `held.rs` who owns Python's objects.

mod bridge;
mod calls;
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
mod lent_function;
mod losses;
mod model;
#[cfg(feature = "command")]
mod onnx;
mod ops;
mod optimizer;
#[cfg(feature = "command")]
mod pipeline;
#[cfg(feature = "command")]
mod predictor;
#[cfg(feature = "command")]
mod pretrained;
mod registry;
#[cfg(feature = "command")]
mod task;
#[cfg(feature = "command")]
mod trainer;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    use crate::errors::Result;
    #[cfg(feature = "command")]
    #[pymodule_export]
    use crate::{
        command::{config_templates, outline, run_command},
        distributed::PyDataParallel,
        onnx::{
            PyOnnxModel,
            check::{OnnxEvaluatorError, PyCheck, PyEvaluator, onnx_runtime_library},
            export::{onnx_layer, to_onnx},
            rules::{PyExpr, PyRule},
            values::PyOnnxTensor,
        },
        pipeline::{
            doc::PyDoc,
            morph::PyMorph,
            nlp::{PyPipeline, find_pipeline},
            span::PySpan,
            token::PyToken,
        },
        predictor::PyPredictor,
        pretrained::{PyPretrained, is_encoder},
        trainer::{PyTrainer, PyTrainingConfig},
    };
    #[pymodule_export]
    use crate::{
        convert::attrs::{pack, unpack},
        losses::{cosine_distance, cosine_similarity, cross_entropy, l2_distance},
        model::{
            PyNode, PyOrder,
            behaviour::{PyBackprop, PyBehaviour},
            files::{decode_model, encode_model, replace_file, save_model},
            plan::PyPlan,
        },
        ops::{PyActivation, PyOps, PyReduction},
        optimizer::{PyOptimizer, Statistic},
        registry::{
            PySchedule, build_getitem, build_layer, resize_linear_weighted, sample_weights,
        },
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let py = module.py();
        let mut folders = Vec::new();
        for entry in py.import("sys")?.getattr("path")?.try_iter()? {
            // Python itself skips an entry that is no path.
            if let Ok(folder) = entry?.extract() {
                folders.push(folder);
            }
        }
        sinnet_base::installed::set_python_path(folders);
        sinnet::bindings::set_pause_hook(crate::calls::pause);
        #[cfg(feature = "command")]
        sinnet_transformer::set_pause_hook(crate::calls::pause_while_pool_is_idle);
        crate::gate::install_fork_hooks(py)?;
        #[cfg(feature = "command")]
        crate::pipeline::add_token_attributes(py)?;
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
