//! Attrs. The engine stores values that cannot change, and refers to all other objects.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PySlice, PyString, PyTuple,
};
use sinnet::bindings::{IndexAttr, decode, encode};
use sinnet::layers::Index;
use sinnet::{Attr, CustomAttr, Value};

use super::values::from_value;
use super::{MAX_DEPTH, arrays};
use crate::bridge;
use crate::errors::{Result, in_python};
use crate::held::Held;

/// A Python object as an attr, which `serialize_attr` and `deserialize_attr` save and load.
#[derive(Debug)]
struct ObjectAttr {
    object: Held,
    node_id: u64,
    name: String,
}

impl ObjectAttr {
    /// The engine owns `object` until the layer's `Model` claims it.
    fn replaced_by(&self, object: &Bound<'_, PyAny>) -> Attr {
        let held =
            || Self { object: Held::new(object), node_id: self.node_id, name: self.name.clone() };
        scalar(object).unwrap_or_else(|| Attr::custom(held()))
    }
}

impl CustomAttr for ObjectAttr {
    fn to_bytes(&self) -> sinnet::Result<Option<Vec<u8>>> {
        in_python(|py| {
            let saved =
                bridge(py, "save_attr")?.call1((self.node_id, &self.name, self.object.get(py)?))?;
            Ok(saved
                .extract::<Option<PyBackedBytes>>()
                .map_err(PyErr::from)?
                .map(|bytes| bytes.to_vec()))
        })
    }

    fn load(&self, bytes: &[u8]) -> sinnet::Result<Attr> {
        in_python(|py| {
            let object = bridge(py, "load_attr")?.call1((
                self.node_id,
                &self.name,
                self.object.get(py)?,
                bytes,
            ))?;
            Ok(self.replaced_by(&object))
        })
    }

    fn copy(&self) -> sinnet::Result<Option<Attr>> {
        in_python(|py| {
            Ok(Some(self.replaced_by(
                &py.import("copy")?.call_method1("deepcopy", (self.object.get(py)?,))?,
            )))
        })
    }

    fn look_up(&self, keys: &Value, default: i128) -> sinnet::Result<Vec<i128>> {
        in_python(|py| {
            let arguments = (self.object.get(py)?, from_value(py, keys.clone())?, default);
            Ok(bridge(py, "look_up")?.call1(arguments)?.extract()?)
        })
    }
}

/// An attr of a layer that the engine built, which Python can only pass on.
#[pyclass(frozen, module = "sinnet._native")]
struct EngineAttr(Arc<dyn CustomAttr>);

fn scalar(object: &Bound<'_, PyAny>) -> Option<Attr> {
    if object.is_none() {
        Some(Attr::Nil)
    } else if let Ok(flag) = object.cast_exact::<PyBool>() {
        Some(flag.is_true().into())
    } else if let Ok(number) = object.cast_exact::<PyInt>() {
        number.extract().ok().map(Attr::Int)
    } else if let Ok(number) = object.cast_exact::<PyFloat>() {
        Some(number.value().into())
    } else if let Ok(text) = object.cast_exact::<PyString>() {
        text.to_str().ok().map(Attr::from)
    } else {
        object.cast_exact::<PyBytes>().ok().map(|bytes| bytes.as_bytes().to_vec().into())
    }
}

/// The attr `name` of the layer `node_id`. Call it within [`gather`](crate::held::gather).
pub(crate) fn to_attr(object: &Bound<'_, PyAny>, node_id: u64, name: &str) -> Result<Attr> {
    if let Ok(attr) = object.cast::<EngineAttr>() {
        return Ok(Attr::Custom(attr.get().0.clone()));
    }
    Ok(match scalar(object) {
        Some(scalar) => scalar,
        None => {
            Attr::custom(ObjectAttr { object: Held::kept(object)?, node_id, name: name.into() })
        }
    })
}

pub(crate) fn from_attr(py: Python<'_>, attr: Attr) -> Result<Bound<'_, PyAny>> {
    if let Some(ObjectAttr { object, .. }) = attr.downcast_ref() {
        return Ok(object.get(py)?);
    }
    if let Some(IndexAttr(index)) = attr.downcast_ref() {
        return Ok(from_index(py, index)?);
    }
    Ok(match attr {
        Attr::Bool(flag) => flag.into_bound_py_any(py)?,
        Attr::Int(number) => number.into_bound_py_any(py)?,
        Attr::Float(number) => number.into_bound_py_any(py)?,
        Attr::String(text) => text.into_bound_py_any(py)?,
        Attr::Bytes(bytes) => bytes.into_bound_py_any(py)?,
        Attr::Tensor(tensor) => arrays::to_array(py, tensor)?,
        Attr::Custom(object) => EngineAttr(object).into_bound_py_any(py)?,
        Attr::List(items) => items
            .into_iter()
            .map(|item| from_attr(py, item))
            .collect::<Result<Vec<_>>>()?
            .into_bound_py_any(py)?,
        Attr::Map(entries) => {
            let entry = |(key, value)| Ok((from_attr(py, key)?, from_attr(py, value)?));
            bridge(py, "from_entries")?
                .call1((entries.into_iter().map(entry).collect::<Result<Vec<_>>>()?,))?
        }
        _ => py.None().into_bound(py),
    })
}

/// `object` as plain data. Fails with a `TypeError` if the file format cannot hold it.
fn to_plain(object: &Bound<'_, PyAny>, depth: usize) -> Result<Attr> {
    if depth > MAX_DEPTH {
        return Err(PyValueError::new_err(format!(
            "values nest deeper than the limit of {MAX_DEPTH}"
        ))
        .into());
    }
    let nested = |item: Bound<'_, PyAny>| to_plain(&item, depth + 1);
    Ok(if let Some(scalar) = scalar(object) {
        scalar
    } else if let Ok(bytes) = object.cast::<PyByteArray>() {
        bytes.to_vec().into()
    } else if let Ok(map) = object.cast::<PyDict>() {
        Attr::Map(
            map.copy()?
                .iter()
                .map(|(key, value)| Ok((nested(key)?, nested(value)?)))
                .collect::<Result<_>>()?,
        )
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        Attr::List(object.try_iter()?.map(|item| nested(item?)).collect::<Result<_>>()?)
    } else if let Some(tensor) = arrays::borrow(object)? {
        tensor.into()
    } else {
        nested(bridge(object.py(), "to_plain")?.call1((object,))?)?
    })
}

#[pyfunction]
pub(crate) fn pack(object: &Bound<'_, PyAny>) -> Result<Vec<u8>> {
    Ok(encode(&to_plain(object, 0)?)?)
}

#[pyfunction]
pub(crate) fn unpack(py: Python<'_>, bytes: PyBackedBytes) -> Result<Bound<'_, PyAny>> {
    from_attr(py, decode(&bytes)?)
}

/// What stands between numpy's square brackets: whole numbers, slices and lists.
pub(crate) fn to_index(object: &Bound<'_, PyAny>) -> PyResult<Vec<Index>> {
    let part = |part: Bound<'_, PyAny>| {
        if part.is_instance_of::<PySlice>() {
            let [start, end, step] =
                ["start", "stop", "step"].map(|name| part.getattr(name)?.extract::<Option<i64>>());
            return Ok(Index::Slice { start: start?, end: end?, step: step?.unwrap_or(1) });
        }
        // numpy reads flags as a mask.
        let number = |item: &Bound<'_, PyAny>| {
            item.extract::<i64>().ok().filter(|_| item.extract::<bool>().is_err())
        };
        let list = || {
            part.try_iter()
                .ok()?
                .map(|item| number(&item.ok()?))
                .collect::<Option<_>>()
                .map(Index::List)
        };
        number(&part).map(Index::At).or_else(list).ok_or_else(|| {
            PyTypeError::new_err(format!(
                "an index can hold whole numbers, slices and lists of whole numbers, got {part:?}"
            ))
        })
    };
    match object.cast::<PyTuple>() {
        Ok(parts) => parts.iter().map(part).collect(),
        Err(_) => Ok(vec![part(object.clone())?]),
    }
}

fn from_index<'py>(py: Python<'py>, index: &[Index]) -> PyResult<Bound<'py, PyAny>> {
    let part = |part: &Index| match part {
        Index::At(at) => at.into_bound_py_any(py),
        Index::Slice { start, end, step } => {
            py.get_type::<PySlice>().call1((start, end, (*step != 1).then_some(step)))
        }
        Index::List(list) => list.into_bound_py_any(py),
        other => Err(PyTypeError::new_err(format!("Python has no index like {other:?}"))),
    };
    match index {
        [only] => part(only),
        _ => {
            Ok(PyTuple::new(py, index.iter().map(part).collect::<PyResult<Vec<_>>>()?)?.into_any())
        }
    }
}
