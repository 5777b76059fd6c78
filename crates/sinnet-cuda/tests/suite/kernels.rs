//! The conformance suite, on the kernels' own source.

use std::collections::BTreeSet;

use sinnet::DType;
use sinnet_cuda::kernels;
use sinnet_ops::backend::conformance;

use crate::spy::Spy;

fn assert_conforms(dtype: DType) {
    let spy = Spy::on(0);
    let report = conformance::check(&spy.ops(), dtype);
    assert!(report.failures.is_empty(), "{}", report.failures.join("\n"));

    let source = kernels::source(dtype);
    let declared: BTreeSet<&str> = kernels::names(&source).collect();
    let launched: BTreeSet<&str> = spy.take_launches().into_iter().collect();
    assert_eq!(launched, declared, "the suite must launch every kernel");
    assert_eq!(spy.live_allocations(), 0, "memory leaks");
}

#[test]
fn f32_kernels_match_the_reference() {
    assert_conforms(DType::F32);
}

#[test]
fn f64_kernels_match_the_reference() {
    assert_conforms(DType::F64);
}
