//! The built-in tasks through the Rust API, on the stored folders of format 1.

use std::fs;
use std::path::Path;

use sinnet::config::Registry;
use sinnet::{Ops, Result};
use sinnet_train::TrainedModel;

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
