//! Telling the user of a folder that is odd, but may be meant as it is.

use std::fmt::Display;
use std::io::{self, Write};

pub(crate) fn warn(model: impl Display, problem: &str) {
    // A closed standard error is no reason to stop.
    let _ = writeln!(io::stderr(), "warning: {model}: {problem}");
}
