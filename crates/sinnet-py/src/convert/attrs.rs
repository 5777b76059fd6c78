//! A layer's attrs. The engine stores a copy of a number, string or bytes, and a reference to any
//! other object, since that may change.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple,
};
use sinnet::bindings::{IndexAttr, decode, encode};
use sinnet::{Attr, CustomAttr, Value};

use super::index::from_index;
use super::values::from_value;
use super::{MAX_DEPTH, arrays};
use crate::bridge::bridge;
use crate::calls::in_python;
use crate::errors::Result;
use crate::held::Held;

/// A Python object as an attr, which `serialize_attr` and `deserialize_attr` save and load.
#[derive(Debug)]
struct ObjectAttr {
    object: Held,
    node_id: u64,
    name: String,
}

impl ObjectAttr {
    /// This attr with another value. The engine owns `object` until the layer's `Model` claims it.
    fn replaced_by(&self, object: &Bound<'_, PyAny>) -> Attr {
        if let Some(scalar) = scalar(object) {
            return scalar;
        }
        let object = Held::new(object);
        Attr::custom(Self { object, node_id: self.node_id, name: self.name.clone() })
    }
}

impl CustomAttr for ObjectAttr {
    fn to_bytes(&self) -> sinnet::Result<Option<Vec<u8>>> {
        in_python(|py| {
            let arguments = (self.node_id, &self.name, self.object.get(py)?);
            let saved = bridge(py, "save_attr")?.call1(arguments)?;
            let bytes: Option<PyBackedBytes> = saved.extract().map_err(PyErr::from)?;
            Ok(bytes.map(|bytes| bytes.to_vec()))
        })
    }

    fn load(&self, bytes: &[u8]) -> sinnet::Result<Attr> {
        in_python(|py| {
            let arguments = (self.node_id, &self.name, self.object.get(py)?, bytes);
            let loaded = bridge(py, "load_attr")?.call1(arguments)?;
            Ok(self.replaced_by(&loaded))
        })
    }

    fn copy(&self) -> sinnet::Result<Option<Attr>> {
        in_python(|py| {
            let copy = py.import("copy")?.call_method1("deepcopy", (self.object.get(py)?,))?;
            Ok(Some(self.replaced_by(&copy)))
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

/// `object` as an attr, if it is of a plain type that cannot change. Subclasses may have state.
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
    if let Some(scalar) = scalar(object) {
        return Ok(scalar);
    }
    Ok(Attr::custom(ObjectAttr { object: Held::kept(object)?, node_id, name: name.into() }))
}

/// An attr as a Python object.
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
        Attr::List(items) => {
            let list = PyList::empty(py);
            for item in items {
                list.append(from_attr(py, item)?)?;
            }
            list.into_any()
        }
        Attr::Map(entries) => {
            let mut pairs = Vec::new();
            for (key, value) in entries {
                pairs.push((from_attr(py, key)?, from_attr(py, value)?));
            }
            bridge(py, "from_entries")?.call1((pairs,))?
        }
        _ => py.None().into_bound(py),
    })
}

/// `object` as plain data. Fails with a `TypeError` if the file format cannot hold it.
fn to_plain(object: &Bound<'_, PyAny>, depth: usize) -> Result<Attr> {
    if depth > MAX_DEPTH {
        let message = format!("values nest deeper than the limit of {MAX_DEPTH}");
        return Err(PyValueError::new_err(message).into());
    }
    if let Some(scalar) = scalar(object) {
        return Ok(scalar);
    }
    if let Ok(bytes) = object.cast::<PyByteArray>() {
        return Ok(bytes.to_vec().into());
    }
    if let Ok(map) = object.cast::<PyDict>() {
        let mut entries = Vec::new();
        // Converting runs Python code, which could change the dict itself.
        for (key, value) in map.copy()? {
            entries.push((to_plain(&key, depth + 1)?, to_plain(&value, depth + 1)?));
        }
        return Ok(Attr::Map(entries));
    }
    if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        let mut items = Vec::new();
        for item in object.try_iter()? {
            items.push(to_plain(&item?, depth + 1)?);
        }
        return Ok(Attr::List(items));
    }
    if let Some(tensor) = arrays::borrow(object)? {
        return Ok(tensor.into());
    }
    let simpler = bridge(object.py(), "to_plain")?.call1((object,))?;
    to_plain(&simpler, depth + 1)
}

/// Plain data as MessagePack, in the way that Thinc writes it.
#[pyfunction]
pub(crate) fn pack(object: &Bound<'_, PyAny>) -> Result<Vec<u8>> {
    Ok(encode(&to_plain(object, 0)?)?)
}

/// The reverse of [`pack`].
#[pyfunction]
pub(crate) fn unpack(py: Python<'_>, bytes: PyBackedBytes) -> Result<Bound<'_, PyAny>> {
    from_attr(py, decode(&bytes)?)
}
