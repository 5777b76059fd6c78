//! Runs Thinc, the oracle of the tests in several crates.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value as Json;

/// Sends one request to `tests/support/thinc_oracle.py`. A missing Thinc fails the test.
pub fn ask(action: &str, request: &Json) -> Json {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let python = std::env::var_os("SINNET_TEST_PYTHON").map_or("python3".into(), PathBuf::from);
    let advice = "this test needs Thinc: run scripts/test, or point SINNET_TEST_PYTHON at a Python that has it";
    // The oracle imports `lean_thinc` from the first, and the tagger from the second.
    let python_path = std::env::join_paths([root.join("benchmarks"), root.join("examples")]);
    let mut oracle = Command::new(python)
        .arg(root.join("tests/support/thinc_oracle.py"))
        .arg(action)
        .env("PYTHONPATH", python_path.unwrap())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect(advice);
    // If the oracle has died, its message below says more than a broken pipe would.
    let _ = oracle.stdin.take().unwrap().write_all(request.to_string().as_bytes());
    let output = oracle.wait_with_output().unwrap();
    assert!(output.status.success(), "{}\n{advice}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
