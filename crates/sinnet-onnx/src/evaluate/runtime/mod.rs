//! ONNX Runtime, through the C interface of a library that is loaded at run time.
//!
//! Every `unsafe` call in this module follows that interface's contract: each pointer is to a live
//! object of the same library or to a local that outlives the call, and each length is its buffer's.

mod arena;
mod half_precision;
mod library;
mod locate;
mod session;
mod values;

use std::fmt;
use std::path::Path;

pub(crate) use arena::is_over_memory_limit;
use library::Library;
pub use locate::library_in_wheel;
pub(super) use locate::{find_library, library_in_environment};
use session::RuntimeSession;
use sinnet_base::Result;

use super::{OptimizationLevel, Session};
use crate::graph::{DataType, Graph, Model, Node, ValueInfo};

/// A library of ONNX Runtime, with the settings for its sessions.
#[derive(Clone, Copy)]
pub(super) struct Runtime {
    pub(super) library: Library,
    pub(super) device: Device,
    pub(super) level: OptimizationLevel,
    pub(super) purpose: Purpose,
}

/// Where a session computes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Device {
    Cpu,
    Cuda,
}

/// What a session is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Running a model for its results.
    Serving,
    /// Comparing two models, with at most `max_bytes` for a run.
    Checking { max_bytes: Option<usize> },
    /// Measuring how fast a model runs.
    Timing,
}

impl Runtime {
    /// Loads the library at `path`.
    pub(super) fn open(path: &Path, level: OptimizationLevel) -> Result<Self> {
        let library = Library::open(&locate::path_for_loader(path)?)?;
        // A build for CUDA also loads on a machine with no GPU, so only loading a model tells.
        let on_cuda = Self { library, device: Device::Cuda, level, purpose: Purpose::Serving };
        if on_cuda.load(&smallest_model()).is_ok() {
            return Ok(on_cuda);
        }
        Ok(Self { device: Device::Cpu, ..on_cuda })
    }

    pub(super) fn load(self, model: &Model) -> Result<Session> {
        let rounded = match self.purpose {
            Purpose::Checking { .. } => half_precision::with_barriers(model)?,
            Purpose::Serving | Purpose::Timing => None,
        };
        let session = RuntimeSession::new(self, rounded.as_ref().unwrap_or(model))?;
        Ok(Box::new(move |inputs| session.run(inputs)))
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.library.version.to_string_lossy();
        let device = match self.device {
            Device::Cpu => "the CPU",
            Device::Cuda => "CUDA",
        };
        let optimizations = format!("{:?}", self.level).to_lowercase();
        write!(f, "ONNX Runtime {version} on {device}, optimizations {optimizations}")
    }
}

fn smallest_model() -> Model {
    let mut graph = Graph::new("probe");
    graph.inputs.push(ValueInfo::tensor("x", DataType::F32, []));
    graph.nodes.push(Node::new("Relu", ["x"], ["y"]));
    graph.outputs.push(ValueInfo::tensor("y", DataType::F32, []));
    Model::new(graph, 13)
}
