//! Rules whose conditions and replacements are Python functions.

use pyo3::prelude::*;
use sinnet_onnx::rewrite::{self, Expr, Match, Rule};

use super::values::{Named, PyOnnxTensor, attribute_from, attribute_to, dim_to};
use crate::errors::in_python;

#[pyclass(name = "OnnxExpr", module = "sinnet._native", frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct PyExpr(Expr);

#[pymethods]
impl PyExpr {
    #[staticmethod]
    fn op(
        name: &str,
        inputs: Vec<Self>,
        attributes: Named<'_>,
        variables: Vec<(String, String)>,
        is_open: bool,
    ) -> PyResult<Self> {
        let mut node = rewrite::op(name, inputs.into_iter().map(|input| input.0));
        for (name, value) in attributes {
            node = node.attr(&name, attribute_from(&value)?);
        }
        node = variables.iter().fold(node, |node, (name, variable)| node.attr_var(name, variable));
        Ok(Self(if is_open { node.open() } else { node }))
    }

    /// `kind` is `value`, `constant`, `optional` or `absent`.
    #[staticmethod]
    fn var(name: &str, kind: &str) -> Self {
        Self(match kind {
            "constant" => rewrite::constant(name),
            "optional" => rewrite::optional(name),
            "absent" => rewrite::absent(),
            _ => rewrite::var(name),
        })
    }

    #[staticmethod]
    fn near(value: f64, tolerance: f64) -> Self {
        Self(rewrite::near(value, tolerance))
    }

    #[staticmethod]
    fn tensor(tensor: PyOnnxTensor) -> Self {
        Self(tensor.0.into())
    }

    #[staticmethod]
    fn one_of(patterns: Vec<Self>) -> Self {
        Self(rewrite::one_of(patterns.into_iter().map(|pattern| pattern.0)))
    }

    fn output(&self, index: usize, count: usize) -> Self {
        Self(self.0.output(index, count))
    }
}

#[pyclass(name = "OnnxRule", module = "sinnet._native", frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct PyRule(pub(super) Rule);

#[pymethods]
impl PyRule {
    /// `replace` takes the opset, and what each of `variables` matched. It returns an expression,
    /// or `None` to decline.
    #[new]
    fn new(
        name: &str,
        pattern: PyExpr,
        variables: Vec<String>,
        replace: Py<PyAny>,
        sharing: bool,
    ) -> Self {
        let rule = Rule::fallible(name, pattern.0, move |found| {
            in_python(|py| {
                let bound = variables
                    .iter()
                    .map(|name| describe(py, found, name))
                    .collect::<PyResult<Vec<_>>>()?;
                let replacement: Option<PyExpr> = replace
                    .bind(py)
                    .call1((found.opset(), bound))?
                    .extract()
                    .map_err(PyErr::from)?;
                Ok(replacement.map(|replacement| replacement.0))
            })
        });
        Self(if sharing { rule.sharing() } else { rule })
    }
}

/// A value as a tuple of its name, type, shape and constant. An attribute as itself.
fn describe<'py>(py: Python<'py>, found: &Match, name: &str) -> PyResult<Bound<'py, PyAny>> {
    let Some(value) = found.value(name) else {
        return found
            .attribute(name)
            .map_or(Ok(py.None().into_bound(py)), |value| attribute_to(py, value));
    };
    let dims =
        |dims: Vec<_>| dims.into_iter().map(|dim| dim_to(py, dim)).collect::<PyResult<Vec<_>>>();
    let (data_type, shape) =
        (found.data_type(name).map(|ty| ty.to_string()), found.shape(name).map(dims).transpose()?);
    Ok((value, data_type, shape, found.constant(name).cloned().map(PyOnnxTensor))
        .into_pyobject(py)?
        .into_any())
}
