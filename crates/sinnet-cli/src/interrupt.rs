//! Ctrl-C and `kill`, as a request to save and stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use sinnet::Result;

/// Makes a write past the limit on file size an error, which is cleaned up like any other.
pub(crate) fn clean_up_on_signals() -> Result<()> {
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    Ok(())
}

/// The number of the signal that has arrived, or zero.
#[derive(Clone)]
pub(crate) struct Interrupt(Arc<AtomicUsize>);

/// Makes the two signals end the process as usual again, once it is dropped.
pub(crate) struct Watch(Arc<AtomicBool>);

impl Interrupt {
    /// Catches the first signal. A second one ends the process at once.
    pub(crate) fn watch() -> Result<(Self, Watch)> {
        let (caught, is_armed) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, is_armed.clone())?;
            flag::register(signal, is_armed.clone())?;
            flag::register_usize(signal, caught.clone(), signal as usize)?;
        }
        Ok((Self(caught), Watch(is_armed)))
    }

    pub(crate) fn has_arrived(&self) -> bool {
        self.0.load(Ordering::Relaxed) != 0
    }

    /// What a shell reports for a process that the signal ended. A worker that stops because
    /// another got a signal counts as interrupted.
    pub(crate) fn exit_code(&self) -> u8 {
        128 + self.0.load(Ordering::Relaxed).max(SIGINT as usize) as u8
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
