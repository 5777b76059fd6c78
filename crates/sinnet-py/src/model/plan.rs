//! Compiled plans.

use pyo3::prelude::*;
use sinnet::{Passes, Plan, Value};

use super::PyNode;
use crate::calls::in_engine;
use crate::convert::values::Typed;
use crate::errors::Result;

/// A `sinnet._plan.Passes`: which optimizations a plan may use.
#[derive(FromPyObject)]
struct ChosenPasses {
    fuse: bool,
    skip_padding: bool,
    cache_rows: bool,
    cache_windows: bool,
    winograd: bool,
}

#[pyclass(frozen, name = "Plan", module = "sinnet._native")]
pub(crate) struct PyPlan(Plan<Value, Value>);

#[pymethods]
impl PyPlan {
    /// Takes over `node`, whose `Model` the caller must keep and never use.
    #[new]
    fn new(node: &PyNode, chosen: ChosenPasses, cache_bytes: Option<usize>) -> Result<Self> {
        let mut passes = Passes::default();
        passes.fuse = chosen.fuse;
        passes.skip_padding = chosen.skip_padding;
        passes.cache_rows = chosen.cache_rows;
        passes.cache_windows = chosen.cache_windows;
        passes.winograd = chosen.winograd;
        if let Some(cache_bytes) = cache_bytes {
            passes.cache_bytes = cache_bytes;
        }
        Ok(Self(Plan::take(node.0.typed(), passes)?))
    }

    fn predict(&self, py: Python<'_>, x: Typed<Value>) -> Result<Typed<Value>> {
        Ok(Typed(in_engine(py, || self.0.predict(&x.0))?))
    }

    fn describe(&self, py: Python<'_>, x: Typed<Value>) -> Result<String> {
        in_engine(py, || self.0.describe(&x.0))
    }
}
