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
    let replies: Vec<Json> =
        from_value(oracle::ask(action, &rows.iter().map(|(_, row)| request(row)).collect()))
            .unwrap();
    assert_eq!(replies.len(), rows.len());
    rows.into_iter().zip(replies).map(|((name, row), reply)| (name, (row, reply))).collect()
}

fn named<T>(calls: impl IntoIterator<Item = (Json, T)>) -> Vec<(String, (Json, T))> {
    calls.into_iter().map(|(call, rest)| (call.to_string(), (call, rest))).collect()
}

fn assert_covers<T>(kind: &str, rows: &[(String, T)]) {
    for name in Registry::new().names(kind) {
        assert!(
            rows.iter().any(|(call, _)| call.contains(&format!("\"{name}\""))),
            "{name} has no row"
        );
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
    let (registry, required) =
        (Registry::new(), [json!({"@optimizers": "SGD.v1", "learn_rate": 0.1})]);
    let bare = ["losses", "initializers", "optimizers"].into_iter().flat_map(|kind| {
        let names = registry
            .names(kind)
            .into_iter()
            .filter(|name| !["SGD.v1", "normal_init.v2"].contains(name));
        names.map(move |name| json!({format!("@{kind}"): name}))
    });
    // In Thinc's config, only positional arguments can fill the first two of `tuplify`.
    let layers = rows().into_iter().filter(|(_, row)| {
        row.is_in_thinc() && row.name().contains(".v") && row.name() != "tuplify.v1"
    });
    let calls =
        layers.map(|(_, row)| row.call).chain(required).chain(bare).chain(training::schedules());
    let request = |(call, ()): &(Json, ())| config_text(call).into();
    check_all(
        replies("filled", named(calls.map(|call| (call, ()))), request),
        |((call, ()), thinc)| {
            // Only the outermost call: the nested ones are written inline, and have rows of their own.
            let outer = |section: &Json| {
                let mut section = section.as_object().unwrap().clone();
                section.retain(|_, value| !value.is_object());
                Json::Object(section)
            };
            let ours = outer(&registry.fill(&Config::parse(&config_text(&call))?)?.get("it")?);
            if ours == outer(&thinc["it"]) {
                Ok(())
            } else {
                Err(Error::mismatch(&thinc["it"], ours))
            }
        },
    );
}
