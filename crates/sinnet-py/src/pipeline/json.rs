//! JSON as Python's objects, without the module `json`, which is slow to import.

use std::collections::HashMap;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use serde_json::Value as Json;

pub(super) fn to_python<'py>(py: Python<'py>, value: &Json) -> PyResult<Bound<'py, PyAny>> {
    Converter { py, keys: HashMap::new() }.convert(value)
}

struct Converter<'json, 'py> {
    py: Python<'py>,
    /// All tokens have the same keys, so each becomes one Python string.
    keys: HashMap<&'json str, Bound<'py, PyString>>,
}

impl<'json, 'py> Converter<'json, 'py> {
    fn convert(&mut self, value: &'json Json) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        match value {
            Json::Null => Ok(py.None().into_bound(py)),
            Json::Bool(flag) => flag.into_bound_py_any(py),
            Json::Number(number) if number.is_f64() => number.as_f64().into_bound_py_any(py),
            Json::Number(number) if number.is_u64() => number.as_u64().into_bound_py_any(py),
            Json::Number(number) => number.as_i64().into_bound_py_any(py),
            Json::String(text) => text.into_bound_py_any(py),
            Json::Array(items) => {
                let list = PyList::empty(py);
                for item in items {
                    list.append(self.convert(item)?)?;
                }
                Ok(list.into_any())
            }
            Json::Object(entries) => {
                let dict = PyDict::new(py);
                for (key, item) in entries {
                    let item = self.convert(item)?;
                    let key = self.keys.entry(key).or_insert_with(|| PyString::new(py, key));
                    dict.set_item(&*key, item)?;
                }
                Ok(dict.into_any())
            }
        }
    }
}
