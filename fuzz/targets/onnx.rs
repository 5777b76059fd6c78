//! ONNX files: a model is written as it was read, and optimizing it gives a valid model or an error.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sinnet_onnx::{Model, OptimizeOptions, optimize};

fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::from_bytes(bytes) else { return };
    let written = model.to_bytes().unwrap();
    assert_eq!(Model::from_bytes(written.clone()).unwrap().to_bytes().unwrap(), written);

    // Checking would run the evaluators, which are other projects' code.
    let mut options = OptimizeOptions::default();
    options.verify = None;
    let Ok(optimized) = optimize(&model, &options) else { return };
    Model::from_bytes(optimized.model().unwrap().to_bytes().unwrap()).unwrap();
});
