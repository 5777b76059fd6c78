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
use sinnet_onnx::rewrite::{Change, Rule};
use sinnet_onnx::{Model, Node, OptimizeOptions, Report};
use values::{Named, PyOnnxTensor, from_attribute, from_named_values};

use crate::calls::in_engine;
use crate::errors::Result;

/// An ONNX model. It never changes: an edit returns another.
#[pyclass(name = "OnnxModel", module = "sinnet._native", frozen)]
pub(crate) struct PyOnnxModel(Model);

// Python gets each of these structs as a dict.

#[derive(IntoPyObject)]
struct NodeFields<'py> {
    op_type: String,
    inputs: Vec<String>,
    outputs: Vec<String>,
    attributes: Named<'py>,
    domain: String,
    name: String,
}

impl<'py> NodeFields<'py> {
    fn of(py: Python<'py>, node: &Node) -> PyResult<Self> {
        let mut attributes = Vec::new();
        for attribute in &node.attributes {
            attributes.push((attribute.name.clone(), from_attribute(py, &attribute.value)?));
        }
        Ok(Self {
            op_type: node.op_type.clone(),
            inputs: node.inputs.clone(),
            outputs: node.outputs.clone(),
            attributes,
            domain: node.domain.clone(),
            name: node.name.clone(),
        })
    }
}

#[derive(IntoPyObject)]
struct ReportFields<'py> {
    json: String,
    text: String,
    html: String,
    inputs: Named<'py>,
}

impl<'py> ReportFields<'py> {
    fn of(py: Python<'py>, report: &Report) -> PyResult<Self> {
        let inputs = from_named_values(py, &report.inputs)?;
        Ok(Self {
            json: report.to_json(),
            text: report.to_string(),
            html: report.to_html(),
            inputs,
        })
    }
}

#[derive(IntoPyObject)]
struct ChangeFields {
    rule: String,
    count: usize,
    nodes_removed: isize,
}

impl From<Change> for ChangeFields {
    fn from(change: Change) -> Self {
        Self { rule: change.rule, count: change.count, nodes_removed: change.nodes_removed }
    }
}

#[derive(IntoPyObject)]
struct OutcomeFields<'py> {
    /// `None` if the result did not pass its check.
    model: Option<PyOnnxModel>,
    json: String,
    text: String,
    check: Option<ReportFields<'py>>,
}

fn engine_rules(rules: Vec<PyRule>) -> Vec<Rule> {
    rules.into_iter().map(|rule| rule.0).collect()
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

    /// The names of the inputs that have no default.
    fn input_names(&self) -> Vec<&str> {
        self.0.required_inputs().into_iter().map(|input| &input.name[..]).collect()
    }

    fn output_names(&self) -> Vec<&str> {
        self.0.graph.outputs.iter().map(|output| &output.name[..]).collect()
    }

    fn nodes<'py>(&self, py: Python<'py>) -> PyResult<Vec<NodeFields<'py>>> {
        self.0.graph.nodes.iter().map(|node| NodeFields::of(py, node)).collect()
    }

    fn initializers(&self) -> Result<Vec<(&str, PyOnnxTensor)>> {
        // Weights that stay on disk may have changed there.
        self.0.check()?;
        let tensors = &self.0.graph.initializers;
        Ok(tensors.iter().map(|tensor| (&tensor.name[..], PyOnnxTensor(tensor.clone()))).collect())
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
        let inputs = in_engine(py, || sinnet_onnx::generate_inputs(&self.0, &check.options()))?;
        Ok(from_named_values(py, &inputs)?)
    }

    fn compare<'py>(
        &self,
        py: Python<'py>,
        other: &Self,
        check: &PyCheck,
    ) -> Result<ReportFields<'py>> {
        let report = in_engine(py, || sinnet_onnx::compare(&self.0, &other.0, &check.options()))?;
        Ok(ReportFields::of(py, &report)?)
    }

    fn explain(&self, py: Python<'_>, rule: PyRule) -> Result<Vec<String>> {
        in_engine(py, || rule.0.explain(&self.0))
    }

    fn rewrite(&self, py: Python<'_>, rules: Vec<PyRule>) -> Result<(Self, Vec<ChangeFields>)> {
        let rules = engine_rules(rules);
        let mut model = self.0.clone();
        let changes = in_engine(py, || model.rewrite(&rules))?;
        Ok((Self(model), changes.into_iter().map(ChangeFields::from).collect()))
    }

    #[allow(clippy::too_many_arguments, reason = "Python passes them by name")]
    fn optimize<'py>(
        &self,
        py: Python<'py>,
        rules: Vec<PyRule>,
        skip: Vec<String>,
        enable: Vec<String>,
        fixed_shapes: Vec<(String, Vec<usize>)>,
        fixed_dims: Vec<(String, usize)>,
        outputs: Vec<String>,
        check: Option<&PyCheck>,
    ) -> Result<OutcomeFields<'py>> {
        let mut options = OptimizeOptions::default();
        options.rules = engine_rules(rules);
        options.skip = skip;
        options.enable = enable;
        options.fixed_shapes = fixed_shapes;
        options.fixed_dims = fixed_dims;
        options.outputs = outputs;
        options.verify = check.map(PyCheck::options);
        let outcome = in_engine(py, || sinnet_onnx::optimize(&self.0, &options))?;
        Ok(OutcomeFields {
            model: outcome.model().ok().cloned().map(Self),
            json: outcome.to_json(),
            text: outcome.to_string(),
            check: outcome.check.as_ref().map(|report| ReportFields::of(py, report)).transpose()?,
        })
    }
}
