//! The memory that training needs. This is a program of its own, so that no other test's
//! allocations are counted.

#[path = "../../../tests/support/allocations.rs"]
mod allocations;

use std::fs;

use sinnet::Ops;
use sinnet::config::Registry;
use sinnet_train::{Trainer, load_config};

/// The table's weights, Adam's two moments, the average, and the dense weights that are being saved
/// are five times the model. One more copy would make it six.
#[test]
fn saving_and_resuming_make_no_copies_of_the_model() -> sinnet::Result<()> {
    let scratch = tempfile::tempdir()?;
    let data = scratch.path().join("texts.csv");
    let folder = scratch.path().join("model");
    let rows = (0..100).map(|row| format!("word{0} and more,label{0}\n", row % 8));
    fs::write(&data, format!("text,label\n{}", rows.collect::<String>()))?;

    // Resuming also discards the initial weights, and those of `model.bin` that it checks. Buffers
    // of under 64 MiB, as these are, stay allocated for reuse.
    for (max_epochs, limit) in [("2", 6.0), ("3", 8.0)] {
        let overrides =
            [("paths.train", data.to_str().unwrap()), ("training.max_epochs", max_epochs)];
        let config = load_config("../../examples/text_ngrams.cfg", &overrides)?;
        let train = || {
            Trainer::new(&config, &Registry::new(), &Ops::cpu())?.resume(true).run(&folder, |_| {})
        };
        let (result, peak_bytes) = allocations::peak_during(train);
        result?;
        let model_bytes = fs::metadata(folder.join("model.bin"))?.len();
        let ratio = peak_bytes as f64 / model_bytes as f64;
        assert!((5.0..limit).contains(&ratio), "{ratio} times the model, for {max_epochs} epochs");
    }
    Ok(())
}
