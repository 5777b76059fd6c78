//! The tests of the `sinnet` crate, in one program so that they link once.

mod config;
mod corrected;
mod data;
mod export;
mod fast_paths;
mod files;
mod gradients;
mod layers;
mod model;
#[path = "../../../../tests/support/thinc.rs"]
mod oracle;
mod plan;
mod table;
mod taggers;
mod thinc;
mod training;

use sinnet::config::{Config, FromArgument, Json, Registry, Signature};
use sinnet::layers::{Index, array_getitem, map_list, with_debug};
use sinnet::{AnyModel, RandomStream, Result, Tensor};

fn random(shape: &[usize], seed: u64) -> Tensor {
    let mut random = RandomStream::new(seed);
    Tensor::from_fn(shape, |_| random.uniform(-1.0, 1.0) as f32).unwrap()
}

/// A config whose section `it` has the keys of `call`.
fn config_text(call: &Json) -> String {
    let keys = call.as_object().unwrap().iter().map(|(key, value)| format!("{key} = {value}\n"));
    format!("[it]\n{}", keys.collect::<String>())
}

/// The built-in functions, and names for the layers that Thinc has but does not register.
fn registry() -> Registry {
    let (mut registry, wrapper) = (Registry::new(), Signature::new().required("layer"));
    registry.register_layer("map_list", wrapper.clone(), |args| {
        Ok(map_list(args.get::<AnyModel>("layer")?))
    });
    registry.register_layer("with_debug", wrapper, |args| {
        Ok(with_debug(args.get::<AnyModel>("layer")?, |_, _| Ok(())))
    });
    registry.register_layer("array_getitem", Signature::new().required("index"), |args| {
        let part = |part: Json| match part {
            Json::Object(_) => Index::Slice {
                start: part["start"].as_i64(),
                end: part["end"].as_i64(),
                step: part["step"].as_i64().unwrap_or(1),
            },
            Json::Array(_) => Index::List(serde_json::from_value(part).unwrap()),
            at => Index::At(at.as_i64().unwrap()),
        };
        Ok(array_getitem(args.get::<Vec<Json>>("index")?.into_iter().map(part).collect::<Vec<_>>()))
    });
    registry
}

fn build<T: FromArgument>(call: &Json) -> T {
    registry().resolve(&Config::parse(&config_text(call)).unwrap(), "it").unwrap()
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, expected: &str) {
    let message = result.err().map(|error| error.to_string()).unwrap_or_else(|| "no error".into());
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

/// Fails unless the values agree within `tolerance` times the larger of 1 and the expected value.
fn compare(what: &str, expected: &[f64], actual: &[f64], tolerance: f64) -> Result<()> {
    let agree = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * a.abs().max(1.0);
    let mismatch = |a, b| Err(sinnet::Error::mismatch(format!("{what} to have {a}"), b));
    match expected.iter().zip(actual).position(|pair| !agree(pair)) {
        _ if expected.len() != actual.len() => {
            mismatch(format!("{} values", expected.len()), actual.len() as f64)
        }
        Some(at) => mismatch(format!("{} at {at}", expected[at]), actual[at]),
        None => Ok(()),
    }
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
