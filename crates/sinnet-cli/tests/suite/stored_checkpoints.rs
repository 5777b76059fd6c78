//! The checkpoints that earlier releases wrote, of a model with a large table.

use std::fs;

use sinnet::config::Registry;
use sinnet::{Ops, Result};
use sinnet_train::TrainedModel;

use crate::{Workspace, repository};

/// That of the run which wrote `model-of-epoch-2.bin`, with dense steps and without a break.
const LOSS_OF_EPOCH_2: f64 = 0.020807184323506766;

fn stored(name: &str) -> Vec<u8> {
    fs::read(repository("tests/fixtures/checkpoints").join(name)).unwrap()
}

fn has_lazy_table(checkpoint: &[u8]) -> bool {
    let key = b"row_steps";
    checkpoint.windows(key.len()).any(|window| window == key)
}

fn saved_table(workspace: &Workspace) -> Result<Vec<f64>> {
    let trained = TrainedModel::open(workspace.path("model"), &Registry::new(), &Ops::cpu())?;
    Ok(trained.model().children()[0].get_param("W")?.to_f64_vec()?)
}

#[test]
fn each_version_resumes_into_lazy_steps_with_the_stored_result() -> Result<()> {
    for (version, is_lazy) in [(1, false), (2, true)] {
        let checkpoint = stored(&format!("version-{version}.bin"));
        assert!(checkpoint.starts_with(format!("sinnet checkpoint {version} ").as_bytes()));
        assert_eq!(has_lazy_table(&checkpoint), is_lazy);

        let workspace = Workspace::new();
        workspace.write("config.cfg", stored("config.cfg"));
        workspace.write("texts.csv", stored("texts.csv"));
        fs::create_dir(workspace.path("model"))?;
        workspace.write("model/checkpoint.bin", checkpoint);
        let report = workspace.ok("train config.cfg -o model --resume --training.max_epochs 2");
        assert!(report.contains("Resuming"), "{report}");
        assert!(has_lazy_table(&workspace.read("model/checkpoint.bin")));

        let loss = workspace.metrics("model")[1]["loss"].as_f64().unwrap();
        assert!((loss / LOSS_OF_EPOCH_2 - 1.0).abs() < 1e-5, "{loss} from version {version}");

        // The saved weights are averages, so they depend on every part of the stored rows.
        let actual = saved_table(&workspace)?;
        workspace.write("model/model.bin", stored("model-of-epoch-2.bin"));
        for (actual, expected) in actual.into_iter().zip(saved_table(&workspace)?) {
            let error = (actual - expected).abs();
            assert!(error < 1e-5, "{actual}, not {expected}, from version {version}");
        }
    }
    Ok(())
}
