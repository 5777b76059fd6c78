//! The checkpoints that earlier releases wrote, of a model with a large table.

use std::fs;

use sinnet::config::{Registry, Signature};
use sinnet::layers::softmax_activation;
use sinnet::{ModelDict, Ops, Result};
use sinnet_train::{Trainer, load_config};

use crate::{Workspace, repository};

fn stored(name: &str) -> Vec<u8> {
    fs::read(repository("tests/fixtures/checkpoints").join(name)).unwrap()
}

fn has_lazy_table(checkpoint: &[u8]) -> bool {
    let key = b"row_steps";
    checkpoint.windows(key.len()).any(|window| window == key)
}

fn table_in(model_file: &[u8]) -> Result<Vec<f64>> {
    let scores = &ModelDict::from_bytes(model_file)?.nodes[1];
    let (_, table) = scores.params.iter().find(|(name, _)| name == "W").unwrap();
    Ok(table.as_ref().unwrap().to_f64_vec()?)
}

/// A workspace whose folder `model` has a stored checkpoint.
fn workspace_with(version: u32, is_lazy: bool) -> Result<Workspace> {
    let checkpoint = stored(&format!("version-{version}.bin"));
    assert!(checkpoint.starts_with(format!("sinnet checkpoint {version} ").as_bytes()));
    assert_eq!(has_lazy_table(&checkpoint), is_lazy);

    let workspace = Workspace::new();
    workspace.write("config.cfg", stored("config.cfg"));
    workspace.write("texts.csv", stored("texts.csv"));
    fs::create_dir(workspace.path("model"))?;
    workspace.write("model/checkpoint.bin", checkpoint);
    Ok(workspace)
}

#[test]
fn each_version_resumes_into_lazy_steps() -> Result<()> {
    for (version, is_lazy) in [(1, false), (2, true)] {
        let workspace = workspace_with(version, is_lazy)?;
        workspace.refuses(
            "train config.cfg -o model --resume --training.margin 1",
            "training.margin was 0.0 and is now 1",
        );
        let report = workspace.ok("train config.cfg -o model --resume --training.max_epochs 2");
        assert!(report.contains("Resuming"), "{report}");
        assert!(has_lazy_table(&workspace.read("model/checkpoint.bin")));
        assert!(workspace.scores("model", "texts.csv")["accuracy"].as_f64() > Some(0.95));
    }
    Ok(())
}

#[test]
fn each_version_resumes_to_the_stored_weights() -> Result<()> {
    // The stored run gave its last layer the gradient at the logits. A layer whose name the task
    // does not know gets that too.
    let mut registry = Registry::new();
    registry.register_layer("softmax_activation.v1", Signature::new(), |_| {
        let layer = softmax_activation();
        layer.set_name("unknown");
        Ok(layer)
    });
    for (version, is_lazy) in [(1, false), (2, true)] {
        let workspace = workspace_with(version, is_lazy)?;
        let config = load_config(workspace.path("config.cfg"), &[("training.max_epochs", "2")])?;
        let trainer = Trainer::new(&config, &registry, &Ops::cpu())?.resume(true);
        trainer.run(workspace.path("model"), |_| {})?;

        // The saved weights are averages, so they depend on every part of the stored rows.
        let actual = table_in(&workspace.read("model/model.bin"))?;
        for (actual, expected) in actual.into_iter().zip(table_in(&stored("model-of-epoch-2.bin"))?)
        {
            let error = (actual - expected).abs();
            assert!(error < 1e-5, "{actual}, not {expected}, from version {version}");
        }
    }
    Ok(())
}
