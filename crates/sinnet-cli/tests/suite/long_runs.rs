//! Stopping, resuming, and what a run leaves behind.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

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

fn train(folder: &str) -> String {
    OVERRIDES
        .iter()
        .fold(format!("train text_classifier.cfg --output {folder}"), |command, (key, value)| {
            format!("{command} --{key} {value}")
        })
}

/// All that a run's folder holds, but for timings.
fn results(
    workspace: &Workspace,
    folder: &str,
) -> (Vec<Vec<u8>>, Vec<[serde_json::Value; 3]>, Vec<u8>) {
    let files = ["model.bin", "meta.json", "curves.svg"]
        .map(|name| workspace.read(&format!("{folder}/{name}")));
    let epochs = workspace
        .metrics(folder)
        .into_iter()
        .map(|epoch| ["loss", "dev_accuracy", "saved"].map(|key| epoch[key].clone()));
    let checkpoint = workspace.read(&format!("{folder}/checkpoint.bin"));
    (
        files.into(),
        epochs.collect(),
        checkpoint.splitn(3, |&byte| byte == b'\n').nth(2).unwrap().into(),
    )
}

#[cfg(unix)]
#[test]
fn resuming_after_any_signal_ends_as_an_unbroken_run() {
    let workspace = Workspace::new();
    for (signal, code, minutes) in
        [("INT", Some(130), 5), ("TERM", Some(143), 5), ("KILL", None, 5), ("KILL", None, 0)]
    {
        let folder = format!("{signal}{minutes}");
        // It has epochs enough never to end before the signal, however late that comes.
        let endless = format!(
            "{} --training.max_epochs 9999 --training.checkpoint_minutes {minutes}",
            train(&folder)
        );
        let mut child = workspace.command(&endless).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        lines.find(|line| line.as_ref().unwrap().trim_start().starts_with("2 ")).unwrap().unwrap();
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{signal} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(child.wait().unwrap().code(), code);

        let epochs = format!("--training.max_epochs {}", workspace.metrics(&folder).len() + 4);
        assert!(
            workspace
                .ok(&format!("{} {epochs} --resume --threads 1", train(&folder)))
                .contains("Resuming after")
        );
        workspace.ok(&format!("{} {epochs}", train("whole")));
        assert!(results(&workspace, &folder) == results(&workspace, "whole"), "{folder}");
    }
}

#[test]
fn a_run_that_stops_every_few_batches_ends_as_an_unbroken_one() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    workspace.ok(&train("whole"));
    let data = workspace.path("texts.csv").display().to_string();
    let config = load_config(
        workspace.path("text_classifier.cfg"),
        &[&OVERRIDES[..], &[("paths.train", &data)]].concat(),
    )?;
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
    workspace.ok(&format!("train regressor.cfg --output regressor --resume --paths.train regressor/rows.csv --training.max_epochs {}", done + 1));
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
    assert!(
        output.contains("Stopped early") && saved.ends_with(&[true, false, false]),
        "{saved:?}"
    );
    let svg = workspace.text("model/curves.svg");
    let curves =
        svg.lines().filter(|line| line.starts_with("<polyline") && line.contains("#1F77B4"));
    assert_eq!(
        curves.map(|line| line.matches(',').count() > saved.len() - 1).collect::<Vec<_>>(),
        [true; 2],
        "{svg}"
    );
}

#[test]
fn the_batch_size_follows_its_schedule() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let overrides =
        [("training.batch_size", "[1000, 400, 30, 7, 500]"), ("training.max_epochs", "2")];
    let (config, mut totals) = (load_config(workspace.path("digits.cfg"), &overrides)?, Vec::new());
    Trainer::new(&config, &Registry::new(), &Ops::cpu())?.run(
        workspace.path("model"),
        |event| {
            if let Event::Batch { done: 1, total, .. } = event {
                totals.push(total);
            }
        },
    )?;
    // There are 1,437 rows to train on.
    assert_eq!(totals, [4, 3]);
    Ok(())
}
