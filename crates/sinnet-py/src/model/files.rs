//! A model's saved state as Thinc's `to_dict` lays it out.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{IntoPyDict, PyDict};
use sinnet::{Error, ModelDict, NodeDict};

use crate::calls::in_engine;
use crate::convert::arrays::Array;
use crate::errors::{Failure, Result};

/// What a state is read for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Params are copied, and shims only counted, since Python loads them.
    Load,
    /// Params are borrowed.
    Encode,
}

/// Thinc's layout: a dict of four lists, each with an item for every layer.
#[derive(Default, IntoPyObject)]
struct State<'py> {
    nodes: Vec<Header<'py>>,
    attrs: Vec<Bound<'py, PyDict>>,
    params: Vec<Bound<'py, PyDict>>,
    shims: Vec<Vec<Vec<u8>>>,
}

/// An item of `nodes`.
#[derive(IntoPyObject)]
struct Header<'py> {
    index: usize,
    name: String,
    dims: Bound<'py, PyDict>,
    refs: Bound<'py, PyDict>,
}

/// A saved state as Python's dicts and lists, with copies of the params.
pub(super) fn from_model_dict(py: Python<'_>, dict: ModelDict) -> Result<Bound<'_, PyAny>> {
    let mut state = State::default();
    for (index, node) in dict.nodes.into_iter().enumerate() {
        let dims = node.dims.into_py_dict(py)?;
        let refs = node.refs.into_py_dict(py)?;
        state.nodes.push(Header { index, name: node.name, dims, refs });
        state.attrs.push(node.attrs.into_py_dict(py)?);

        let params = PyDict::new(py);
        for (name, value) in node.params {
            let copy = value.map(|value| value.detached()).transpose()?;
            params.set_item(name, copy.map(Array))?;
        }
        state.params.push(params);
        state.shims.push(node.shims);
    }
    Ok(state.into_pyobject(py)?.into_any())
}

/// The reverse of [`from_model_dict`].
pub(super) fn to_model_dict(state: &Bound<'_, PyAny>, purpose: Purpose) -> Result<ModelDict> {
    match read_state(state, purpose) {
        // A missing key or a value of another type.
        Err(Failure::Python(error)) => {
            Err(Error::invalid(format!("not a valid model state: {error}")).into())
        }
        result => result,
    }
}

fn read_state(state: &Bound<'_, PyAny>, purpose: Purpose) -> Result<ModelDict> {
    let mut dict = ModelDict::default();
    for (index, header) in state.get_item("nodes")?.try_iter()?.enumerate() {
        dict.nodes.push(read_node(state, &header?, index, purpose)?);
    }
    Ok(dict)
}

/// The state of the layer at `index`, whose item of `nodes` is `header`.
fn read_node(
    state: &Bound<'_, PyAny>,
    header: &Bound<'_, PyAny>,
    index: usize,
    purpose: Purpose,
) -> Result<NodeDict> {
    let item_of = |list| state.get_item(list)?.get_item(index);
    let mut node = NodeDict::default();
    node.name = header.get_item("name")?.extract()?;
    node.dims = entries(&header.get_item("dims")?)?;
    node.refs = entries(&header.get_item("refs")?)?;
    for (name, bytes) in entries::<PyBackedBytes>(&item_of("attrs")?)? {
        node.attrs.push((name, bytes.to_vec()));
    }
    for (name, array) in entries::<Option<Array>>(&item_of("params")?)? {
        let value = match array {
            Some(Array(borrowed)) if purpose == Purpose::Load => Some(borrowed.detached()?),
            Some(Array(borrowed)) => Some(borrowed),
            None => None,
        };
        node.params.push((name, value));
    }
    let shims = item_of("shims")?;
    node.shims = match purpose {
        Purpose::Load => vec![Vec::new(); shims.len()?],
        Purpose::Encode => {
            let shims: Vec<PyBackedBytes> = shims.extract()?;
            shims.iter().map(|bytes| bytes.to_vec()).collect()
        }
    };
    Ok(node)
}

/// The entries of a dict, in order.
fn entries<'py, T: FromPyObjectOwned<'py>>(map: &Bound<'py, PyAny>) -> PyResult<Vec<(String, T)>> {
    map.call_method0("items")?.try_iter()?.map(|entry| entry?.extract()).collect()
}

#[pyfunction]
pub(crate) fn encode_model(state: &Bound<'_, PyAny>) -> Result<Vec<u8>> {
    let dict = to_model_dict(state, Purpose::Encode)?;
    in_engine(state.py(), || dict.to_bytes())
}

#[pyfunction]
pub(crate) fn save_model(state: &Bound<'_, PyAny>, path: PathBuf) -> Result<()> {
    let dict = to_model_dict(state, Purpose::Encode)?;
    in_engine(state.py(), || dict.to_disk(&path))
}

#[pyfunction]
pub(crate) fn decode_model(py: Python<'_>, bytes: PyBackedBytes) -> Result<Bound<'_, PyAny>> {
    from_model_dict(py, py.detach(|| ModelDict::from_bytes(&bytes))?)
}

/// Writes a file whole or not at all.
#[pyfunction]
pub(crate) fn replace_file(py: Python<'_>, path: PathBuf, bytes: PyBackedBytes) -> Result<()> {
    let written = py.detach(|| sinnet_base::files::replace_file(&path, &bytes));
    Ok(written.map_err(|error| Error::from(error).at(path.display()))?)
}
