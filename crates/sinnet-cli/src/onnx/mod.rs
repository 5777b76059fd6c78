//! `sinnet export`, `sinnet compare` and `sinnet optimize`.

mod compare;
mod export;
mod optimize;
mod options;
mod progress;

use std::io::{self, Write};

pub(crate) use compare::Compare;
pub(crate) use export::Export;
pub(crate) use optimize::Optimize;
pub use progress::ComparisonBar;
use sinnet::Result;

/// Prints a line, and ignores a closed pipe. Otherwise a reader that stops early, such as `head`,
/// would end the command with exit code 0 whatever its verdict.
fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
