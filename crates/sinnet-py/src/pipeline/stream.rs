//! The iterator that `Pipeline.pipe` gives.

use std::collections::VecDeque;
use std::sync::Arc;

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyIterator, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use sinnet_pipeline::{Pipeline, Round};

use super::doc::PyDoc;
use super::wrong_type;
use crate::calls::{in_engine, in_engine_without_pauses};
use crate::errors::{Failure, Result};

/// Reads a round of texts ahead whenever it has no document left.
#[pyclass(module = "sinnet._native")]
pub(super) struct DocStream {
    pipeline: Arc<Pipeline>,
    /// It is `None` once it has ended or failed.
    items: Option<Py<PyIterator>>,
    /// Whether an item is a text with a context, which comes back with the document.
    as_tuples: bool,
    max_round_size: usize,
    read_count: usize,
    ready: VecDeque<Py<PyAny>>,
    /// The exception for the first bad item. It waits for the documents before it.
    failure: Option<Py<PyAny>>,
}

/// The items of one round.
#[derive(Default)]
struct Inputs {
    texts: Vec<PyBackedStr>,
    /// One for each text, or none at all.
    contexts: Vec<Py<PyAny>>,
}

#[pymethods]
impl DocStream {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> Result<Option<Py<PyAny>>> {
        if self.ready.is_empty()
            && let Some(items) = self.items.take()
        {
            self.process_round(items.into_bound(py))?;
        }
        if let Some(output) = self.ready.pop_front() {
            return Ok(Some(output));
        }
        match self.failure.take() {
            Some(exception) => Err(PyErr::from_value(exception.into_bound(py)).into()),
            None => Ok(None),
        }
    }

    /// Ends the stream, as a generator's `close` does.
    fn close(&mut self) {
        self.items = None;
        self.ready.clear();
        self.failure = None;
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.items)?;
        visit.call(&self.failure)?;
        self.ready.iter().try_for_each(|output| visit.call(output))
    }

    fn __clear__(&mut self) {
        self.close();
    }
}

impl DocStream {
    pub(super) fn new(
        pipeline: Arc<Pipeline>,
        items: Bound<'_, PyIterator>,
        as_tuples: bool,
        max_round_size: usize,
    ) -> Self {
        Self {
            pipeline,
            items: Some(items.unbind()),
            as_tuples,
            max_round_size,
            read_count: 0,
            ready: VecDeque::new(),
            failure: None,
        }
    }

    /// Fills `ready`, and keeps `items` if there may be more.
    fn process_round(&mut self, mut items: Bound<'_, PyIterator>) -> Result<()> {
        let py = items.py();
        // `list(nlp.pipe(texts))` runs no Python code that would notice Ctrl-C.
        py.check_signals()?;

        let mut inputs = Inputs::default();
        let mut has_more = match self.read_round(&mut items, &mut inputs) {
            Ok(has_more) => has_more,
            Err(error) if error.is_instance_of::<PyException>(py) => {
                self.failure = Some(error.into_value(py).into_any());
                false
            }
            // Ctrl-C and `sys.exit` do not wait.
            Err(error) => return Err(error.into()),
        };

        let process =
            || -> sinnet::Result<_> { Ok(self.pipeline.process_until_error(&inputs.texts)) };
        let is_shared_out = inputs.texts.len() > 1 && sinnet::num_threads()? > 1;
        let (docs, outcome) = if is_shared_out {
            in_engine_without_pauses(py, process)?
        } else {
            in_engine(py, process)?
        };
        if let Err(error) = outcome {
            // This text comes before any item that could not be read.
            self.failure = Some(PyErr::from(Failure::from(error)).into_value(py).into_any());
            has_more = false;
        }
        let mut contexts = inputs.contexts.into_iter();
        for doc in docs {
            let output = match contexts.next() {
                Some(context) => (PyDoc(doc), context).into_py_any(py)?,
                None => PyDoc(doc).into_py_any(py)?,
            };
            self.ready.push_back(output);
        }
        if has_more {
            self.items = Some(items.unbind());
        }
        Ok(())
    }

    /// Adds a round to `inputs`, and says whether more items may follow.
    fn read_round(
        &mut self,
        items: &mut Bound<'_, PyIterator>,
        inputs: &mut Inputs,
    ) -> PyResult<bool> {
        let mut round = Round::new().map_err(Failure::from)?;
        for item in items {
            self.read_count += 1;
            let mut item = item?;
            if self.as_tuples {
                let (text, context) = self.split_pair(&item)?;
                inputs.contexts.push(context.unbind());
                item = text;
            }
            let text = self.read_text(&item)?;
            let is_last = round.ends_with(&text);
            inputs.texts.push(text);
            if is_last || inputs.texts.len() == self.max_round_size {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn split_pair<'py>(
        &self,
        item: &Bound<'py, PyAny>,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let is_text = item.is_instance_of::<PyString>();
        if is_text || item.len().ok() != Some(2) {
            let expected = format!("item {} must be a pair (text, context)", self.read_count);
            return Err(wrong_type(&expected, item));
        }
        Ok((item.get_item(0)?, item.get_item(1)?))
    }

    fn read_text(&self, item: &Bound<'_, PyAny>) -> PyResult<PyBackedStr> {
        let place = self.read_count;
        if !item.is_instance_of::<PyString>() {
            let is_pair = item.is_instance_of::<PyTuple>() || item.is_instance_of::<PyList>();
            let hint = if is_pair && !self.as_tuples { " (pairs need as_tuples=True)" } else { "" };
            return Err(wrong_type(&format!("text {place} must be a str{hint}"), item));
        }
        item.extract().map_err(|error: PyErr| {
            let reason = error.value(item.py());
            PyValueError::new_err(format!("text {place}: {reason}"))
        })
    }
}
