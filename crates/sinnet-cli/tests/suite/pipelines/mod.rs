//! The command with spaCy's pipelines. Only the tests in `thinc` need a trained one, and Python.

mod mistakes;
mod options;
mod reading;
#[cfg(unix)]
mod thinc;
mod training;
mod writing;

use std::fs;

use serde_json::{Value as Json, json};

#[cfg(unix)]
pub(crate) use thinc::link_english;

use crate::Workspace;

const CONFIG: &str = r#"
[nlp]
lang = "en"
pipeline = ["sentencizer", "places"]

[components]

[components.sentencizer]
factory = "sentencizer"

[components.places]
factory = "entity_ruler"
"#;

/// A workspace with the pipeline `rules`, which finds sentences and two cities.
fn with_rules() -> Workspace {
    let workspace = Workspace::new();
    fs::create_dir_all(workspace.path("rules/vocab")).unwrap();
    fs::create_dir_all(workspace.path("rules/places")).unwrap();
    workspace.write("rules/config.cfg", CONFIG);
    let meta = json!({"lang": "en", "name": "rules", "version": "1.2.3", "license": "MIT"});
    workspace.write("rules/meta.json", meta.to_string());

    // These two are MessagePack, in which `\x80` is an empty map.
    workspace.write("rules/tokenizer", b"\x82\xadsuffix_search\xa6[.,!]$\xaaexceptions\x80");
    workspace.write("rules/vocab/lookups.bin", b"\x80");
    let header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (0, 0), }\n";
    let no_vectors = [&b"\x93NUMPY\x01\x00"[..], &[header.len() as u8, 0], header].concat();
    workspace.write("rules/vocab/vectors", no_vectors);

    workspace.write("rules/sentencizer.json", json!({"punct_chars": [".", "!"]}).to_string());
    workspace.write("rules/places/cfg", json!({"overwrite": false}).to_string());
    let patterns = ["Oslo", "São Paulo"].map(|city| json!({"label": "GPE", "pattern": city}));
    workspace.write("rules/places/patterns.jsonl", format!("{}\n{}\n", patterns[0], patterns[1]));
    workspace
}

fn parse_lines(printed: &str) -> Vec<Json> {
    printed.lines().map(|line| line.parse().unwrap()).collect()
}

/// The text of each document that `predict` printed.
fn texts_of(printed: &str) -> Vec<String> {
    parse_lines(printed).iter().map(|doc| doc["text"].as_str().unwrap().to_owned()).collect()
}
