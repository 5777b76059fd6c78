//! Lending the engine's optimizer to a Python shim, for the length of one call.
//!
//! The optimizer is borrowed, but a Python object must own what it holds. So the object holds a
//! pointer, which is cleared before the borrow ends.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;

use pyo3::exceptions::PyReferenceError;
use pyo3::prelude::*;
use sinnet::Tensor;

use crate::convert::arrays::InPlace;
use crate::errors::Result;

/// A shim's request to update one array of weights in place.
pub(super) struct Step {
    pub(super) name: String,
    pub(super) weights: Tensor,
    pub(super) gradient: Tensor,
    /// Multiplies the learning rate.
    pub(super) rate_scale: f64,
    /// Multiplies L2.
    pub(super) l2_scale: f64,
}

type Update<'a> = dyn FnMut(Step) -> sinnet::Result<()> + 'a;

/// An [`Update`] that Python can call. It is empty while it runs, and once the loan has ended.
#[pyclass(unsendable, module = "sinnet._native")]
pub(super) struct LentUpdate(Cell<Option<NonNull<Update<'static>>>>);

#[pymethods]
impl LentUpdate {
    fn __call__(
        &self,
        name: String,
        weights: InPlace,
        gradient: InPlace,
        rate_scale: f64,
        l2_scale: f64,
    ) -> Result<()> {
        let Some(mut update) = self.0.take() else {
            let message = "the optimizer was used outside finish_update";
            return Err(PyReferenceError::new_err(message).into());
        };
        let step = Step { name, weights: weights.0, gradient: gradient.0, rate_scale, l2_scale };
        // SAFETY: `lend_update` is still running on this thread, or the cell would be empty, and
        // taking the pointer out makes this the only use of it.
        let result = unsafe { update.as_mut() }(step);
        self.0.set(Some(update));
        Ok(result?)
    }
}

/// Ends the loan when it is dropped, after a panic too.
struct Loan<'py>(Bound<'py, LentUpdate>);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.borrow().0.set(None);
    }
}

/// Runs `body` with a Python callable that calls `update`, and that fails once `body` has returned.
pub(super) fn lend_update<'py>(
    py: Python<'py>,
    mut update: impl FnMut(Step) -> sinnet::Result<()>,
    body: impl FnOnce(&Bound<'py, LentUpdate>) -> PyResult<()>,
) -> Result<()> {
    let borrowed = NonNull::from(&mut update as &mut Update<'_>);
    // SAFETY: only the lifetime changes, and `Loan` empties the cell before `update` is dropped.
    let pointer =
        unsafe { std::mem::transmute::<NonNull<Update<'_>>, NonNull<Update<'static>>>(borrowed) };
    let loan = Loan(Bound::new(py, LentUpdate(Cell::new(Some(pointer))))?);
    Ok(body(&loan.0)?)
}
