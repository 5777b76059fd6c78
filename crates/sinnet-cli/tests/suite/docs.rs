//! The commands and configs that the README and the manual show. Their Rust runs as doc tests.

use std::fs;

use sinnet::AnyModel;
use sinnet::config::{Config, Registry};

use crate::{Workspace, repository};

/// The fenced blocks of one language, page by page.
fn blocks(language: &str) -> Vec<String> {
    let mut pages: Vec<_> =
        fs::read_dir(repository("docs")).unwrap().flatten().map(|page| page.path()).collect();
    pages.sort();
    pages.insert(0, repository("README.md"));
    let text: String = pages.iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    let blocks = text
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")));
    blocks.map(str::to_owned).collect()
}

#[test]
fn the_commands_run() {
    let workspace = Workspace::new();
    workspace.write("model.onnx", crate::onnx::small_model("Relu"));
    let mut count = 0;
    for line in blocks("sh").concat().replace("\\\n", "").lines() {
        let line = line
            .split(" # ")
            .next()
            .unwrap()
            .replace("cargo run --release --", "sinnet")
            .replace("examples/", "");
        let (input, command) = line
            .strip_prefix("echo \"")
            .and_then(|rest| rest.split_once("\" | "))
            .unwrap_or(("", &line));
        if let Some(arguments) =
            command.strip_prefix("sinnet ").filter(|arguments| !arguments.contains("cuda"))
        {
            let printed = workspace.pipe(arguments, input);
            assert_eq!(printed.is_empty(), arguments.starts_with("init "), "{line}");
            count += 1;
        }
    }
    assert!(count >= 6, "{count}");
}

#[test]
fn the_configs_build() {
    let configs = blocks("ini");
    assert!(!configs.is_empty());
    for text in configs {
        Registry::new().resolve::<AnyModel>(&Config::parse(&text).unwrap(), "model").unwrap();
    }
}

#[test]
fn the_manual_lists_every_registered_function() {
    let (page, registry) =
        (fs::read_to_string(repository("docs/registry.md")).unwrap(), Registry::new());
    for name in ["layers", "optimizers", "schedules", "losses", "initializers"]
        .iter()
        .flat_map(|kind| registry.names(kind))
    {
        let (base, version) = name.split_once('.').unwrap();
        assert!(
            page.lines().any(|line| line.contains(&format!("`{base}.")) && line.contains(version)),
            "{name}"
        );
    }
}
