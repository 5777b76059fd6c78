//! Configs: one that parses must read back the same after writing, and must build or give an error.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use sinnet::config::{Config, Registry};
use sinnet::{AnyModel, Optimizer};

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::new);

fuzz_target!(|bytes: &[u8]| {
    let Ok(config) = Config::from_bytes(bytes, "fuzz.cfg") else { return };
    let written = Config::parse(&config.to_string()).unwrap();
    assert_eq!(written.get("").ok(), config.get("").ok());

    let _ = REGISTRY.fill(&config);
    let _ = REGISTRY.resolve::<AnyModel>(&config, "model");
    let _ = REGISTRY.resolve::<Optimizer>(&config, "training.optimizer");
});
