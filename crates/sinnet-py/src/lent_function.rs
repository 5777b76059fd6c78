//! Lending Python a closure that borrows from its caller, such as the trainer's optimizer or input.
//!
//! A Python object must own what it holds. So this one holds a pointer, which is cleared before the
//! borrow ends.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;

use pyo3::exceptions::PyReferenceError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::Result;

/// Takes the positional arguments of a Python call.
type Function<'a> = dyn FnMut(&Bound<'_, PyTuple>) -> Result<Py<PyAny>> + 'a;

/// A [`Function`] that Python can call, on the thread that lent it.
#[pyclass(unsendable, module = "sinnet._native")]
pub(crate) struct LentFunction {
    /// It is empty while the function runs, and once the loan has ended.
    function: Cell<Option<NonNull<Function<'static>>>>,
    /// The error for a call that comes too late.
    expired_message: &'static str,
}

#[pymethods]
impl LentFunction {
    #[pyo3(signature = (*arguments))]
    fn __call__(&self, arguments: &Bound<'_, PyTuple>) -> Result<Py<PyAny>> {
        let Some(mut function) = self.function.take() else {
            return Err(PyReferenceError::new_err(self.expired_message).into());
        };
        // SAFETY: `lend` is still running on this thread, or the cell would be empty, and taking the
        // pointer out makes this the only use of it.
        let result = unsafe { function.as_mut() }(arguments);
        self.function.set(Some(function));
        result
    }
}

/// Ends the loan when it is dropped, after a panic too.
struct Loan<'py>(Bound<'py, LentFunction>);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.borrow().function.set(None);
    }
}

/// Runs `body` with a Python callable that calls `function`. Once `body` has returned, the callable
/// raises a `ReferenceError` with `expired_message`.
pub(crate) fn lend<'py, R>(
    py: Python<'py>,
    mut function: impl FnMut(&Bound<'_, PyTuple>) -> Result<Py<PyAny>>,
    expired_message: &'static str,
    body: impl FnOnce(&Bound<'py, LentFunction>) -> Result<R>,
) -> Result<R> {
    let borrowed = NonNull::from(&mut function as &mut Function<'_>);
    // SAFETY: only the lifetime changes, and `Loan` empties the cell before `function` is dropped.
    let pointer = unsafe {
        std::mem::transmute::<NonNull<Function<'_>>, NonNull<Function<'static>>>(borrowed)
    };
    let lent = LentFunction { function: Cell::new(Some(pointer)), expired_message };
    let loan = Loan(Bound::new(py, lent)?);
    body(&loan.0)
}
