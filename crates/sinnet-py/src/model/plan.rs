//! Compiled plans.

use pyo3::prelude::*;
use sinnet::{Passes, Plan, Value};

use super::PyNode;
use crate::convert::values::Typed;
use crate::errors::Result;
use crate::gate::share;

#[pyclass(frozen, name = "Plan", module = "sinnet._native")]
pub(crate) struct PyPlan(Plan<Value, Value>);

#[pymethods]
impl PyPlan {
    /// Takes over `node`, whose `Model` the caller must keep and never use.
    #[new]
    fn new(node: &PyNode, passes: [bool; 5], cache_bytes: Option<usize>) -> Result<Self> {
        let mut chosen = Passes::default();
        [
            chosen.fuse,
            chosen.skip_padding,
            chosen.cache_rows,
            chosen.cache_windows,
            chosen.winograd,
        ] = passes;
        chosen.cache_bytes = cache_bytes.unwrap_or(chosen.cache_bytes);
        Ok(Self(Plan::take(node.0.typed(), chosen)?))
    }

    fn predict(&self, py: Python<'_>, x: Typed<Value>) -> Result<Typed<Value>> {
        Ok(Typed(share(py, || self.0.predict(&x.0))?))
    }

    fn describe(&self, py: Python<'_>, x: Typed<Value>) -> Result<String> {
        share(py, || self.0.describe(&x.0))
    }
}
