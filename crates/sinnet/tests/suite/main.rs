//! The tests of the `sinnet` crate, in one program so that they link once.

mod config;
mod corrected;
mod data;
mod export;
mod fast_paths;
mod files;
mod gradients;
mod imports;
mod layers;
mod lazy_steps;
mod model;
#[path = "../../../../tests/support/thinc.rs"]
mod oracle;
mod plan;
mod quantize;
mod table;
mod taggers;
mod thinc;
mod training;
mod transformer;

use sinnet::config::{Config, FromArgument, Json, Registry, Signature};
use sinnet::layers::{Index, array_getitem, map_list, with_debug};
use sinnet::{AnyModel, Error, RandomStream, Result, Tensor};

/// Values from -1 to 1.
fn random(shape: &[usize], seed: u64) -> Tensor {
    let mut random = RandomStream::new(seed);
    Tensor::from_fn(shape, |_| random.uniform(-1.0, 1.0) as f32).unwrap()
}

/// A config whose section `it` has the keys of `call`.
fn config_text(call: &Json) -> String {
    let mut text = String::from("[it]\n");
    for (key, value) in call.as_object().unwrap() {
        text.push_str(&format!("{key} = {value}\n"));
    }
    text
}

/// The built-in functions, and names for the layers that Thinc has but does not register.
fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.register_layer("map_list", Signature::new().required("layer"), |args| {
        Ok(map_list(args.get::<AnyModel>("layer")?))
    });
    registry.register_layer("with_debug", Signature::new().required("layer"), |args| {
        Ok(with_debug(args.get::<AnyModel>("layer")?, |_, _| Ok(())))
    });
    registry.register_layer("array_getitem", Signature::new().required("index"), |args| {
        let axes: Vec<Json> = args.get("index")?;
        let index: Vec<Index> = axes.into_iter().map(index_from_json).collect();
        Ok(array_getitem(index))
    });
    registry
}

/// The index for one axis. An object stands for a slice.
fn index_from_json(json: Json) -> Index {
    match json {
        Json::Object(_) => Index::Slice {
            start: json["start"].as_i64(),
            end: json["end"].as_i64(),
            step: json["step"].as_i64().unwrap_or(1),
        },
        Json::Array(_) => Index::List(serde_json::from_value(json).unwrap()),
        number => Index::At(number.as_i64().unwrap()),
    }
}

/// What a call such as `{"@layers": "Relu.v1", "nO": 4}` returns.
fn build<T: FromArgument>(call: &Json) -> T {
    let config = Config::parse(&config_text(call)).unwrap();
    registry().resolve(&config, "it").unwrap()
}

/// Asserts that `result` is an error whose message contains `expected`.
#[track_caller]
fn assert_fails<T>(result: Result<T>, expected: &str) {
    let Err(error) = result else { panic!("there was no error, let alone {expected:?}") };
    let message = error.to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

/// Fails unless the values agree within `tolerance` times the larger of 1 and the expected value.
fn compare(what: &str, expected: &[f64], actual: &[f64], tolerance: f64) -> Result<()> {
    if expected.len() != actual.len() {
        let wanted = format!("{what} to have {} values", expected.len());
        return Err(Error::mismatch(wanted, actual.len()));
    }
    for (index, (expected, actual)) in expected.iter().zip(actual).enumerate() {
        // A NaN on either side makes this false.
        let agrees = (expected - actual).abs() <= tolerance * expected.abs().max(1.0);
        if !agrees {
            return Err(Error::mismatch(format!("{what} to have {expected} at {index}"), actual));
        }
    }
    Ok(())
}

/// Checks every named row, and reports all that fail.
#[track_caller]
fn check_all<T>(rows: impl IntoIterator<Item = (String, T)>, check: impl Fn(T) -> Result<()>) {
    let mut checked = 0;
    let mut failures = Vec::new();
    for (name, row) in rows {
        checked += 1;
        if let Err(error) = check(row) {
            failures.push(error.at(name).to_string());
        }
    }
    assert!(checked > 0, "there were no rows to check");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
