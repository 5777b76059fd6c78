//! The tests of the `sinnet` crate, in one program so that they link once.

mod config;
mod files;
mod gradients;
mod model;
#[path = "../../../../tests/support/thinc.rs"]
mod oracle;
mod table;
mod thinc;
mod training;

use sinnet::config::{Config, FromArgument, Json, Registry};
use sinnet::{RandomStream, Result, Tensor};

fn random(shape: &[usize], seed: u64) -> Tensor {
    let mut random = RandomStream::new(seed);
    Tensor::from_fn(shape, |_| random.uniform(-1.0, 1.0) as f32).unwrap()
}

/// A config whose section `it` has the keys of `call`.
fn config_text(call: &Json) -> String {
    let keys = call.as_object().unwrap().iter().map(|(key, value)| format!("{key} = {value}\n"));
    format!("[it]\n{}", keys.collect::<String>())
}

fn build<T: FromArgument>(call: &Json) -> T {
    Registry::new().resolve(&Config::parse(&config_text(call)).unwrap(), "it").unwrap()
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, expected: &str) {
    let message = result.err().map(|error| error.to_string()).unwrap_or_else(|| "no error".into());
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

/// Fails unless the values agree within `tolerance` times the larger of 1 and the expected value.
fn compare(what: &str, expected: &[f64], actual: &[f64], tolerance: f64) -> Result<()> {
    let agree = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * a.abs().max(1.0);
    if expected.len() == actual.len() && expected.iter().zip(actual).all(agree) {
        return Ok(());
    }
    Err(sinnet::Error::mismatch(format!("{what} {expected:?}"), format!("{actual:?}")))
}

/// Checks every row, and reports all that fail.
#[track_caller]
fn check_all<T>(rows: impl IntoIterator<Item = (String, T)>, check: impl Fn(T) -> Result<()>) {
    let outcomes: Vec<_> =
        rows.into_iter().map(|(name, row)| check(row).map_err(|error| error.at(name))).collect();
    let failures: Vec<String> = outcomes
        .iter()
        .filter_map(|outcome| outcome.as_ref().err())
        .map(ToString::to_string)
        .collect();
    assert!(!outcomes.is_empty() && failures.is_empty(), "{}", failures.join("\n"));
}
