//! What flows between layers. Whatever the engine has no type for passes through it untouched.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use sinnet::bindings::{Foreign, foreign, opaque};
use sinnet::{DType, Data, Padded, Ragged, Sequences, Tensor, Value};

use super::MAX_DEPTH;
use super::arrays::{self, Array};
use crate::bridge;
use crate::errors::{Failure, Result, in_python};
use crate::gate::step_out;

/// A Python object as a [`Value::Opaque`].
struct Object {
    object: Py<PyAny>,
    /// Why a `Ragged` or `Padded` is no use to the engine. Python's layers may still accept it.
    flaw: Option<String>,
}

impl Foreign for Object {
    fn describe(&self) -> String {
        let description = step_out(|py| arrays::describe(self.object.bind(py)));
        self.flaw
            .as_ref()
            .map_or(description.clone(), |flaw| format!("{description} that is malformed ({flaw})"))
    }

    fn width(&self) -> sinnet::Result<usize> {
        in_python(|py| Ok(bridge(py, "get_width")?.call1((&self.object,))?.extract()?))
    }
}

pub(crate) fn to_value(object: &Bound<'_, PyAny>) -> Result<Value> {
    nested_value(object, 0)
}

/// `None` stands for no sample.
pub(crate) fn to_sample(object: &Bound<'_, PyAny>) -> Result<Option<Value>> {
    (!object.is_none()).then(|| to_value(object)).transpose()
}

fn nested_value(object: &Bound<'_, PyAny>, depth: usize) -> Result<Value> {
    let untouched = |flaw| opaque(Object { object: object.clone().unbind(), flaw });
    if let Some(tensor) = arrays::borrow(object)? {
        return Ok(tensor.into());
    }
    if let Some(text) = object.cast_exact::<PyString>().ok().and_then(|text| text.to_str().ok()) {
        return Ok(Value::String(text.into()));
    }
    // Subclasses would come back as plain lists and tuples.
    let is_list = object.is_exact_instance_of::<PyList>();
    if (is_list || object.is_exact_instance_of::<PyTuple>()) && depth < MAX_DEPTH {
        let items = object.try_iter()?.map(|item| match item? {
            // A list that holds itself would double the work at each level.
            item if item.is(object) => Ok(untouched(None)),
            item => nested_value(&item, depth + 1),
        });
        return Ok(match items.collect::<Result<Vec<_>>>()? {
            items if !is_list => Value::Tuple(items),
            items if items.is_empty() => {
                Sequences::new(Tensor::new([0, 0], Vec::<f32>::new())?, &[])?.into()
            }
            items => Value::list(with_typed_gaps(items)?),
        });
    }
    // By name, so that Thinc's own two classes count too.
    let sequences = match object.get_type().name()?.to_str()? {
        "Ragged" => to_ragged(object),
        "Padded" => to_padded(object),
        _ => return Ok(untouched(None)),
    };
    Ok(sequences.unwrap_or_else(|flaw| untouched(Some(sinnet::Error::from(flaw).to_string()))))
}

/// numpy makes float64 `(0,)` of an empty sentence. Among sequences that are alike, it counts as one.
fn with_typed_gaps(mut items: Vec<Value>) -> Result<Vec<Value>> {
    let is_gap = |item: &Value| matches!(item, Value::Tensor(rows) if rows.shape() == [0] && rows.dtype() == DType::F64);
    let Some(Value::Tensor(first)) = items.iter().find(|item| !is_gap(item)) else {
        return Ok(items);
    };
    let is_alike = |item: &Value| {
        matches!(item, Value::Tensor(rows)
            if rows.dtype() == first.dtype() && rows.shape().get(1..) == first.shape().get(1..))
    };
    if let Some(inner) = first.shape().get(1..)
        && items.iter().any(is_gap)
        && items.iter().all(|item| is_gap(item) || is_alike(item))
    {
        let empty = first.ops().zeros([&[0], inner].concat(), first.dtype())?;
        items.iter_mut().filter(|item| is_gap(item)).for_each(|gap| *gap = empty.clone().into());
    }
    Ok(items)
}

/// Lengths or positions, from any sequence of whole numbers.
pub(crate) fn to_sizes(object: &Bound<'_, PyAny>) -> Result<Vec<usize>> {
    let numbers = match arrays::borrow(object)? {
        Some(tensor) if tensor.is_empty() => Vec::new(),
        Some(tensor) if tensor.shape().len() == 1 => tensor.to_integers()?,
        _ => object
            .try_iter()?
            .map(|item| item?.extract::<i64>().map(i128::from))
            .collect::<PyResult<_>>()?,
    };
    let size = |number| {
        usize::try_from(number)
            .map_err(|_| sinnet::Error::invalid(format!("lengths must be 0 or more, got {number}")))
    };
    Ok(numbers.into_iter().map(size).collect::<Result<_, _>>()?)
}

fn to_ragged(object: &Bound<'_, PyAny>) -> Result<Value> {
    let Array(rows) = object.getattr("data")?.extract()?;
    // Code that replaces `data` leaves `data_shape` as it was.
    let inner: Vec<usize> = object
        .getattr("data_shape")?
        .get_item(pyo3::types::PySlice::new(object.py(), 1, isize::MAX, 1))?
        .extract()?;
    let rows = rows.reshape([&[rows.rows()], &inner[..]].concat()).unwrap_or(rows);
    Ok(Ragged::new(rows, to_sizes(&object.getattr("lengths")?)?)?.into())
}

fn to_padded(object: &Bound<'_, PyAny>) -> Result<Value> {
    let Array(data) = object.getattr("data")?.extract()?;
    let (lengths, indices) = (object.getattr("lengths")?, object.getattr("indices")?);
    Ok(Padded::new(data, to_sizes(&lengths)?, to_sizes(&indices)?)?.into())
}

/// Lengths or positions, on the device of the `rows` that they describe.
fn from_sizes(sizes: &[usize], rows: &Tensor) -> Result<Array> {
    Ok(Array(rows.ops().upload(&Tensor::from_fn([sizes.len()], |at| sizes[at] as i32)?)?))
}

pub(crate) fn from_value(py: Python<'_>, value: Value) -> Result<Bound<'_, PyAny>> {
    let each = |items: Vec<Value>| {
        items.into_iter().map(|item| from_value(py, item)).collect::<Result<Vec<_>>>()
    };
    // Each arm lets go of the other handle to its rows, so that the array can take them over.
    Ok(match value {
        Value::Tensor(tensor) => arrays::to_array(py, tensor)?,
        Value::Sequences(sequences) => arrays::to_list(py, sequences.into())?.into_any(),
        Value::Ragged(ragged) => {
            let parts =
                (Array(ragged.data().clone()), from_sizes(ragged.lengths(), ragged.data())?);
            drop(ragged);
            bridge(py, "Ragged")?.call1(parts)?
        }
        Value::Padded(padded) => {
            let [sizes, lengths, indices] =
                [&padded.size_at_t(), padded.lengths(), padded.indices()]
                    .map(|sizes| from_sizes(sizes, padded.data()));
            let parts = (Array(padded.data().clone()), sizes?, lengths?, indices?);
            drop(padded);
            bridge(py, "Padded")?.call1(parts)?
        }
        Value::Tuple(items) => PyTuple::new(py, each(items)?)?.into_any(),
        Value::List(items) => PyList::new(py, each(items)?)?.into_any(),
        Value::String(text) => PyString::new(py, &text).into_any(),
        other => match foreign(&other)
            .and_then(|object| (object as &dyn std::any::Any).downcast_ref::<Object>())
        {
            Some(Object { object, .. }) => object.bind(py).clone(),
            None => {
                return Err(
                    sinnet::Error::invalid("a layer made a value that Python cannot hold").into()
                );
            }
        },
    })
}

/// Any of the engine's types, as an argument or a result.
pub(crate) struct Typed<T>(pub(crate) T);

impl<T: Data> FromPyObject<'_, '_> for Typed<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(T::from_value(to_value(&object)?).map_err(Failure::from)?))
    }
}

impl<'py, T: Data> IntoPyObject<'py> for Typed<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = Failure;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output> {
        from_value(py, self.0.into_value())
    }
}
