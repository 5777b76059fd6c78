//! Checks a real GPU against the plain reference. `scripts/gpu-check` runs it.
//!
//! With `--fill-memory`, it also checks that running out of memory is an error that the GPU survives.

use std::process::ExitCode;

use sinnet_ops::backend::conformance;
use sinnet_ops::{DType, Error, Ops, Result, Tensor};

/// This many of the largest tensors fill any GPU.
const MAX_HELD_TENSORS: usize = 1000;

fn main() -> Result<ExitCode> {
    let ops = sinnet_cuda::ops(0)?;
    let mut failures = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        let report = conformance::check(&ops, dtype);
        let passed = report.cases - report.failures.len();
        println!("{dtype}: {passed} of {} cases pass", report.cases);
        failures.extend(report.failures);
    }

    if std::env::args().any(|argument| argument == "--fill-memory") {
        if let Err(failure) = fill_memory(&ops) {
            failures.push(failure);
        }
        failures.extend(conformance::check(&ops, DType::F32).failures);
    }

    for failure in &failures {
        println!("FAILED {failure}");
    }
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Allocates until the GPU says that it is full, and frees everything again.
fn fill_memory(ops: &Ops) -> Result<(), String> {
    let mut held = Vec::new();
    while held.len() < MAX_HELD_TENSORS {
        match ops.zeros([Tensor::MAX_LEN], DType::F32) {
            Ok(tensor) => held.push(tensor),
            Err(error @ Error::OutOfMemory { .. }) => {
                println!("after {} tensors of 8 GiB: {error}", held.len());
                return Ok(());
            }
            Err(error) => return Err(format!("filling the memory gave {error:?}")),
        }
    }
    Err("filling the memory gave no error".into())
}
