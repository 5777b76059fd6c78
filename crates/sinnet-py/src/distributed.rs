//! `torch.distributed` as the engine's workers.

use std::sync::Arc;

use pyo3::prelude::*;
use sinnet::{Device, Tensor};
use sinnet_train::{DataParallel, Workers};

use crate::bridge::bridge;
use crate::calls::{in_engine, in_python};
use crate::convert::arrays::{Array, InPlace};
use crate::errors::Result;
use crate::model::PyNode;
use crate::ops::gpu_id;

/// A `sinnet.distributed._Group`.
#[derive(FromPyObject)]
struct Group {
    rank: usize,
    count: usize,
    sum: Py<PyAny>,
    /// A `sinnet._shared_memory.SharedMemory`.
    shared_memory: Option<Py<PyAny>>,
}

impl Workers for Group {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.count
    }

    fn sum(&self, values: Tensor) -> sinnet::Result<Tensor> {
        in_python(|py| {
            let Array(sum) = self.sum.bind(py).call1((Array(values),))?.extract()?;
            Ok(sum)
        })
    }

    fn shared_slots(&self, len: usize) -> sinnet::Result<Option<Vec<Tensor>>> {
        let Some(memory) = &self.shared_memory else { return Ok(None) };
        in_python(|py| {
            let slots: Option<Vec<InPlace>> =
                memory.bind(py).call_method1("next_slots", (len, "float32"))?.extract()?;
            Ok(slots.map(|slots| slots.into_iter().map(|InPlace(slot)| slot).collect()))
        })
    }

    fn wait_for_slots(&self, len: usize) -> sinnet::Result<()> {
        let Some(memory) = &self.shared_memory else { return Ok(()) };
        in_python(|py| {
            memory.bind(py).call_method1("wait_for_others", (len, "float32"))?;
            Ok(())
        })
    }
}

/// Joins the workers that `torchrun` started.
pub(crate) fn join(device: Device) -> sinnet::Result<Arc<dyn Workers>> {
    let gpu_id = gpu_id(device);
    let group: Group =
        in_python(|py| Ok(bridge(py, "join_workers")?.call1((gpu_id,))?.extract()?))?;
    Ok(Arc::new(group))
}

#[pyclass(frozen, name = "DataParallel", module = "sinnet._native")]
pub(crate) struct PyDataParallel(DataParallel);

#[pymethods]
impl PyDataParallel {
    #[new]
    fn new(py: Python<'_>, node: &PyNode, group: Group) -> Result<Self> {
        Ok(Self(in_engine(py, || DataParallel::new(&node.0, Arc::new(group)))?))
    }

    fn sum_gradients(&self, py: Python<'_>) -> Result<()> {
        in_engine(py, || self.0.sum_gradients())
    }

    fn average_gradients(&self, py: Python<'_>, count: usize) -> Result<()> {
        in_engine(py, || self.0.average_gradients(count))
    }
}
