//! What `token.morph` gives.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString};
use sinnet_text::Token;
use sinnet_text::morphology::{fields, single_features};

use super::sequences::Iterated;

/// A token's morphological features, such as `Case=Nom|Number=Sing`.
#[pyclass(frozen, name = "MorphAnalysis", module = "sinnet._pipeline")]
pub(crate) struct PyMorph {
    features: &'static str,
    /// The id of the features' string, or 0 if no component has set any.
    #[pyo3(get)]
    key: u64,
}

impl PyMorph {
    pub(super) fn of(token: Token<'_>) -> Self {
        Self { features: token.morph(), key: token.annotation().morph.id() }
    }
}

#[pymethods]
impl PyMorph {
    /// The values of a field such as `Case`. If it has none, that is `default` or an empty list.
    #[pyo3(signature = (field, default=None))]
    fn get(&self, py: Python<'_>, field: &str, default: Option<Py<PyAny>>) -> PyResult<Py<PyAny>> {
        let mut values = Vec::new();
        if let Some((_, listed)) = fields(self.features).find(|&(name, _)| name == field) {
            values.extend(listed.split(','));
        }
        match default {
            Some(default) if values.is_empty() => Ok(default),
            _ => values.into_py_any(py),
        }
    }

    /// Each field with its values, which have commas between them.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        fields(self.features).into_py_dict(py)
    }

    /// The same as `str` gives.
    fn to_json(&self) -> &str {
        self.features
    }

    fn __repr__(&self) -> &str {
        self.features
    }

    fn __iter__(&self) -> Iterated<String> {
        Iterated(single_features(self.features).collect())
    }

    fn __len__(&self) -> usize {
        single_features(self.features).count()
    }

    fn __contains__(&self, feature: &str) -> bool {
        single_features(self.features).any(|own| own == feature)
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> PyResult<bool> {
        // Answering `False` would hide the mistake.
        if other.is_instance_of::<PyString>() {
            return Err(PyValueError::new_err("to compare with a string, use str(token.morph)"));
        }
        Ok(other.cast::<Self>().is_ok_and(|other| other.get().key == self.key))
    }

    fn __hash__(&self) -> u64 {
        self.key
    }
}
