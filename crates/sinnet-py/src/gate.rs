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
//! A thread steps out between layers, and while it runs Python. So nobody waits for a whole call, and
//! a thread that waits for the GIL keeps nobody out. Nobody waits at the gate with the GIL.

use std::cell::{Cell, RefCell};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::errors::{Failure, Result};

/// Looking for Ctrl-C takes the GIL, for which a thread may have to wait 5 ms.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

struct Gate {
    /// Whoever waits to be alone holds this, so that those who step out cannot get back in first.
    turnstile: Mutex<()>,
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
    static PLACE: RefCell<Option<Place>> = const { RefCell::new(None) };
    static ALONE: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
    /// When this thread last looked for Ctrl-C, or began its call.
    static LAST_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
    /// What a signal's handler raised during this thread's call.
    static INTERRUPTION: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn gate(_: Python<'_>) -> &'static Gate {
    *locked(&GATE)
}

/// Calls a function when it is dropped, after a panic too.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs `work` without the GIL, beside other threads. Ctrl-C stops it between layers.
pub(crate) fn share<R: Send, E: Into<Failure>>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<R, E> + Send,
) -> Result<R> {
    if is_alone() {
        return work().map_err(Into::into);
    }
    let gate = gate(py);
    let result = py.detach(|| {
        PLACE.set(Some(gate.enter()));
        let _leave = Finally(|| PLACE.set(None));
        LAST_LOOK.set(Some(Instant::now()));
        work().map_err(Into::into)
    });
    match (result, INTERRUPTION.take()) {
        // A fast path took the interruption for its own failure, and one layer finished the work.
        (Ok(_), Some(interruption)) => Err(interruption.into()),
        (result, _) => result,
    }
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

/// Runs between layers: lets a waiting thread be alone, and looks for Ctrl-C.
fn pause() -> sinnet::Result<()> {
    let Some(place) = PLACE.take() else { return Ok(()) };
    let gate = place.gate;
    drop(place);
    PLACE.set(Some(gate.enter()));

    let is_interrupted = INTERRUPTION.with_borrow(Option::is_some);
    let is_due = LAST_LOOK.get().is_none_or(|last| last.elapsed() >= SIGNAL_INTERVAL);
    if !is_interrupted && !is_due {
        return Ok(());
    }
    let raised = step_out(|py| {
        let raised = INTERRUPTION.take().or_else(|| py.check_signals().err())?;
        INTERRUPTION.set(Some(raised.clone_ref(py)));
        Some(raised)
    });
    LAST_LOOK.set(Some(Instant::now()));
    raised.map_or(Ok(()), |raised| Err(Failure::from(raised).into()))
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

/// Sets up the pauses between layers, and the wait before `fork`.
pub(crate) fn install(py: Python<'_>) -> PyResult<()> {
    sinnet::bindings::set_pause_hook(pause);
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
