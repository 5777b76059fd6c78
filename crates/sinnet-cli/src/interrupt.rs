//! Ctrl-C and `kill`. They ask a training run to save and stop. Any other command removes its
//! temporary files and ends at once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use signal_hook::consts::SIGINT;
use signal_hook::{flag, low_level};
use sinnet::Result;
use sinnet_base::files::temporary;

/// The signal by which another program asks this one to end.
#[cfg(unix)]
const POLITE_KILL: i32 = signal_hook::consts::SIGTERM;
/// Windows never sends `SIGTERM`. Programs send each other Ctrl-Break.
#[cfg(windows)]
const POLITE_KILL: i32 = signal_hook::consts::SIGBREAK;

/// A signal's handler may do little more than set a flag, so a thread looks at the flags this often.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

static STATE: Mutex<State> = Mutex::new(State {
    is_listening: false,
    is_training: false,
    stop_signal: None,
    has_had_ctrl_c: false,
});

struct State {
    /// Whether the handlers are installed.
    is_listening: bool,
    /// Whether a [`Watch`] is alive.
    is_training: bool,
    /// The first signal that the training run got.
    stop_signal: Option<i32>,
    has_had_ctrl_c: bool,
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Installs handlers, so that Ctrl-C, `kill` and the limit on file size leave no partial file.
pub(crate) fn clean_up_on_signals() -> Result<()> {
    let mut state = state();
    if state.is_listening {
        return Ok(());
    }
    temporary::track();
    // With a handler, a write past the limit gives an error instead of ending the process.
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;

    let flags = [SIGINT, POLITE_KILL].map(|signal| (signal, Arc::new(AtomicBool::new(false))));
    for (signal, has_arrived) in &flags {
        flag::register(*signal, has_arrived.clone())?;
    }
    thread::Builder::new().spawn(move || {
        loop {
            thread::sleep(POLL_INTERVAL);
            for (signal, has_arrived) in &flags {
                if has_arrived.swap(false, Ordering::Relaxed) {
                    handle(*signal);
                }
            }
        }
    })?;
    state.is_listening = true;
    Ok(())
}

fn handle(signal: i32) {
    let mut state = state();
    // Schedulers and launchers often repeat SIGTERM, so only a person's second Ctrl-C is urgent.
    let is_urgent = signal == SIGINT && state.has_had_ctrl_c;
    if state.is_training && !is_urgent {
        if signal == SIGINT {
            state.has_had_ctrl_c = true;
        }
        state.stop_signal.get_or_insert(signal);
        return;
    }
    temporary::remove_all_and(|| {
        // This ends the process as the signal would have, which is what a shell expects to see.
        let _ = low_level::emulate_default_handler(signal);
        // It returns for a signal that it does not know, such as Ctrl-Break.
        low_level::exit(128 + signal);
    });
}

/// While this lives, a signal asks the training run to save and stop, and does not end the process.
pub(crate) struct Watch(());

impl Watch {
    pub(crate) fn start() -> Self {
        let mut state = state();
        state.is_training = true;
        state.stop_signal = None;
        state.has_had_ctrl_c = false;
        Self(())
    }

    pub(crate) fn is_asked_to_stop() -> bool {
        state().stop_signal.is_some()
    }

    /// The code that a shell reports for a process that the signal ended. A worker that stops because
    /// another got a signal reports Ctrl-C.
    pub(crate) fn exit_code(&self) -> u8 {
        128 + state().stop_signal.unwrap_or(SIGINT) as u8
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        state().is_training = false;
    }
}
