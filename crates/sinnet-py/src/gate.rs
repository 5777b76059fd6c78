//! Which threads may be inside the engine at once.
//!
//! The engine runs without the GIL, and most of the time any number of threads [`share`] it. Two
//! things need it [`alone`]:
//!
//! - A write to memory that Python can see, such as a param that it has a view of. Another thread
//!   might be reading the same memory, through any array. The writer keeps the GIL too, so code that
//!   holds the GIL may read such memory without passing the gate.
//! - `fork`. The child has only the forking thread, so a lock that another holds would never open.
//!
//! A thread leaves the engine for a moment between layers, and for as long as it runs Python. So no
//! thread waits for another's whole call, and one that waits for the GIL keeps no other out. To rule
//! out deadlock, a thread always releases the GIL before it waits at the gate.

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

struct Gate {
    /// Whoever waits to be alone holds this, so that those who step out cannot get back in first.
    turnstile: Mutex<()>,
    /// Threads that share the engine hold this for reading, and one that is alone for writing.
    room: RwLock<()>,
}

impl Gate {
    const fn new() -> Self {
        Self { turnstile: Mutex::new(()), room: RwLock::new(()) }
    }

    fn enter(&'static self) -> Place {
        let _turn = locked(&self.turnstile);
        Place { gate: self, _guard: self.room.read().unwrap_or_else(PoisonError::into_inner) }
    }

    fn enter_alone(&'static self) -> RwLockWriteGuard<'static, ()> {
        let _turn = locked(&self.turnstile);
        self.room.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A thread's place among those that share the engine.
struct Place {
    gate: &'static Gate,
    _guard: RwLockReadGuard<'static, ()>,
}

static FIRST_GATE: Gate = Gate::new();

/// The child of a `fork` gets a new gate. This is locked only with the GIL, so never during a `fork`.
static GATE: Mutex<&Gate> = Mutex::new(&FIRST_GATE);

thread_local! {
    /// Set while this thread shares the engine.
    static PLACE: RefCell<Option<Place>> = const { RefCell::new(None) };
    /// Set while this thread has the engine to itself.
    static ALONE: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The present gate. The token proves that the caller has the GIL, as [`GATE`] requires.
fn gate(_: Python<'_>) -> &'static Gate {
    *locked(&GATE)
}

/// Calls a function when it is dropped, after a panic too.
pub(crate) struct Finally<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs `work` without the GIL, beside other threads. This thread must not be [`alone`].
pub(crate) fn share<R: Send>(py: Python<'_>, work: impl FnOnce() -> R + Send) -> R {
    let gate = gate(py);
    py.detach(|| {
        PLACE.set(Some(gate.enter()));
        let _leave = Finally(|| PLACE.set(None));
        work()
    })
}

/// Runs `work` with the GIL, while no other thread is inside the engine.
pub(crate) fn alone<R>(work: impl FnOnce() -> R) -> R {
    if is_alone() {
        return work();
    }
    step_out(|py| {
        wait_until_alone(py);
        let _leave = Finally(|| ALONE.set(None));
        work()
    })
}

/// Whether this thread is inside [`share`], and has not stepped out.
pub(crate) fn is_sharing() -> bool {
    PLACE.with_borrow(Option::is_some)
}

/// Whether this thread has the engine to itself.
pub(crate) fn is_alone() -> bool {
    ALONE.with_borrow(Option::is_some)
}

fn wait_until_alone(py: Python<'_>) {
    let gate = gate(py);
    py.detach(|| ALONE.set(Some(gate.enter_alone())));
}

/// Runs `work` with the GIL. A thread that is inside the engine gives up its place meanwhile.
pub(crate) fn step_out<R>(work: impl for<'py> FnOnce(Python<'py>) -> R) -> R {
    if PLACE.take().is_none() {
        return Python::attach(work);
    }
    // `work` may fork, so the gate to go back through is known only after it.
    let (result, gate) = Python::attach(|py| (work(py), gate(py)));
    PLACE.set(Some(gate.enter()));
    result
}

/// Leaves the engine and enters it again, so that a thread that waits to be alone gets its turn.
pub(crate) fn give_way() {
    if let Some(place) = PLACE.take() {
        let gate = place.gate;
        drop(place);
        PLACE.set(Some(gate.enter()));
    }
}

#[pyfunction]
fn before_fork(py: Python<'_>) {
    // The hooks are there twice if the module was imported twice.
    if !is_alone() {
        wait_until_alone(py);
    }
}

#[pyfunction]
fn after_fork_in_parent() {
    ALONE.set(None);
}

#[pyfunction]
fn after_fork_in_child() {
    // Threads that are gone may have been queueing at the old gate.
    *locked(&GATE) = Box::leak(Box::new(Gate::new()));
    ALONE.set(None);
}

/// Makes `fork` wait until the forking thread is alone.
pub(crate) fn install_fork_hooks(py: Python<'_>) -> PyResult<()> {
    // Windows has no `fork`.
    if let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? {
        let hooks = [
            ("before", wrap_pyfunction!(before_fork, py)?),
            ("after_in_parent", wrap_pyfunction!(after_fork_in_parent, py)?),
            ("after_in_child", wrap_pyfunction!(after_fork_in_child, py)?),
        ];
        register.call((), Some(&hooks.into_py_dict(py)?))?;
    }
    Ok(())
}
