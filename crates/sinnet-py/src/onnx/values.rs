//! Tensors, values and attributes on their way between `sinnet.onnx` and the engine.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};
use sinnet::Error;
use sinnet_onnx::{AttributeValue, DataType, Dim, Tensor, Value};

use crate::errors::Result;

/// An ONNX tensor. Python makes an array of it only when that is wanted.
#[pyclass(name = "OnnxTensor", module = "sinnet._native", frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct PyOnnxTensor(pub(super) Tensor);

#[pymethods]
impl PyOnnxTensor {
    /// `data` is bytes, or for strings a list of them.
    #[new]
    fn new(dtype: &str, shape: Vec<usize>, data: &Bound<'_, PyAny>) -> Result<Self> {
        Ok(Self(match data_type(dtype)? {
            DataType::STRING => Tensor::from_strings(shape, data.extract::<Vec<Vec<u8>>>()?)?,
            data_type => Tensor::from_bytes(data_type, shape, data.extract()?)?,
        }))
    }

    #[staticmethod]
    fn bits(dtype: &str) -> Result<Option<usize>> {
        Ok(data_type(dtype)?.bits())
    }

    /// The arguments of `new`.
    fn parts<'py>(&self, py: Python<'py>) -> PyResult<(String, &[usize], Bound<'py, PyAny>)> {
        let data = match self.0.data_type() {
            DataType::STRING => self.0.strings().collect::<Vec<_>>().into_bound_py_any(py)?,
            _ => PyBytes::new(py, self.0.bytes()).into_any(),
        };
        Ok((self.0.data_type().to_string(), self.0.shape(), data))
    }
}

fn data_type(name: &str) -> sinnet::Result<DataType> {
    DataType::from_name(name).ok_or_else(|| Error::invalid(format!("ONNX has no type {name}")))
}

/// An input or output of a model. A sequence is a list, and a map is a tuple of its keys and its values.
pub(super) fn to_value(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    if object.is_none() {
        Ok(Value::None)
    } else if let Ok(items) = object.cast::<PyList>() {
        let items = items.iter().map(|item| to_value(&item)).collect::<PyResult<_>>()?;
        Ok(Value::Sequence(items))
    } else if let Ok((PyOnnxTensor(keys), PyOnnxTensor(values))) = object.extract() {
        Ok(Value::Map(Box::new((keys, values))))
    } else {
        let PyOnnxTensor(tensor) = object.extract()?;
        Ok(tensor.into())
    }
}

/// The reverse of [`to_value`].
fn from_value<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Tensor(tensor) => PyOnnxTensor(tensor.clone()).into_bound_py_any(py),
        Value::Sequence(items) => {
            let list = PyList::empty(py);
            for item in items {
                list.append(from_value(py, item)?)?;
            }
            Ok(list.into_any())
        }
        Value::Map(map) => {
            let (keys, values) = &**map;
            (PyOnnxTensor(keys.clone()), PyOnnxTensor(values.clone())).into_bound_py_any(py)
        }
        _ => Ok(py.None().into_bound(py)),
    }
}

/// Python objects with their names, in order.
pub(super) type Named<'py> = Vec<(String, Bound<'py, PyAny>)>;

pub(super) fn to_named_values(objects: Named<'_>) -> PyResult<Vec<(String, Value)>> {
    objects.into_iter().map(|(name, object)| Ok((name, to_value(&object)?))).collect()
}

pub(super) fn from_named_values<'py>(
    py: Python<'py>,
    values: &[(String, Value)],
) -> PyResult<Named<'py>> {
    values.iter().map(|(name, value)| Ok((name.clone(), from_value(py, value)?))).collect()
}

/// The value of a node's attribute. Whole numbers are tried before floats, which would accept them too.
pub(super) fn to_attribute(object: &Bound<'_, PyAny>) -> PyResult<AttributeValue> {
    if let Ok(PyOnnxTensor(tensor)) = object.extract() {
        Ok(tensor.into())
    } else if let Ok(number) = object.extract() {
        Ok(AttributeValue::Int(number))
    } else if let Ok(number) = object.extract() {
        Ok(AttributeValue::Float(number))
    } else if let Ok(text) = object.extract::<String>() {
        Ok(text.as_str().into())
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Ok(AttributeValue::String(bytes.as_bytes().into()))
    } else if let Ok(numbers) = object.extract() {
        Ok(AttributeValue::Ints(numbers))
    } else if let Ok(numbers) = object.extract() {
        Ok(AttributeValue::Floats(numbers))
    } else if let Ok(texts) = object.extract::<Vec<String>>() {
        Ok(AttributeValue::Strings(texts.into_iter().map(Into::into).collect()))
    } else {
        Err(PyTypeError::new_err(format!("an attribute cannot be {object:?}")))
    }
}

/// A `str` if `bytes` is UTF-8, and else `bytes`.
fn text_or_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> Bound<'py, PyAny> {
    match str::from_utf8(bytes) {
        Ok(text) => PyString::new(py, text).into_any(),
        Err(_) => PyBytes::new(py, bytes).into_any(),
    }
}

/// The reverse of [`to_attribute`]. It gives `None` for a graph, and for other kinds that Python has no form of.
pub(super) fn from_attribute<'py>(
    py: Python<'py>,
    value: &AttributeValue,
) -> PyResult<Bound<'py, PyAny>> {
    match value {
        AttributeValue::Float(value) => value.into_bound_py_any(py),
        AttributeValue::Int(value) => value.into_bound_py_any(py),
        AttributeValue::String(bytes) => Ok(text_or_bytes(py, bytes)),
        AttributeValue::Tensor(tensor) => PyOnnxTensor((**tensor).clone()).into_bound_py_any(py),
        AttributeValue::Floats(values) => values.into_bound_py_any(py),
        AttributeValue::Ints(values) => values.into_bound_py_any(py),
        AttributeValue::Strings(all) => all
            .iter()
            .map(|bytes| text_or_bytes(py, bytes))
            .collect::<Vec<_>>()
            .into_bound_py_any(py),
        _ => Ok(py.None().into_bound(py)),
    }
}

pub(super) fn from_dim<'py>(py: Python<'py>, dim: Dim) -> PyResult<Bound<'py, PyAny>> {
    match dim {
        Dim::Fixed(size) => size.into_bound_py_any(py),
        Dim::Named(name) => name.into_bound_py_any(py),
        Dim::Unknown => Ok(py.None().into_bound(py)),
    }
}
