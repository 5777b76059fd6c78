//! ONNX Runtime, through the C interface of a library that is loaded at run time.
//!
//! Every `unsafe` call in this module follows that interface's contract: each pointer is to a live
//! object of the same library or to a local that outlives the call, and each length is its buffer's.

mod library;
mod locate;
mod session;
mod values;

use std::path::Path;

use library::Library;
pub use locate::library_in_wheel;
pub(super) use locate::{find_library, library_in_environment};
use session::{Device, RuntimeSession};
use sinnet_base::Result;

use super::{Evaluator, OptimizationLevel};
use crate::graph::{DataType, Graph, Model, Node, ValueInfo};

/// An evaluator that runs models with the library at `path`.
pub(super) fn evaluator(path: &Path, level: OptimizationLevel) -> Result<Evaluator> {
    let library = Library::open(&locate::path_for_loader(path)?)?;
    // A build for CUDA also loads on a machine with no GPU, so only loading a model tells.
    let has_cuda = RuntimeSession::new(library, &smallest_model(), level, Device::Cuda).is_ok();
    let device = if has_cuda { Device::Cuda } else { Device::Cpu };

    let version = library.version.to_string_lossy();
    let optimizations = format!("{level:?}").to_lowercase();
    let name = format!("ONNX Runtime {version} on {device}, optimizations {optimizations}");
    Ok(Evaluator::custom(&name, move |model| {
        let session = RuntimeSession::new(library, model, level, device)?;
        Ok(Box::new(move |inputs| session.run(inputs)))
    }))
}

fn smallest_model() -> Model {
    let mut graph = Graph::new("probe");
    graph.inputs.push(ValueInfo::tensor("x", DataType::F32, []));
    graph.nodes.push(Node::new("Relu", ["x"], ["y"]));
    graph.outputs.push(ValueInfo::tensor("y", DataType::F32, []));
    Model::new(graph, 13)
}
