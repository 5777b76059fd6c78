//! Compiled plans.

use pyo3::prelude::*;
use sinnet::{Passes, Plan, Quantization, QuantizeOptions, Value};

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
    fold_tables: bool,
}

impl ChosenPasses {
    fn with_cache_bytes(&self, cache_bytes: Option<usize>) -> Passes {
        let mut passes = Passes::default();
        passes.fuse = self.fuse;
        passes.skip_padding = self.skip_padding;
        passes.cache_rows = self.cache_rows;
        passes.cache_windows = self.cache_windows;
        passes.winograd = self.winograd;
        passes.fold_tables = self.fold_tables;
        if let Some(cache_bytes) = cache_bytes {
            passes.cache_bytes = cache_bytes;
        }
        passes
    }
}

#[pyclass(frozen, name = "Plan", module = "sinnet._native")]
pub(crate) struct PyPlan(Plan<Value, Value>);

#[pymethods]
impl PyPlan {
    /// Takes over `node`, whose `Model` the caller must keep and never use. `quantization` is that of
    /// an earlier plan of the same model, as JSON.
    #[new]
    fn new(
        node: &PyNode,
        chosen: ChosenPasses,
        cache_bytes: Option<usize>,
        quantization: Option<&str>,
    ) -> Result<Self> {
        let plan = Plan::take(node.0.typed(), chosen.with_cache_bytes(cache_bytes))?;
        match quantization {
            Some(json) => Ok(Self(plan.with_quantization(Quantization::from_json(json)?))),
            None => Ok(Self(plan)),
        }
    }

    /// Takes over `node` likewise, and chooses its precisions by `sample`.
    #[staticmethod]
    fn quantized(
        py: Python<'_>,
        node: &PyNode,
        chosen: ChosenPasses,
        cache_bytes: Option<usize>,
        sample: Typed<Value>,
        min_cosine: Option<f64>,
    ) -> Result<Self> {
        let mut options = QuantizeOptions::default();
        options.passes = chosen.with_cache_bytes(cache_bytes);
        if let Some(min_cosine) = min_cosine {
            options.min_cosine = min_cosine;
        }
        let model = node.0.typed();
        let batches = [sample.0];
        Ok(Self(in_engine(py, || Plan::take_and_quantize(model, &batches, options))?))
    }

    fn quantization_json(&self) -> Result<Option<String>> {
        Ok(self.0.quantization().map(Quantization::to_json).transpose()?)
    }

    fn quantization_text(&self) -> String {
        self.0.quantization().map(Quantization::to_string).unwrap_or_default()
    }

    fn predict(&self, py: Python<'_>, x: Typed<Value>) -> Result<Typed<Value>> {
        Ok(Typed(in_engine(py, || self.0.predict(&x.0))?))
    }

    fn describe(&self, py: Python<'_>, x: Typed<Value>) -> Result<String> {
        in_engine(py, || self.0.describe(&x.0))
    }
}
