//! Rules whose conditions and replacements are Python functions.

use pyo3::prelude::*;
use sinnet_onnx::rewrite::{self, Expr, Match, Rule};

use super::values::{Named, PyOnnxTensor, from_attribute, from_dim, to_attribute};
use crate::calls::in_python;

/// A pattern or a replacement.
#[pyclass(name = "OnnxExpr", module = "sinnet._native", frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct PyExpr(Expr);

#[pymethods]
impl PyExpr {
    /// A node. `attribute_variables` pairs an attribute's name with the variable that stands for it.
    /// An open node also matches one that has further inputs or attributes.
    #[staticmethod]
    fn op(
        name: &str,
        inputs: Vec<Self>,
        attributes: Named<'_>,
        attribute_variables: Vec<(String, String)>,
        is_open: bool,
    ) -> PyResult<Self> {
        let mut node = rewrite::op(name, inputs.into_iter().map(|input| input.0));
        for (name, value) in attributes {
            node = node.attr(&name, to_attribute(&value)?);
        }
        for (name, variable) in &attribute_variables {
            node = node.attr_var(name, variable);
        }
        Ok(Self(if is_open { node.open() } else { node }))
    }

    /// A variable that matches any value.
    #[staticmethod]
    fn var(name: &str) -> Self {
        Self(rewrite::var(name))
    }

    /// A variable that matches only a constant.
    #[staticmethod]
    fn constant(name: &str) -> Self {
        Self(rewrite::constant(name))
    }

    /// A variable that also matches an input that is left out.
    #[staticmethod]
    fn optional(name: &str) -> Self {
        Self(rewrite::optional(name))
    }

    /// An input that is left out.
    #[staticmethod]
    fn absent() -> Self {
        Self(rewrite::absent())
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
            in_python(|py| Ok(replacement(replace.bind(py), found, &variables)?))
        });
        Self(if sharing { rule.sharing() } else { rule })
    }
}

/// Asks the Python function `replace` what to put in the place of a match.
fn replacement(
    replace: &Bound<'_, PyAny>,
    found: &Match,
    variables: &[String],
) -> PyResult<Option<Expr>> {
    let mut matched = Vec::new();
    for variable in variables {
        matched.push(matched_by(replace.py(), found, variable)?);
    }
    let replacement: Option<PyExpr> = replace.call1((found.opset(), matched))?.extract()?;
    Ok(replacement.map(|PyExpr(replacement)| replacement))
}

/// A value of the graph that a variable matched. Python gets it as a dict.
#[derive(IntoPyObject)]
struct MatchedValue<'py> {
    name: String,
    dtype: Option<String>,
    shape: Option<Vec<Bound<'py, PyAny>>>,
    /// Its elements, if it is a constant.
    tensor: Option<PyOnnxTensor>,
}

/// What `variable` matched: a [`MatchedValue`], an attribute's value, or `None`.
fn matched_by<'py>(py: Python<'py>, found: &Match, variable: &str) -> PyResult<Bound<'py, PyAny>> {
    let Some(name) = found.value(variable) else {
        return match found.attribute(variable) {
            Some(attribute) => from_attribute(py, attribute),
            None => Ok(py.None().into_bound(py)),
        };
    };
    let shape = match found.shape(variable) {
        Some(dims) => Some(dims.into_iter().map(|dim| from_dim(py, dim)).collect::<PyResult<_>>()?),
        None => None,
    };
    let value = MatchedValue {
        name: name.to_string(),
        dtype: found.data_type(variable).map(|dtype| dtype.to_string()),
        shape,
        tensor: found.constant(variable).cloned().map(PyOnnxTensor),
    };
    Ok(value.into_pyobject(py)?.into_any())
}
