//! Stopping, resuming, and what a run leaves behind.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value as Json;
use sinnet::Ops;
use sinnet::config::Registry;
use sinnet_train::{Ending, Event, Trainer, load_config};

use crate::Workspace;

/// With dropout, a schedule for the batch size, and one that follows the scores.
const OVERRIDES: [(&str, &str); 5] = [
    ("paths.train", "texts.csv"),
    ("network.width", "4"),
    ("training.max_epochs", "6"),
    ("training.patience", "0"),
    (
        "training.optimizer.learn_rate",
        r#"{"@schedules":"plateau.v1","max_patience":1,"scale":0.5,"schedule":0.05}"#,
    ),
];

/// The command that trains with [`OVERRIDES`].
fn train(folder: &str) -> String {
    let mut command = format!("train text_cnn.cfg --output {folder}");
    for (key, value) in OVERRIDES {
        command += &format!(" --{key} {value}");
    }
    command
}

/// All that a run's folder holds, except for timings.
#[derive(PartialEq)]
struct Results {
    files: [Vec<u8>; 3],
    epochs: Vec<[Json; 3]>,
    /// The checkpoint after its two lines of text, which have timings and a checksum.
    checkpoint_state: Vec<u8>,
}

fn results(workspace: &Workspace, folder: &str) -> Results {
    let read = |name| workspace.read(&format!("{folder}/{name}"));
    let without_timings =
        |epoch: Json| ["loss", "dev_accuracy", "saved"].map(|key| epoch[key].clone());
    let checkpoint = read("checkpoint.bin");
    Results {
        files: ["model.bin", "meta.json", "curves.svg"].map(read),
        epochs: workspace.metrics(folder).into_iter().map(without_timings).collect(),
        checkpoint_state: checkpoint.splitn(3, |&byte| byte == b'\n').nth(2).unwrap().into(),
    }
}

#[cfg(unix)]
#[test]
fn resuming_after_any_signal_ends_as_an_unbroken_run() {
    use std::io::{BufRead, BufReader};
    use std::process::Command;

    let workspace = Workspace::new();
    for (signal, code, minutes) in
        [("INT", Some(130), 5), ("TERM", Some(143), 5), ("KILL", None, 5), ("KILL", None, 0)]
    {
        let folder = format!("{signal}{minutes}");
        // With this many epochs, the run cannot end before the signal comes.
        let endless = format!(
            "{} --training.max_epochs 9999 --training.checkpoint_minutes {minutes}",
            train(&folder)
        );
        let mut child = workspace.command(&endless).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        // Waits for the row of epoch 2.
        lines.find(|line| line.as_ref().unwrap().trim_start().starts_with("2 ")).unwrap().unwrap();
        let kill = format!("kill -{signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(child.wait().unwrap().code(), code);

        let epochs = format!("--training.max_epochs {}", workspace.metrics(&folder).len() + 4);
        let output = workspace.ok(&format!("{} {epochs} --resume --threads 1", train(&folder)));
        assert!(output.contains("Resuming after"), "{output}");
        workspace.ok(&format!("{} {epochs}", train("whole")));
        assert!(results(&workspace, &folder) == results(&workspace, "whole"), "{folder}");
    }
}

#[test]
fn a_run_that_stops_every_few_batches_ends_as_an_unbroken_one() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    workspace.ok(&train("whole"));
    let data = workspace.path("texts.csv").display().to_string();
    let overrides = [&OVERRIDES[..], &[("paths.train", &data)]].concat();
    let config = load_config(workspace.path("text_cnn.cfg"), &overrides)?;
    for round in 0.. {
        let asked = AtomicUsize::new(0);
        let trainer = Trainer::new(&config, &Registry::new(), &Ops::cpu())?.resume(true);
        let outcome = trainer
            .stop_when(move || asked.fetch_add(1, Ordering::Relaxed) == round * 3)
            .run(workspace.path("parts"), |_| {})?;
        if outcome.ending == Ending::Complete {
            assert!(round > 5);
            break;
        }
        // There is a model from the first batch on.
        assert_eq!(workspace.run("evaluate parts texts.csv", b"").status.success(), round > 0);
    }
    assert!(results(&workspace, "parts") == results(&workspace, "whole"));
    Ok(())
}

#[test]
fn resuming_refuses_other_settings_other_data_and_a_damaged_checkpoint() {
    let workspace = Workspace::new();
    let resume = format!("{} --training.max_epochs 1 --resume", train("model"));
    workspace.ok(&resume);
    let before = results(&workspace, "model");
    workspace.write("moved.csv", workspace.text("texts.csv").replace('\n', "\r\n"));
    workspace.ok(&format!("{resume} --paths.train moved.csv"));
    workspace.refuses(
        &format!("{resume} --training.seed 1"),
        "checkpoint.bin: cannot resume, since training.seed was 0 and is now 1",
    );
    workspace
        .refuses(&format!("{resume} --network.dropout 0.5"), "mix.dropout was 0.3 and is now 0.5");
    workspace.write("moved.csv", workspace.text("texts.csv").replacen("soup", "stew", 1));
    workspace.refuses(&format!("{resume} --paths.train moved.csv"), "data has changed");
    assert!(results(&workspace, "model") == before);

    let mut checkpoint = workspace.read("model/checkpoint.bin");
    *checkpoint.last_mut().unwrap() ^= 1;
    workspace.write("model/checkpoint.bin", checkpoint);
    workspace.refuses(&resume, "checkpoint.bin: the checkpoint is cut off or corrupt");
    std::fs::remove_file(workspace.path("model/checkpoint.bin")).unwrap();
    workspace.refuses(&resume, "model/checkpoint.bin: ");
}

#[test]
fn a_checkpoint_of_version_1_still_resumes() {
    let workspace = Workspace::with_models();
    let done = workspace.metrics("regressor").len();
    workspace.write("regressor.cfg", workspace.read("regressor/config.cfg"));
    workspace.ok(&format!(
        "train regressor.cfg --output regressor --resume --paths.train regressor/rows.csv \
         --training.max_epochs {}",
        done + 1
    ));
    let epochs = workspace.metrics("regressor");
    assert!(epochs.len() == done + 1 && epochs[done]["dev_r2"].as_f64() > Some(0.8), "{epochs:?}");
}

#[test]
fn training_stops_early_and_draws_its_curves() {
    let workspace = Workspace::new();
    let output =
        workspace.ok(&format!("{} --training.max_epochs 99 --training.patience 2", train("model")));
    let saved: Vec<bool> =
        workspace.metrics("model").iter().map(|epoch| epoch["saved"] == true).collect();
    assert!(output.contains("Stopped early"), "{output}");
    assert!(saved.ends_with(&[true, false, false]), "{saved:?}");

    // The curves are the blue lines. Each point of one is written as `x,y`.
    let svg = workspace.text("model/curves.svg");
    let is_curve = |line: &&str| line.starts_with("<polyline") && line.contains("#1F77B4");
    let curves: Vec<&str> = svg.lines().filter(is_curve).collect();
    assert_eq!(curves.len(), 2, "{svg}");
    for curve in curves {
        assert!(curve.matches(',').count() >= saved.len(), "{curve}");
    }
}

#[test]
fn the_batch_size_follows_its_schedule() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let overrides =
        [("training.batch_size", "[1000, 400, 30, 7, 500]"), ("training.max_epochs", "2")];
    let config = load_config(workspace.path("digits.cfg"), &overrides)?;
    let trainer = Trainer::new(&config, &Registry::new(), &Ops::cpu())?;
    let mut batches_per_epoch = Vec::new();
    trainer.run(workspace.path("model"), |event| {
        if let Event::Batch { done: 1, total, .. } = event {
            batches_per_epoch.push(total);
        }
    })?;
    // There are 1,437 rows to train on.
    assert_eq!(batches_per_epoch, [4, 3]);
    Ok(())
}
