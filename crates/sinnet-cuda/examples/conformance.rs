//! Checks a real GPU against the plain reference. `scripts/gpu-check` runs it.

use sinnet_ops::backend::conformance;
use sinnet_ops::{DType, Error, Result, Tensor};

fn main() -> Result<std::process::ExitCode> {
    let (ops, mut failures) = (sinnet_cuda::ops(0)?, Vec::new());
    for dtype in [DType::F32, DType::F64] {
        let report = conformance::check(&ops, dtype);
        println!(
            "{dtype}: {} of {} cases pass",
            report.cases - report.failures.len(),
            report.cases
        );
        failures.extend(report.failures);
    }
    if std::env::args().any(|argument| argument == "--fill-memory") {
        let mut held = Vec::new();
        match (0..1000).try_for_each(|_| {
            ops.zeros([Tensor::MAX_LEN], DType::F32).map(|tensor| held.push(tensor))
        }) {
            Err(error @ Error::OutOfMemory { .. }) => {
                println!("after {} tensors of 8 GiB: {error}", held.len())
            }
            other => failures.push(format!("filling the memory gave {other:?}")),
        }
        drop(held);
        failures.extend(conformance::check(&ops, DType::F32).failures);
    }
    failures.iter().for_each(|failure| println!("FAILED {failure}"));
    Ok(u8::from(!failures.is_empty()).into())
}
