//! Calls from Python into the engine and from the engine into Python, and Ctrl-C during them.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::errors::{Failure, Result};
use crate::gate;

/// How often to check for Ctrl-C. A check takes the GIL, for which a thread may have to wait 5 ms.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    /// When this thread last checked for Ctrl-C, or began its call.
    static LAST_CHECK: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The exception that a signal handler raised during this thread's call.
    static INTERRUPTION: RefCell<Option<PyErr>> = const { RefCell::new(None) };
    /// Whether this thread is inside `in_engine_without_pauses`.
    static SKIPS_PAUSES: Cell<bool> = const { Cell::new(false) };
}

/// Runs the engine's `work` without the GIL, beside other threads. Ctrl-C stops it between layers.
pub(crate) fn in_engine<R: Send, E: Into<Failure>>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<R, E> + Send,
) -> Result<R> {
    if gate::is_alone() {
        return work().map_err(Into::into);
    }
    let result = gate::share(py, || {
        LAST_CHECK.set(Some(Instant::now()));
        work().map_err(Into::into)
    });
    // The work may have caught the interruption and gone on. The caller must still see it.
    if let Some(interruption) = INTERRUPTION.take()
        && result.is_ok()
    {
        return Err(interruption.into());
    }
    result
}

/// Like [`in_engine`], for `work` in which the pool's threads run whole models.
///
/// Those threads have no place at the gate, so this one keeps its own until they are done. If it gave
/// way between its layers, a `fork` could copy a lock that one of them holds. So `fork` and Ctrl-C
/// wait for all of `work`, which should be short.
#[cfg(feature = "command")]
pub(crate) fn in_engine_without_pauses<R: Send, E: Into<Failure>>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<R, E> + Send,
) -> Result<R> {
    in_engine(py, || {
        SKIPS_PAUSES.set(true);
        let _resume = gate::Finally(|| SKIPS_PAUSES.set(false));
        work()
    })
}

/// Runs Python code from inside the engine. An exception becomes an error of the engine.
pub fn in_python<R>(body: impl for<'py> FnOnce(Python<'py>) -> Result<R>) -> sinnet::Result<R> {
    Ok(gate::step_out(body)?)
}

/// Runs between layers: lets a waiting thread have the engine alone, and checks for Ctrl-C.
pub(crate) fn pause() -> sinnet::Result<()> {
    if !gate::is_sharing() || SKIPS_PAUSES.get() {
        return Ok(());
    }
    gate::give_way();

    let is_interrupted = INTERRUPTION.with_borrow(Option::is_some);
    let is_due = LAST_CHECK.get().is_none_or(|last| last.elapsed() >= SIGNAL_INTERVAL);
    if !is_interrupted && !is_due {
        return Ok(());
    }
    let checked = in_python(check_signals);
    LAST_CHECK.set(Some(Instant::now()));
    checked
}

/// A [`pause`] that [`in_engine_without_pauses`] allows, since the pool's threads have finished.
#[cfg(feature = "command")]
pub(crate) fn pause_while_pool_is_idle() -> sinnet::Result<()> {
    let skipped = SKIPS_PAUSES.replace(false);
    let _restore = gate::Finally(|| SKIPS_PAUSES.set(skipped));
    pause()
}

/// Runs Python's signal handlers. Once one has raised, each later check in the call fails too.
fn check_signals(py: Python<'_>) -> Result<()> {
    let Some(exception) = INTERRUPTION.take().or_else(|| py.check_signals().err()) else {
        return Ok(());
    };
    INTERRUPTION.set(Some(exception.clone_ref(py)));
    Err(exception.into())
}
