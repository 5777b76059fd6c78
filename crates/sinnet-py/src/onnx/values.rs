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

/// A sequence is a list, and a map is a tuple of its keys and its values.
pub(super) fn value_from(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    if object.is_none() {
        Ok(Value::None)
    } else if let Ok(items) = object.cast::<PyList>() {
        items.iter().map(|item| value_from(&item)).collect::<PyResult<_>>().map(Value::Sequence)
    } else if let Ok((keys, values)) = object.extract::<(PyOnnxTensor, PyOnnxTensor)>() {
        Ok(Value::Map(Box::new((keys.0, values.0))))
    } else {
        Ok(object.extract::<PyOnnxTensor>()?.0.into())
    }
}

fn value_to<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Tensor(tensor) => PyOnnxTensor(tensor.clone()).into_bound_py_any(py),
        Value::Sequence(items) => items
            .iter()
            .map(|item| value_to(py, item))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        Value::Map(map) => {
            (PyOnnxTensor(map.0.clone()), PyOnnxTensor(map.1.clone())).into_bound_py_any(py)
        }
        _ => Ok(py.None().into_bound(py)),
    }
}

pub(super) type Named<'py> = Vec<(String, Bound<'py, PyAny>)>;

pub(super) fn inputs_to<'py>(py: Python<'py>, inputs: &[(String, Value)]) -> PyResult<Named<'py>> {
    inputs.iter().map(|(name, value)| Ok((name.clone(), value_to(py, value)?))).collect()
}

pub(super) fn attribute_from(object: &Bound<'_, PyAny>) -> PyResult<AttributeValue> {
    let texts =
        |texts: Vec<String>| AttributeValue::Strings(texts.into_iter().map(Into::into).collect());
    let found = (object.extract::<PyOnnxTensor>().ok().map(|tensor| tensor.0.into()))
        .or_else(|| object.extract().ok().map(AttributeValue::Int))
        .or_else(|| object.extract().ok().map(AttributeValue::Float))
        .or_else(|| object.extract::<String>().ok().map(|text| text.as_str().into()))
        .or_else(|| {
            object
                .cast::<PyBytes>()
                .ok()
                .map(|bytes| AttributeValue::String(bytes.as_bytes().into()))
        })
        .or_else(|| object.extract().ok().map(AttributeValue::Ints))
        .or_else(|| object.extract().ok().map(AttributeValue::Floats))
        .or_else(|| object.extract().ok().map(texts));
    found.ok_or_else(|| PyTypeError::new_err(format!("an attribute cannot be {object:?}")))
}

/// `None` for a graph, and for other kinds that Python has no form of.
pub(super) fn attribute_to<'py>(
    py: Python<'py>,
    value: &AttributeValue,
) -> PyResult<Bound<'py, PyAny>> {
    let text = |bytes: &[u8]| {
        str::from_utf8(bytes).map_or_else(
            |_| PyBytes::new(py, bytes).into_any(),
            |text| PyString::new(py, text).into_any(),
        )
    };
    match value {
        AttributeValue::Float(value) => value.into_bound_py_any(py),
        AttributeValue::Int(value) => value.into_bound_py_any(py),
        AttributeValue::String(bytes) => Ok(text(bytes)),
        AttributeValue::Tensor(tensor) => PyOnnxTensor((**tensor).clone()).into_bound_py_any(py),
        AttributeValue::Floats(values) => values.into_bound_py_any(py),
        AttributeValue::Ints(values) => values.into_bound_py_any(py),
        AttributeValue::Strings(all) => {
            all.iter().map(|bytes| text(bytes)).collect::<Vec<_>>().into_bound_py_any(py)
        }
        _ => Ok(py.None().into_bound(py)),
    }
}

pub(super) fn dim_to<'py>(py: Python<'py>, dim: Dim) -> PyResult<Bound<'py, PyAny>> {
    match dim {
        Dim::Fixed(size) => size.into_bound_py_any(py),
        Dim::Named(name) => name.into_bound_py_any(py),
        Dim::Unknown => Ok(py.None().into_bound(py)),
    }
}
