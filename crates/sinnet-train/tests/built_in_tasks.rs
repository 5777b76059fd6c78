//! The built-in tasks through the Rust API, on the stored folders of format 1.

use std::fs;
use std::path::Path;

use sinnet::config::{Config, Registry};
use sinnet::{Ops, Result};
use sinnet_train::{TrainedModel, Trainer};

const FIXTURES: &str = "../../tests/fixtures/format-1";

#[test]
fn a_folder_opens_whatever_its_training_settings_are() -> Result<()> {
    let stored = Path::new(FIXTURES).join("table");
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    for name in ["meta.json", "model.bin"] {
        fs::copy(stored.join(name), folder.join(name))?;
    }
    let config = fs::read_to_string(stored.join("config.cfg"))?;
    let model_section = &config[config.find("[model]").unwrap()..];
    let model_with_variable = model_section.replace("nO = 8", "nO = ${task.width}");

    for text in [
        model_section.to_owned(),
        config.replace("label_smoothing = 0.0", "[training.label_smoothing]\n@misc = \"mine.v1\""),
        config.replace("label_column = \"label\"", "label_column = ${gone.label}"),
        config.replace("standardize = true", "standardize = 3\nextra = 1"),
        format!("[task]\nwidth = 8\n\n{model_with_variable}"),
    ] {
        assert_ne!(text, config);
        fs::write(folder.join("config.cfg"), &text)?;
        let model = TrainedModel::open(folder, &Registry::new(), &Ops::cpu())?;
        let mut output = Vec::new();
        model.predict("x,y\n6,4\n4,6\n".as_bytes(), "rows", None, &mut output)?;
        assert_eq!(output, b"x,y,label\n6,4,wide\n4,6,tall\n", "{text}");
    }
    Ok(())
}

/// Weights that fit badly from the start, as those from another data set may, have not diverged.
#[test]
fn divergence_is_judged_against_the_weights_that_a_run_starts_from() -> Result<()> {
    let stored = Path::new(FIXTURES).join("regressor");
    let mut config = Config::from_disk(stored.join("config.cfg"))?;
    config.set("paths.train", stored.join("rows.csv").to_str())?;
    config.set("training.max_epochs", 1)?;
    config.set("training.optimizer.learn_rate", 0.0)?;
    let ops = Ops::cpu();
    let trainer = Trainer::new(&config, &Registry::new(), &ops)?;
    for layer in trainer.model().walk(sinnet::Order::BreadthFirst) {
        if let Ok(bias) = layer.get_param("b") {
            let large = sinnet::Tensor::from_fn(bias.shape().to_vec(), |_| 100.0_f32)?;
            layer.set_param("b", large)?;
        }
    }
    let scratch = tempfile::tempdir()?;
    let best = trainer.run(scratch.path(), |_| {})?.best.unwrap();
    assert!(best.score.as_ref().unwrap().value() < -100.0, "the weights fit badly: {best:?}");
    Ok(())
}
