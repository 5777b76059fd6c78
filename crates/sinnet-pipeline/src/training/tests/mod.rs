//! What the tests of training share: small pipelines, and the answers of spaCy.

mod edit_trees;
mod encoders;
mod gradients;

use std::env;
use std::process::Command;

use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use sinnet::config::{Config, Registry};
use sinnet::{Error, Result};
use sinnet_text::Vocab;
use sinnet_text::formats::docbin;

use super::{Example, TrainablePipeline};

/// The width of every token's vector.
const WIDTH: usize = 6;

/// The examples that `tests/ask_spacy.py` makes for a job, and what spaCy says of them.
pub(super) fn ask_spacy<T: DeserializeOwned>(job: &str) -> Result<(Vec<Example>, T)> {
    let python = env::var_os("SINNET_TEST_PYTHON").unwrap_or("python3".into());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ask_spacy.py");
    let folder = tempfile::tempdir()?;
    let advice = "this test needs spaCy: run scripts/test, or set SINNET_TEST_PYTHON";
    let output =
        Command::new(python).args([script, job]).arg(folder.path()).output().expect(advice);
    assert!(output.status.success(), "{advice}\n{}", String::from_utf8_lossy(&output.stderr));

    let vocab = Vocab::blank("en")?;
    let docs = docbin::read(&folder.path().join("predicted.spacy"), &vocab)?;
    let golds = docbin::read(&folder.path().join("gold.spacy"), &vocab)?;
    let mut examples = Vec::new();
    for (doc, gold) in docs.into_iter().zip(golds) {
        examples.push(Example::from_docs(doc, gold, format!("example {}", examples.len()))?);
    }
    Ok((examples, serde_json::from_slice(&output.stdout).map_err(Error::invalid)?))
}

/// A config with these components in this order. Each has the name of its factory.
pub(super) fn config_of(components: &[(&str, Json)]) -> Json {
    let names: Vec<&str> = components.iter().map(|(name, _)| *name).collect();
    let mut config = json!({"nlp": {"lang": "en", "pipeline": names}});
    for (name, settings) in components {
        config["components"][name] = settings.clone();
        config["components"][name]["factory"] = json!(name);
    }
    config
}

pub(super) fn initialized(config: &Json, examples: &[Example]) -> Result<TrainablePipeline> {
    let mut pipeline = TrainablePipeline::new(&Config::from_json(config)?, &Registry::new())?;
    pipeline.initialize(&Vec::from_iter(examples), 0)?;
    Ok(pipeline)
}

pub(super) fn small_tok2vec() -> Json {
    json!({
        "@architectures": "spacy.HashEmbedCNN.v2", "width": WIDTH, "depth": 1, "embed_size": 10,
        "window_size": 1, "maxout_pieces": 2, "subword_features": false, "pretrained_vectors": null,
    })
}

/// Its vectors have a width of 16, and its windows 48 subwords.
fn tiny_encoder() -> Json {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/encoders/embedder");
    json!({"@architectures": "sinnet.Encoder.v1", "name": folder})
}

pub(super) fn transition_model(factory: &str, tok2vec: Json) -> Json {
    json!({
        "@architectures": "spacy.TransitionBasedParser.v2", "state_type": factory,
        "extra_state_tokens": false, "hidden_width": 5, "maxout_pieces": 2, "use_upper": true,
        "tok2vec": tok2vec,
    })
}

fn tagger_on(tok2vec: Json) -> Json {
    json!({"@architectures": "spacy.Tagger.v2", "tok2vec": tok2vec})
}
