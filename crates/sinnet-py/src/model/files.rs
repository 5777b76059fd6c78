//! A model's saved state as Thinc's `to_dict` lays it out.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{IntoPyDict, PyDict};
use sinnet::{Error, ModelDict, NodeDict};

use crate::convert::arrays::Array;
use crate::errors::{Failure, Result};
use crate::gate::share;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Params are copied, and shims only counted, since Python loads them.
    Load,
    /// Params are borrowed.
    Encode,
}

pub(super) fn from_model_dict(py: Python<'_>, dict: ModelDict) -> Result<Bound<'_, PyAny>> {
    let (mut nodes, mut attrs, mut params, mut shims) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, node) in dict.nodes.into_iter().enumerate() {
        let header = PyDict::new(py);
        header.set_item("index", index)?;
        header.set_item("name", node.name)?;
        header.set_item("dims", node.dims.into_py_dict(py)?)?;
        header.set_item("refs", node.refs.into_py_dict(py)?)?;
        nodes.push(header);
        attrs.push(node.attrs.into_py_dict(py)?);
        let snapshot = |(name, value): (String, Option<sinnet::Tensor>)| {
            Ok((name, value.map(|value| value.detached()).transpose()?.map(Array)))
        };
        params.push(
            node.params.into_iter().map(snapshot).collect::<Result<Vec<_>>>()?.into_py_dict(py)?,
        );
        shims.push(node.shims);
    }
    let columns = [
        nodes.into_py_any(py)?,
        attrs.into_py_any(py)?,
        params.into_py_any(py)?,
        shims.into_py_any(py)?,
    ];
    Ok(["nodes", "attrs", "params", "shims"].into_iter().zip(columns).into_py_dict(py)?.into_any())
}

/// The entries of a dict, in order.
fn entries<'py, T: FromPyObjectOwned<'py>>(map: &Bound<'py, PyAny>) -> PyResult<Vec<(String, T)>> {
    map.call_method0("items")?.try_iter()?.map(|entry| entry?.extract()).collect()
}

pub(super) fn to_model_dict(state: &Bound<'_, PyAny>, purpose: Purpose) -> Result<ModelDict> {
    let read =
        || -> Result<ModelDict> {
            let mut dict = ModelDict::default();
            for (index, header) in state.get_item("nodes")?.try_iter()?.enumerate() {
                let (header, mut node) = (header?, NodeDict::default());
                let column = |name| state.get_item(name)?.get_item(index);
                node.name = header.get_item("name")?.extract()?;
                (node.dims, node.refs) =
                    (entries(&header.get_item("dims")?)?, entries(&header.get_item("refs")?)?);
                for (name, bytes) in entries::<PyBackedBytes>(&column("attrs")?)? {
                    node.attrs.push((name, bytes.to_vec()));
                }
                for (name, value) in entries::<Option<Array>>(&column("params")?)? {
                    let value = value.map(|Array(value)| {
                        if purpose == Purpose::Load { value.detached() } else { Ok(value) }
                    });
                    node.params.push((name, value.transpose()?));
                }
                node.shims = match purpose {
                    Purpose::Load => vec![Vec::new(); column("shims")?.len()?],
                    Purpose::Encode => column("shims")?
                        .extract::<Vec<PyBackedBytes>>()?
                        .iter()
                        .map(|bytes| bytes.to_vec())
                        .collect(),
                };
                dict.nodes.push(node);
            }
            Ok(dict)
        };
    read().map_err(|failure| match failure {
        Failure::Python(error) => {
            Error::invalid(format!("not a valid model state: {error}")).into()
        }
        engine => engine,
    })
}

#[pyfunction]
pub(crate) fn encode_model(state: &Bound<'_, PyAny>) -> Result<Vec<u8>> {
    let dict = to_model_dict(state, Purpose::Encode)?;
    share(state.py(), || dict.to_bytes())
}

#[pyfunction]
pub(crate) fn save_model(state: &Bound<'_, PyAny>, path: PathBuf) -> Result<()> {
    let dict = to_model_dict(state, Purpose::Encode)?;
    share(state.py(), || dict.to_disk(&path))
}

#[pyfunction]
pub(crate) fn decode_model(py: Python<'_>, bytes: PyBackedBytes) -> Result<Bound<'_, PyAny>> {
    from_model_dict(py, py.detach(|| ModelDict::from_bytes(&bytes))?)
}

#[pyfunction]
pub(crate) fn replace_file(py: Python<'_>, path: PathBuf, bytes: PyBackedBytes) -> Result<()> {
    let written = py.detach(|| sinnet_base::files::replace_file(&path, &bytes));
    Ok(written.map_err(|error| Error::from(error).at(path.display()))?)
}
