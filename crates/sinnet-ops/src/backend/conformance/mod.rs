//! One suite that checks any backend against the plain reference.
//!
//! A case is a function that draws random inputs and returns some outputs. It runs twice with the same
//! inputs: on the reference in `f64`, and on the backend under test. The outputs must agree.

mod attention;
mod block;
mod dense;
mod inputs;
mod rows;
mod sequences;
mod suite;
mod training;

pub use suite::Report;
use suite::Suite;

use crate::{DType, Ops};

/// Runs every operation on `ops` in the float type `dtype`, at sizes on both sides of each tile,
/// block and chunk boundary, and with empty inputs.
pub fn check(ops: &Ops, dtype: DType) -> Report {
    let mut suite = Suite::new(ops, dtype);
    dense::run(&mut suite);
    block::run(&mut suite);
    rows::run(&mut suite);
    training::run(&mut suite);
    sequences::run(&mut suite);
    attention::run(&mut suite);
    suite.into_report()
}
