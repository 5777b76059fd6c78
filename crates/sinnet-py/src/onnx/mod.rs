//! The engine behind `sinnet.onnx`.

pub(crate) mod check;
pub(crate) mod export;
pub(crate) mod rules;
pub(crate) mod values;

use std::path::PathBuf;

use check::PyCheck;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rules::PyRule;
use sinnet_onnx::rewrite::Change;
use sinnet_onnx::{Model, Node, OptimizeOptions, Report};
use values::{Named, PyOnnxTensor, attribute_to, inputs_to};

use crate::errors::Result;
use crate::gate::share;

/// It never changes: an edit returns another.
#[pyclass(name = "OnnxModel", module = "sinnet._native", frozen)]
pub(crate) struct PyOnnxModel(Model);

/// A report's JSON, its text, and its inputs.
type Reported<'py> = (String, String, Named<'py>);
type Changes = Vec<(String, usize, isize)>;
type NodeParts<'py> = (String, Vec<String>, Vec<String>, Named<'py>, String, String);

fn reported<'py>(py: Python<'py>, report: &Report) -> PyResult<Reported<'py>> {
    Ok((report.to_json(), report.to_string(), inputs_to(py, &report.inputs)?))
}

fn change_parts(changes: Vec<Change>) -> Changes {
    changes.into_iter().map(|change| (change.rule, change.count, change.nodes_removed)).collect()
}

#[pymethods]
impl PyOnnxModel {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Result<Self> {
        Ok(Self(py.detach(|| Model::load(path))?))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: PyBackedBytes) -> Result<Self> {
        Ok(Self(py.detach(|| Model::from_bytes(&data[..]))?))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| self.0.save(path))?)
    }

    fn to_bytes(&self, py: Python<'_>) -> Result<Vec<u8>> {
        Ok(py.detach(|| self.0.to_bytes())?)
    }

    fn opset(&self) -> i64 {
        self.0.opset()
    }

    /// The names of the required inputs, and of the outputs.
    fn interface(&self) -> (Vec<&str>, Vec<&str>) {
        let inputs = self.0.required_inputs().into_iter().map(|input| &input.name[..]).collect();
        (inputs, self.0.graph.outputs.iter().map(|output| &output.name[..]).collect())
    }

    fn nodes<'py>(&self, py: Python<'py>) -> PyResult<Vec<NodeParts<'py>>> {
        let parts = |node: &Node| {
            let attributes = node
                .attributes
                .iter()
                .map(|found| Ok((found.name.clone(), attribute_to(py, &found.value)?)));
            let (op_type, domain, name) =
                (node.op_type.clone(), node.domain.clone(), node.name.clone());
            Ok((
                op_type,
                node.inputs.clone(),
                node.outputs.clone(),
                attributes.collect::<PyResult<_>>()?,
                domain,
                name,
            ))
        };
        self.0.graph.nodes.iter().map(parts).collect()
    }

    fn initializers(&self) -> Vec<(&str, PyOnnxTensor)> {
        self.0
            .graph
            .initializers
            .iter()
            .map(|tensor| (&tensor.name[..], PyOnnxTensor(tensor.clone())))
            .collect()
    }

    fn metadata(&self) -> Vec<(String, String)> {
        self.0.metadata()
    }

    fn with_metadata(&self, key: &str, value: &str) -> Self {
        let mut model = self.0.clone();
        model.set_metadata(key, value);
        Self(model)
    }

    fn generate_inputs<'py>(&self, py: Python<'py>, check: &PyCheck) -> Result<Named<'py>> {
        Ok(inputs_to(py, &share(py, || sinnet_onnx::generate_inputs(&self.0, &check.0))?)?)
    }

    fn compare<'py>(
        &self,
        py: Python<'py>,
        other: &Self,
        check: &PyCheck,
    ) -> Result<Reported<'py>> {
        Ok(reported(py, &share(py, || sinnet_onnx::compare(&self.0, &other.0, &check.0))?)?)
    }

    fn explain(&self, py: Python<'_>, rule: PyRule) -> Result<Vec<String>> {
        share(py, || rule.0.explain(&self.0))
    }

    fn rewrite(&self, py: Python<'_>, rules: Vec<PyRule>) -> Result<(Self, Changes)> {
        let (mut model, rules): (_, Vec<_>) =
            (self.0.clone(), rules.into_iter().map(|rule| rule.0).collect());
        let changes = share(py, || model.rewrite(&rules))?;
        Ok((Self(model), change_parts(changes)))
    }

    /// The result if it passed, the outcome's JSON and text, and the check.
    fn optimize<'py>(
        &self,
        py: Python<'py>,
        rules: Vec<PyRule>,
        skip: Vec<String>,
        enable: Vec<String>,
        check: Option<&PyCheck>,
    ) -> Result<(Option<Self>, String, String, Option<Reported<'py>>)> {
        let mut options = OptimizeOptions::default();
        options.rules = rules.into_iter().map(|rule| rule.0).collect();
        options.skip = skip;
        options.enable = enable;
        options.verify = check.map(|check| check.0.clone());
        let outcome = share(py, || sinnet_onnx::optimize(&self.0, &options))?;
        let report = outcome.check.as_ref().map(|report| reported(py, report)).transpose()?;
        Ok((
            outcome.model().ok().cloned().map(Self),
            outcome.to_json(),
            outcome.to_string(),
            report,
        ))
    }
}
