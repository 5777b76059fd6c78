//! A build without the feature `embedded`: `cargo test -p sinnet-onnx --no-default-features`.

use std::process::Command;

use sinnet_onnx::{
    CompareOptions, Error, Evaluator, OptimizationLevel, OptimizeOptions, assert_numerically_equal,
    compare, optimize,
};

use crate::{embedded, unary};

fn assert_names_the_feature(error: Error, alternative: &str) {
    let message = error.to_string();
    assert!(message.contains("without its feature `embedded`"), "{message}");
    assert!(message.contains(alternative), "{message}");
}

#[test]
fn asking_for_the_embedded_evaluator_is_an_error() {
    let model = unary("Relu");
    let mut options = OptimizeOptions::default();
    options.verify = Some(embedded());
    let errors = [
        compare(&model, &model, &embedded()).unwrap_err(),
        assert_numerically_equal(&model, &model, (), None, None, None, true).unwrap_err(),
        optimize(&model, &options).unwrap_err(),
    ];
    for error in errors {
        assert_names_the_feature(error, "Evaluator::onnx_runtime");
    }
}

#[test]
fn having_no_evaluator_is_an_error() {
    // ONNX Runtime is found through the environment, so the test runs itself again with an empty one.
    const IS_CHILD: &str = "SINNET_TEST_IS_CHILD";
    if std::env::var_os(IS_CHILD).is_none() {
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "without_embedded::having_no_evaluator_is_an_error"])
            .env_clear()
            .env(IS_CHILD, "1")
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&child.stdout);
        assert!(child.status.success() && printed.contains("1 passed"), "{printed}");
        return;
    }

    let model = unary("Relu");
    let errors = [
        Evaluator::find(OptimizationLevel::Off).unwrap_err(),
        compare(&model, &model, &CompareOptions::default()).unwrap_err(),
        optimize(&model, &OptimizeOptions::default()).unwrap_err(),
    ];
    for error in errors {
        assert_names_the_feature(error, "pip install onnxruntime");
    }
}
