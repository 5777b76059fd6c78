//! Held-out rows choose the number of epochs, and the saved model then learns from them too.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use sinnet::config::Registry;
use sinnet::{Ops, Result};
use sinnet_train::{Ending, Trainer, load_config};

use crate::Workspace;
use crate::toy_data::passengers;

const TRAIN: &str = "train text_classifier.cfg --paths.train texts.csv";

/// Texts that share no word, so that only a model that has learnt a text knows its label.
fn unrelated_texts(numbers: std::ops::Range<usize>) -> String {
    let rows: String = numbers.map(|number| format!("w{number},{}\n", number % 4)).collect();
    format!("text,label\n{rows}")
}

#[test]
fn held_out_rows_are_learnt_in_the_end_but_a_development_file_never_is() {
    let workspace = Workspace::new();
    workspace.write("texts.csv", unrelated_texts(0..200));
    workspace.write("dev.csv", unrelated_texts(200..400));
    let train = format!("{TRAIN} -o model --task.char_ngrams null --training.dev_fraction 0.5");

    workspace.ok(&train);
    assert_eq!(workspace.score("model", "texts.csv", "accuracy"), 1.0);
    workspace.ok(&format!("{train} --training.refit false"));
    assert!(workspace.score("model", "texts.csv", "accuracy") < 0.75);

    workspace.ok(&format!("{train} --paths.dev dev.csv"));
    assert_eq!(workspace.score("model", "dev.csv", "accuracy"), 0.25);
    assert!(workspace.metrics("model").iter().all(|epoch| epoch["refit"].is_null()));
    assert!(!workspace.text("model/vocabulary.tsv").contains("w200"));
}

#[test]
fn a_refit_is_a_run_on_all_rows_for_the_chosen_epochs() {
    let workspace = Workspace::new();
    workspace.write("ship.csv", passengers(200, 1));
    let train = "train table_classifier.cfg --paths.train ship.csv --training.calibrate false";
    workspace.ok(&format!("{train} -o refit --training.patience 1 --training.min_gain 0.1"));
    let epochs = workspace.metrics("refit");
    let chosen = &epochs.iter().rfind(|epoch| epoch["chosen"] == true).unwrap()["epoch"];
    assert_eq!(epochs.last().unwrap()["epoch"], *chosen);

    workspace
        .ok(&format!("{train} -o all --training.dev_fraction 0 --training.max_epochs {chosen}"));
    assert!(workspace.read("refit/model.bin") == workspace.read("all/model.bin"));
}

#[test]
fn without_development_data_it_trains_every_epoch_and_does_not_calibrate() -> Result<()> {
    let workspace = Workspace::new();
    workspace.ok(&format!("{TRAIN} -o model --training.dev_fraction 0 --training.max_epochs 7"));
    let epochs = workspace.metrics("model");
    assert!(epochs.len() == 7 && epochs.iter().all(|epoch| epoch["dev_accuracy"].is_null()));
    let predictor = sinnet_train::load(workspace.path("model"))?;
    assert_eq!(predictor.trained().model().child(1)?.get_attr::<f64>("temperature")?, 1.0);
    Ok(())
}

#[test]
fn a_run_that_stops_every_few_batches_ends_as_an_unbroken_one() -> Result<()> {
    let workspace = Workspace::new();
    workspace.write("ship.csv", passengers(100, 1));
    let plateau = r#"{"@schedules":"plateau.v1","max_patience":1,"scale":0.5,"schedule":0.05}"#;
    for (config, data, rate) in
        [("text_classifier.cfg", "texts.csv", "80"), ("table_classifier.cfg", "ship.csv", plateau)]
    {
        let data = workspace.path(data).display().to_string();
        let overrides = [
            ("paths.train", data.as_str()),
            ("training.max_epochs", "5"),
            ("training.optimizer.learn_rate", rate),
        ];
        let config = load_config(workspace.path(config), &overrides)?;
        let trainer = || Trainer::new(&config, &Registry::new(), &Ops::cpu());
        trainer()?.run(workspace.path("whole"), |_| {})?;

        let _ = fs::remove_dir_all(workspace.path("parts"));
        for round in 0.. {
            let asked = AtomicUsize::new(0);
            let stops = move || asked.fetch_add(1, Ordering::Relaxed) == round % 4;
            let part = trainer()?.resume(true).stop_when(stops);
            if part.run(workspace.path("parts"), |_| {})?.ending != Ending::Interrupted {
                assert!(round > 8);
                break;
            }
            assert!(!workspace.path("parts/model.bin").exists());
        }
        assert!(workspace.read("parts/model.bin") == workspace.read("whole/model.bin"), "{data}");
    }
    Ok(())
}

#[test]
fn resuming_a_finished_refit_starts_over_only_if_it_must() {
    let workspace = Workspace::new();
    let train = |folder: &str, epochs: usize| {
        let limits = format!("--training.patience 0 --training.max_epochs {epochs}");
        workspace.ok(&format!("{TRAIN} -o {folder} {limits} --resume"))
    };
    train("model", 2);
    let model = workspace.read("model/model.bin");
    assert!(workspace.read("model/checkpoint.bin").len() < 10_000);
    assert!(!train("model", 2).contains("best"));

    fs::remove_file(workspace.path("model/model.bin")).unwrap();
    assert!(train("model", 2).contains("best"));
    assert!(workspace.read("model/model.bin") == model);

    train("model", 4);
    train("whole", 4);
    assert!(workspace.read("model/model.bin") == workspace.read("whole/model.bin"));
    assert!(workspace.read("model/model.bin") != model);
}
