//! Everything against Thinc 10.0.0.

mod layers;
mod ops;
mod training;

use serde_json::{from_value, json};
use sinnet::config::{Config, Json, Registry};
use sinnet::{Error, Result};

use crate::table::rows;
use crate::{check_all, config_text, oracle};

/// Pairs each named row with Thinc's reply to its request.
fn replies<T>(
    action: &str,
    rows: Vec<(String, T)>,
    request: impl Fn(&T) -> Json,
) -> Vec<(String, (T, Json))> {
    let requests = rows.iter().map(|(_, row)| request(row)).collect();
    let replies: Vec<Json> = from_value(oracle::ask(action, &requests)).unwrap();
    assert_eq!(replies.len(), rows.len());
    rows.into_iter().zip(replies).map(|((name, row), reply)| (name, (row, reply))).collect()
}

/// Each call as a row, with its own text as the name.
fn named(calls: impl IntoIterator<Item = Json>) -> Vec<(String, Json)> {
    calls.into_iter().map(|call| (call.to_string(), call)).collect()
}

/// The request that is only the config for `call`.
fn config_request(call: &Json) -> Json {
    config_text(call).into()
}

/// Asserts that each registered function of `kind` has a row, unless it is `tested_elsewhere`.
fn assert_covers<T>(kind: &str, rows: &[(String, T)], tested_elsewhere: &[&str]) {
    for name in Registry::new().names(kind) {
        let has_row = rows.iter().any(|(call, _)| call.contains(&format!("\"{name}\"")));
        assert!(has_row || tested_elsewhere.contains(&name), "{name} has no row");
    }
}

#[test]
fn configs_read_alike_before_and_after_writing() -> Result<()> {
    let text = include_str!("../syntax.cfg");
    let config = Config::parse(text)?;
    let thinc = oracle::ask("config", &json!([text, config.to_string()]));
    // As text, so that the order of keys counts too.
    assert_eq!(thinc[0].to_string(), config.get("")?.to_string());
    assert_eq!(thinc[1].to_string(), thinc[0].to_string());
    Ok(())
}

#[test]
fn defaults_are_thincs() {
    let registry = Registry::new();
    let mut calls = Vec::new();
    for (_, row) in rows() {
        let is_registered_in_thinc = row.is_in_thinc() && row.name().contains(".v");
        // In Thinc's config, only positional arguments can fill the first two of `tuplify`.
        if is_registered_in_thinc && row.name() != "tuplify.v1" {
            calls.push(row.call);
        }
    }
    for kind in ["losses", "initializers", "optimizers"] {
        for name in registry.names(kind) {
            match name {
                "SGD.v1" => calls.push(json!({"@optimizers": name, "learn_rate": 0.1})),
                // Only Sinnet has this one.
                "normal_init.v2" => {}
                _ => calls.push(json!({format!("@{kind}"): name})),
            }
        }
    }
    calls.extend(training::schedules());

    check_all(replies("filled", named(calls), config_request), |(call, thinc)| {
        let filled = registry.fill(&Config::parse(&config_text(&call))?)?;
        let ours = without_nested_calls(&filled.get("it")?);
        if ours != without_nested_calls(&thinc["it"]) {
            return Err(Error::mismatch(&thinc["it"], ours));
        }
        Ok(())
    });
}

/// Nested calls are written inline, where they are not filled. They have rows of their own.
fn without_nested_calls(section: &Json) -> Json {
    let mut section = section.as_object().unwrap().clone();
    section.retain(|_, value| !value.is_object());
    Json::Object(section)
}
