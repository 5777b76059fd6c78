//! Python objects that the engine uses, in a form that Python's garbage collector can follow.
//!
//! Layers and callbacks are shared and opaque, so nothing can list the objects inside them. Each
//! object is therefore reported by one [`Keeper`], which the Python side stores in the `Model` or
//! callback that needs it. A cycle through the engine then passes through a keeper, and is collected.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyReferenceError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

/// The engine's handle to a Python object. It owns the object if it has no keeper.
#[derive(Clone, Debug)]
pub(crate) struct Held(Arc<Mutex<Option<Py<PyAny>>>>);

/// Owns the object of a [`Held`].
#[pyclass(frozen, module = "sinnet._native")]
pub(crate) struct Keeper(Held);

thread_local! {
    /// The keepers for the call into the engine that this thread is in.
    static GATHERED: RefCell<Option<Vec<Py<Keeper>>>> = const { RefCell::new(None) };
}

impl Held {
    /// Holds an object that no keeper reports.
    pub(crate) fn new(object: &Bound<'_, PyAny>) -> Self {
        Self(Arc::new(Mutex::new(Some(object.clone().unbind()))))
    }

    /// Holds an object for as long as the keepers of the surrounding [`gather`] last, if there is one.
    pub(crate) fn kept(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let held = Self::new(object);
        if GATHERED.with_borrow(Option::is_some) {
            let keeper = Py::new(object.py(), Keeper(held.clone()))?;
            GATHERED.with_borrow_mut(|keepers| keepers.get_or_insert_default().push(keeper));
        }
        Ok(held)
    }

    /// The object. Fails if its keeper has been collected.
    pub(crate) fn get<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let object = self.slot().as_ref().map(|object| object.bind(py).clone());
        object.ok_or_else(|| PyReferenceError::new_err("the Model that owned this object is gone"))
    }

    fn slot(&self) -> MutexGuard<'_, Option<Py<PyAny>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs `body`, and returns the keepers of what it passed to [`Held::kept`].
pub(crate) fn gather<R>(body: impl FnOnce() -> R) -> (R, Vec<Py<Keeper>>) {
    /// Puts back the keepers of an outer `gather`, after a panic too.
    struct Restore(Option<Vec<Py<Keeper>>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            // Dropping a keeper can run any Python code, so the cell must be free by then.
            drop(GATHERED.replace(self.0.take()));
        }
    }
    let _restore = Restore(GATHERED.replace(Some(Vec::new())));
    let result = body();
    let keepers = GATHERED.take().unwrap_or_default();
    (result, keepers)
}

#[pymethods]
impl Keeper {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let Held(slot) = &self.0;
        // The collector must not block. An object that is not reported only lives longer.
        match slot.try_lock() {
            Ok(object) => visit.call(&*object),
            Err(_) => Ok(()),
        }
    }

    fn __clear__(&self) {
        // Dropping the object can run any Python code, so the lock is released first.
        let object = self.0.slot().take();
        drop(object);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.__clear__();
    }
}
