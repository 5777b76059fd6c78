//! CSV, TSV and JSON Lines, for texts and for numbers. The first byte chooses the file's name.
#![no_main]

use libfuzzer_sys::fuzz_target;
use sinnet_fuzz::{scratch_file, trained};
use sinnet_train::TrainedModel;

const NAMES: [&str; 4] = ["fuzz", "fuzz.csv", "fuzz.tsv", "fuzz.jsonl"];

thread_local!(static MODELS: [TrainedModel; 4] = ["ngrams", "weighted", "table", "columns"].map(trained));

fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, content)) = bytes.split_first() else { return };
    let name = NAMES[usize::from(choice) % NAMES.len()];
    let path = scratch_file(name, content);
    MODELS.with(|models| {
        for model in models {
            let _ = model.evaluate(&path);
            let _ = model.predict(content, name, None, Vec::new());
        }
    });
});
