//! Training into a folder that holds a run already.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use sinnet::config::{Registry, Signature};
use sinnet::layers::noop;
use sinnet::{AnyModel, Ops};
use sinnet_train::{Ending, TrainedModel, Trainer, load_config};

use crate::Workspace;

const TRAIN: &str = "train table_regressor.cfg --paths.train table.csv --training.max_epochs 2";
const UNFINISHED: &str = "pass --resume to go on with it, or --overwrite to discard it";

/// The run of [`TRAIN`], with a seed.
fn trainer(workspace: &Workspace, seed: &str) -> Trainer {
    let data = workspace.path("table.csv").display().to_string();
    let overrides =
        [("paths.train", &*data), ("training.max_epochs", "2"), ("training.seed", seed)];
    let config = load_config(workspace.path("table_regressor.cfg"), &overrides).unwrap();
    Trainer::new(&config, &Registry::new(), &Ops::cpu()).unwrap()
}

/// Runs `trainer` in the folder `model`, and stops it after so many batches. An epoch has 15.
fn interrupt(trainer: Trainer, workspace: &Workspace, batches: usize) {
    let asked = AtomicUsize::new(0);
    let trainer = trainer.stop_when(move || asked.fetch_add(1, Ordering::Relaxed) == batches);
    assert_eq!(trainer.run(workspace.path("model"), |_| {}).unwrap().ending, Ending::Interrupted);
}

#[test]
fn a_new_run_keeps_the_finished_one_a_generation_back() {
    let workspace = Workspace::new();
    workspace.ok(&format!("{TRAIN} --output model"));
    for (seed, flag) in [(1, ""), (2, "--overwrite")] {
        let before = workspace.files("model");
        let output = workspace.ok(&format!("{TRAIN} --output model --training.seed {seed} {flag}"));
        assert!(output.contains("will be kept in its subfolder `previous`"), "{output}");
        let mut kept = workspace.files("model/previous");
        kept.remove(".sinnet-previous");
        assert!(kept == before && before["model.bin"] != workspace.read("model/model.bin"));
    }
    workspace.ok("evaluate model/previous table.csv");

    // The checkpoint of the run before that must not stay beside it.
    fs::remove_file(workspace.path("model/checkpoint.bin")).unwrap();
    let before = workspace.read("model/model.bin");
    workspace.ok(&format!("{TRAIN} --output model"));
    assert!(workspace.read("model/previous/model.bin") == before);
    assert!(!workspace.path("model/previous/checkpoint.bin").exists());
}

#[test]
fn a_damaged_run_costs_no_good_model() {
    let workspace = Workspace::new();
    workspace.ok(&format!("{TRAIN} --output model"));
    let first = workspace.read("model/model.bin");
    workspace.write("model/checkpoint.bin", "");
    workspace.ok(&format!("{TRAIN} --output model --training.seed 1 --overwrite"));
    assert!(workspace.read("model/previous/model.bin") == first);

    fs::remove_file(workspace.path("model/model.bin")).unwrap();
    workspace.ok(&format!("{TRAIN} --output model --training.seed 2"));
    assert!(workspace.read("model/previous/model.bin") == first);
}

#[test]
fn a_users_own_folder_named_previous_is_left_alone() {
    let workspace = Workspace::new();
    workspace.ok(&format!("{TRAIN} --output model"));
    workspace.ok(&format!("{TRAIN} --output model/previous --training.seed 1"));
    let before = workspace.files("model/previous");
    workspace.refuses(&format!("{TRAIN} --output model"), "Sinnet did not make this");
    assert!(workspace.files("model/previous") == before);
}

#[test]
fn an_unfinished_run_is_replaced_only_with_overwrite() {
    let workspace = Workspace::new();
    workspace.ok(&format!("{TRAIN} --output model"));
    let finished = workspace.files("model");
    // Within the first epoch, at its end, and within the second.
    for batches in [3, 15, 20] {
        interrupt(trainer(&workspace, "1").overwrite(true), &workspace, batches);
        let before = workspace.files("model");
        workspace.refuses(&format!("{TRAIN} --output model"), UNFINISHED);
        let error = trainer(&workspace, "1").run(workspace.path("model"), |_| {}).unwrap_err();
        assert!(error.to_string().ends_with(UNFINISHED), "{error}");
        assert!(workspace.files("model") == before);
    }
    workspace.ok(&format!("{TRAIN} --output model --overwrite --training.seed 2"));
    assert!(workspace.text("model/config.cfg").contains("seed = 2"));
    for name in ["model.bin", "checkpoint.bin"] {
        assert!(workspace.read(&format!("model/previous/{name}")) == finished[name]);
    }

    workspace.write("model/checkpoint.bin", "sinnet checkpoint 1 0");
    workspace.refuses(&format!("{TRAIN} --output model"), "to discard its run, pass --overwrite");
    workspace.ok(&format!("{TRAIN} --output model --overwrite"));
}

#[test]
fn the_checkpoint_of_a_newer_sinnet_is_refused_without_advice_to_discard_it() {
    let workspace = Workspace::new();
    workspace.ok(&format!("{TRAIN} --output model"));
    for start in ["sinnet checkpoint 3 00000000\n{}\n", "sinnet checkpoint 3\n"] {
        workspace.write("model/checkpoint.bin", start);
        let before = workspace.files("model");
        for flag in ["", "--resume"] {
            workspace.refuses(
                &format!("{TRAIN} --output model {flag}"),
                "model/checkpoint.bin: a checkpoint of version 3 needs a newer Sinnet: \
                 upgrade to go on with its run, or train into another folder\n",
            );
        }
        assert!(workspace.files("model") == before);
    }
}

#[test]
fn resuming_with_fewer_epochs_finishes_a_run() {
    let workspace = Workspace::new();
    interrupt(trainer(&workspace, "0"), &workspace, 20);
    workspace.ok(&format!("{TRAIN} --output model --resume --training.max_epochs 1"));
    workspace.ok(&format!("{TRAIN} --output model"));
    assert_eq!(workspace.metrics("model/previous").len(), 1);
}

#[test]
fn a_checkpoint_of_version_1_is_judged_by_its_config() {
    let workspace = Workspace::with_models();
    let again = format!("{TRAIN} --output regressor");
    let config = workspace.text("regressor/config.cfg");
    let as_done = format!("max_epochs = {}", workspace.metrics("regressor").len());
    assert!(config.contains(&as_done));
    workspace.write("regressor/config.cfg", config.replace(&as_done, "max_epochs = 99"));
    workspace.refuses(&again, UNFINISHED);

    workspace.write("regressor/config.cfg", config);
    let before = workspace.read("regressor/checkpoint.bin");
    workspace.ok(&again);
    assert!(workspace.read("regressor/previous/checkpoint.bin") == before);
}

#[test]
fn an_earlier_model_beside_a_new_runs_checkpoint_is_kept() {
    let workspace = Workspace::new();
    workspace.ok(&format!("{TRAIN} --output model"));
    let finished = workspace.read("model/model.bin");
    // Without `previous`, this is what Sinnet 0.1.0 left.
    interrupt(trainer(&workspace, "1"), &workspace, 3);
    fs::remove_dir_all(workspace.path("model/previous")).unwrap();
    workspace.ok(&format!("{TRAIN} --output model --training.seed 1 --resume"));
    assert!(workspace.read("model/previous/model.bin") == finished);
}

#[test]
fn a_restart_by_torchrun_resumes_only_its_own_run() {
    let workspace = Workspace::new();
    let attempt = |launch: &str, count: usize, flags: &str| {
        let output = workspace
            .command(&format!("{TRAIN} --output model {flags}"))
            .env("TORCHELASTIC_RUN_ID", "none")
            .env("TORCHELASTIC_RESTART_COUNT", count.to_string())
            .env("TORCHELASTIC_ERROR_FILE", format!("{launch}/attempt_{count}/0/error.json"))
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    interrupt(trainer(&workspace, "0"), &workspace, 20);
    assert!(attempt("first", 1, "").contains(UNFINISHED));
    let anew = attempt("second", 1, "--overwrite");
    assert!(anew.contains("Saved epoch") && !anew.contains("Resuming"), "{anew}");
    assert!(attempt("second", 2, "--overwrite").contains("Resuming after 30 batches"));
    assert!(attempt("third", 1, "--training.seed 1").contains("will be kept"));
}

#[test]
fn resuming_rebuilds_a_lost_model_or_says_that_it_cannot() {
    let workspace = Workspace::new();
    let resume = format!("{TRAIN} --output model --resume");
    workspace.ok(&resume);
    let model = workspace.read("model/model.bin");
    workspace.write("model/model.bin", &model[..model.len() / 2]);
    workspace.ok(&resume);
    assert!(workspace.read("model/model.bin") == model);
    fs::remove_file(workspace.path("model/model.bin")).unwrap();
    workspace.ok(&resume);
    assert!(workspace.read("model/model.bin") == model);

    // With a rate of zero, the first epoch stays the best.
    let resume = format!("{TRAIN} --output flat --resume --training.optimizer.learn_rate 0");
    assert!(workspace.ok(&resume).contains("Saved epoch 1"));
    fs::remove_file(workspace.path("flat/model.bin")).unwrap();
    workspace.refuses(&resume, "flat/model.bin: the model of epoch 1 is lost");
    let output = workspace.ok(&format!("{resume} --training.max_epochs 3"));
    assert!(output.contains("epoch 1 is missing") && output.contains("Saved epoch 3"), "{output}");
    workspace.ok("evaluate flat table.csv");
}

#[test]
fn a_reader_gets_one_runs_files_while_another_replaces_them() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    workspace.write("old.csv", format!("x,label\n{}", "-1,a\n1,b\n".repeat(20)));
    workspace.write("new.csv", format!("x,label\n{}", "-1,z\n1,y\n".repeat(20)));
    let config_path = workspace.path("table_classifier.cfg");
    let folder = workspace.path("model");
    let train = move |data: &std::path::Path| {
        let mut registry = Registry::new();
        registry.register_layer("hook.v1", Signature::new(), |_| Ok(noop() as AnyModel));
        let overrides = [
            ("paths.train", data.to_str().unwrap()),
            ("model.*.first", r#"{"@layers": "hook.v1"}"#),
            ("training.max_epochs", "3"),
        ];
        let config = load_config(&config_path, &overrides)?;
        Trainer::new(&config, &registry, &Ops::cpu())?.run(&folder, |_| {})
    };
    train(&workspace.path("old.csv"))?;

    // A reader builds its layers after it has read the labels, and before it reads the weights.
    // Building the hook layer trains anew at just that moment.
    let new_data = workspace.path("new.csv");
    let mut registry = Registry::new();
    registry.register_layer("hook.v1", Signature::new(), move |_| {
        train(&new_data)?;
        Ok(noop() as AnyModel)
    });
    let old_weights = workspace.read("model/model.bin");
    let opened = TrainedModel::open(workspace.path("model"), &registry, &Ops::cpu())?;
    assert!(workspace.read("model/model.bin") != old_weights);
    assert_eq!(opened.labels(), ["a", "b"]);
    assert!(opened.model().to_bytes()? == old_weights);
    Ok(())
}
