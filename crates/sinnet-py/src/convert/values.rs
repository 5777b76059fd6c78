//! What flows between layers. Whatever the engine has no type for passes through it untouched.

use std::any::Any;

use pyo3::prelude::*;
use pyo3::types::{PyList, PySlice, PyString, PyTuple};
use sinnet::bindings::{Foreign, foreign, opaque};
use sinnet::{DType, Data, Padded, Ragged, Sequences, Tensor, Value};

use super::MAX_DEPTH;
use super::arrays::{self, Array};
use crate::bridge::bridge;
use crate::calls::in_python;
use crate::errors::{Failure, Result};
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
        match &self.flaw {
            Some(flaw) => format!("{description} that is malformed ({flaw})"),
            None => description,
        }
    }

    fn width(&self) -> sinnet::Result<usize> {
        in_python(|py| Ok(bridge(py, "get_width")?.call1((&self.object,))?.extract()?))
    }
}

/// Any Python object as a value. Arrays are borrowed, not copied.
pub(crate) fn to_value(object: &Bound<'_, PyAny>) -> Result<Value> {
    nested_value(object, 0)
}

/// A sample for `initialize`, where `None` stands for no sample.
pub(crate) fn to_sample(object: &Bound<'_, PyAny>) -> Result<Option<Value>> {
    if object.is_none() { Ok(None) } else { to_value(object).map(Some) }
}

/// `object` as a value that the engine only passes on.
fn untouched(object: &Bound<'_, PyAny>, flaw: Option<String>) -> Value {
    opaque(Object { object: object.clone().unbind(), flaw })
}

fn nested_value(object: &Bound<'_, PyAny>, depth: usize) -> Result<Value> {
    if let Some(tensor) = arrays::borrow(object)? {
        return Ok(tensor.into());
    }
    // Subclasses of `str`, `tuple` and `list` stay untouched, or they would come back as plain ones.
    if let Ok(text) = object.cast_exact::<PyString>()
        && let Ok(text) = text.to_str()
    {
        return Ok(Value::String(text.into()));
    }
    if depth < MAX_DEPTH && object.is_exact_instance_of::<PyTuple>() {
        return Ok(Value::Tuple(items_of(object, depth)?));
    }
    if depth < MAX_DEPTH && object.is_exact_instance_of::<PyList>() {
        return list_value(items_of(object, depth)?);
    }
    // By name, so that Thinc's own two classes count too.
    let converted = match object.get_type().name()?.to_str()? {
        "Ragged" => to_ragged(object),
        "Padded" => to_padded(object),
        _ => return Ok(untouched(object, None)),
    };
    match converted {
        Ok(sequences) => Ok(sequences),
        Err(flaw) => Ok(untouched(object, Some(sinnet::Error::from(flaw).to_string()))),
    }
}

/// The items of a list or tuple that is nested `depth` deep.
fn items_of(container: &Bound<'_, PyAny>, depth: usize) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    for item in container.try_iter()? {
        let item = item?;
        // A list that holds itself twice would double the work at each level.
        if item.is(container) {
            items.push(untouched(&item, None));
        } else {
            items.push(nested_value(&item, depth + 1)?);
        }
    }
    Ok(items)
}

fn list_value(mut items: Vec<Value>) -> Result<Value> {
    // An empty list is taken for a batch of no sequences.
    if items.is_empty() {
        let no_rows = Tensor::new([0, 0], Vec::<f32>::new())?;
        return Ok(Sequences::new(no_rows, &[])?.into());
    }
    retype_empty_arrays(&mut items)?;
    Ok(Value::list(items))
}

/// Whether `item` is what `numpy.array([])` makes of an empty sentence: float64, of shape `(0,)`.
fn is_untyped_empty(item: &Value) -> bool {
    matches!(item, Value::Tensor(rows) if rows.shape() == [0] && rows.dtype() == DType::F64)
}

/// Gives each `numpy.array([])` the type and row shape of the other items, if those all agree.
fn retype_empty_arrays(items: &mut [Value]) -> Result<()> {
    if !items.iter().any(is_untyped_empty) {
        return Ok(());
    }
    let mut others = items.iter().filter(|item| !is_untyped_empty(item));
    let Some(Value::Tensor(first)) = others.next() else { return Ok(()) };
    let Some(row_shape) = first.shape().get(1..) else { return Ok(()) };
    let all_agree = others.all(|item| {
        matches!(item, Value::Tensor(rows)
            if rows.dtype() == first.dtype() && rows.shape().get(1..) == Some(row_shape))
    });
    if !all_agree {
        return Ok(());
    }
    let empty = first.ops().zeros([&[0], row_shape].concat(), first.dtype())?;
    for item in items {
        if is_untyped_empty(item) {
            *item = empty.clone().into();
        }
    }
    Ok(())
}

/// Lengths or positions, from any sequence of whole numbers.
pub(crate) fn to_sizes(object: &Bound<'_, PyAny>) -> Result<Vec<usize>> {
    let numbers = match arrays::borrow(object)? {
        Some(tensor) if tensor.is_empty() => Vec::new(),
        Some(tensor) if tensor.shape().len() == 1 => tensor.to_integers()?,
        _ => {
            let mut numbers = Vec::new();
            for item in object.try_iter()? {
                numbers.push(i128::from(item?.extract::<i64>()?));
            }
            numbers
        }
    };
    let mut sizes = Vec::with_capacity(numbers.len());
    for number in numbers {
        let Ok(size) = usize::try_from(number) else {
            let message = format!("lengths must be 0 or more, got {number}");
            return Err(sinnet::Error::invalid(message).into());
        };
        sizes.push(size);
    }
    Ok(sizes)
}

fn to_ragged(object: &Bound<'_, PyAny>) -> Result<Value> {
    // `data` always has two axes, and `data_shape` is `(-1, *row_shape)`.
    let Array(rows) = object.getattr("data")?.extract()?;
    let after_first = PySlice::new(object.py(), 1, isize::MAX, 1);
    let row_shape: Vec<usize> = object.getattr("data_shape")?.get_item(after_first)?.extract()?;
    // Code that replaces `data` leaves `data_shape` as it was, so that may not fit.
    let rows = rows.reshape([&[rows.rows()], &row_shape[..]].concat()).unwrap_or(rows);
    let lengths = to_sizes(&object.getattr("lengths")?)?;
    Ok(Ragged::new(rows, lengths)?.into())
}

fn to_padded(object: &Bound<'_, PyAny>) -> Result<Value> {
    let Array(data) = object.getattr("data")?.extract()?;
    let lengths = to_sizes(&object.getattr("lengths")?)?;
    let indices = to_sizes(&object.getattr("indices")?)?;
    Ok(Padded::new(data, lengths, indices)?.into())
}

/// A value as a Python object. Arrays take over the memory of tensors that nothing else refers to.
pub(crate) fn from_value(py: Python<'_>, value: Value) -> Result<Bound<'_, PyAny>> {
    match value {
        Value::Tensor(tensor) => arrays::to_array(py, tensor),
        Value::Sequences(sequences) => Ok(arrays::to_list(py, sequences.into())?.into_any()),
        Value::Ragged(ragged) => from_ragged(py, ragged),
        Value::Padded(padded) => from_padded(py, padded),
        Value::Tuple(items) => Ok(PyTuple::new(py, from_items(py, items)?)?.into_any()),
        Value::List(items) => Ok(PyList::new(py, from_items(py, items)?)?.into_any()),
        Value::String(text) => Ok(PyString::new(py, &text).into_any()),
        other => from_untouched(py, &other),
    }
}

fn from_items(py: Python<'_>, items: Vec<Value>) -> Result<Vec<Bound<'_, PyAny>>> {
    items.into_iter().map(|item| from_value(py, item)).collect()
}

fn from_ragged(py: Python<'_>, ragged: Ragged) -> Result<Bound<'_, PyAny>> {
    let data = ragged.data().clone();
    let lengths = from_sizes(ragged.lengths(), &data)?;
    // With the other handle to the rows gone, the array takes them over without a copy.
    drop(ragged);
    Ok(bridge(py, "Ragged")?.call1((Array(data), lengths))?)
}

fn from_padded(py: Python<'_>, padded: Padded) -> Result<Bound<'_, PyAny>> {
    let data = padded.data().clone();
    let size_at_t = from_sizes(&padded.size_at_t(), &data)?;
    let lengths = from_sizes(padded.lengths(), &data)?;
    let indices = from_sizes(padded.indices(), &data)?;
    // With the other handle to the data gone, the array takes it over without a copy.
    drop(padded);
    Ok(bridge(py, "Padded")?.call1((Array(data), size_at_t, lengths, indices))?)
}

/// Lengths or positions as int32, on the device of the `rows` that they describe.
fn from_sizes(sizes: &[usize], rows: &Tensor) -> Result<Array> {
    let on_cpu = Tensor::from_fn([sizes.len()], |at| sizes[at] as i32)?;
    Ok(Array(rows.ops().upload(&on_cpu)?))
}

/// The object that [`untouched`] wrapped.
fn from_untouched<'py>(py: Python<'py>, value: &Value) -> Result<Bound<'py, PyAny>> {
    if let Some(foreign) = foreign(value)
        && let Some(Object { object, .. }) = (foreign as &dyn Any).downcast_ref()
    {
        return Ok(object.bind(py).clone());
    }
    Err(sinnet::Error::invalid("a layer made a value that Python cannot hold").into())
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
