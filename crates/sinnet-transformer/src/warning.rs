//! Telling the user of a folder that is odd, but may be meant as it is.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

static WARNING_HOOK: OnceLock<fn(&str)> = OnceLock::new();

/// Sets a function that gets the warnings, for a binding that has no standard error.
#[doc(hidden)]
pub fn set_warning_hook(hook: fn(&str)) {
    WARNING_HOOK.get_or_init(|| hook);
}

pub(crate) fn warn(model: impl Display, problem: &str) {
    if let Some(hook) = WARNING_HOOK.get() {
        return hook(&format!("{model}: {problem}"));
    }
    // A closed standard error is no reason to stop.
    let _ = writeln!(io::stderr(), "warning: {model}: {problem}");
}
