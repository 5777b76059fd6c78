//! What a model folder holds, and what happens to it when things go wrong.

use std::fs;

use sinnet::config::{Config, Registry, Signature};
use sinnet::{Backprop, Model, Ops, Tensor};
use sinnet_train::{Trainer, load_config};

use crate::Workspace;

const QUICK: &str = "train digits.cfg --output model --training.max_epochs 1";

#[test]
fn folders_of_format_version_1_still_open() {
    let workspace = Workspace::with_models();
    for (model, data) in [("tagger", "dev.conllu"), ("text", "texts.csv"), ("ngrams", "texts.csv")]
    {
        assert_eq!(workspace.scores(model, data)["accuracy"], 1.0, "{model}");
    }
    assert!(workspace.scores("regressor", "table.csv")["r2"].as_f64() > Some(0.8));
    assert_eq!(
        workspace.pipe("predict table", "x,y\n6,4\n4,6\n"),
        "x,y,label\n6,4,wide\n4,6,tall\n"
    );
}

#[test]
fn stored_folders_with_vocabularies_give_the_same_probabilities() {
    let workspace = Workspace::with_models();
    assert_eq!(
        workspace.pipe("predict weighted --top 2", "I forgot my password, sorry\n"),
        "account\t0.5441\tpayment\t0.2557\tI forgot my password, sorry\n"
    );
    let orders = "price,size,note\n$80,large,call me first\n,,please hurry\n";
    assert_eq!(
        workspace.pipe("predict columns --top 1", orders),
        "price,size,note,label,label_score\n$80,large,call me first,express,0.8218\n,,please hurry,express,0.9783\n"
    );

    workspace.write("weighted.cfg", workspace.read("weighted/config.cfg"));
    let stored = workspace.read("weighted/model.bin");
    workspace.ok("train weighted.cfg -o weighted --resume --paths.train messages.csv");
    assert!(workspace.read("weighted/model.bin") == stored);
}

#[test]
fn the_saved_config_is_filled_in_and_trains_the_same_model() {
    let workspace = Workspace::new();
    workspace.ok(QUICK);
    let config = Config::from_disk(workspace.path("model/config.cfg")).unwrap();
    assert_eq!(config.get("training.optimizer.beta1").unwrap(), 0.9);
    assert_eq!(config.get("training.max_epochs").unwrap(), 1.0);
    assert_eq!(config.get("training.label_smoothing").unwrap(), 0.0);
    let meta: serde_json::Value = workspace.text("model/meta.json").parse().unwrap();
    assert_eq!(meta["format_version"], 1);

    workspace.ok("train model/config.cfg --output again");
    assert!(workspace.read("again/model.bin") == workspace.read("model/model.bin"));
}

#[test]
fn output_never_touches_other_peoples_files() {
    let workspace = Workspace::new();
    fs::create_dir(workspace.path("model")).unwrap();
    for name in
        ["config.cfg", "model.bin", "meta.json", "metrics.jsonl", "curves.svg", "checkpoint.bin"]
    {
        let path = format!("model/{name}");
        workspace.write(&path, "{\"format_version\": 1}");
        workspace.refuses(QUICK, &format!("model: {name} would be overwritten"));
        assert_eq!(workspace.text(&path), "{\"format_version\": 1}");
        fs::remove_file(workspace.path(&path)).unwrap();
    }
    workspace.write("model/notes.txt", "mine");
    workspace.ok(QUICK);
    workspace.ok(QUICK);
    assert_eq!(workspace.text("model/notes.txt"), "mine");
    assert_eq!(workspace.metrics("model").len(), 1);
    assert_eq!(fs::read_dir(workspace.path("model")).unwrap().count(), 8);
    workspace.write("model/config.cfg", workspace.text("model/config.cfg") + "# my note\n");
    workspace.refuses(
        "train model/config.cfg --output model",
        "config.cfg has comments that would be lost",
    );
    workspace.refuses("train digits.cfg --output digits.csv", "the output must be a folder");
}

#[test]
fn a_killed_run_leaves_a_whole_model() {
    let workspace = Workspace::new();
    let digits = workspace.text("digits.csv");
    let first_lines: Vec<&str> = digits.lines().take(40).collect();
    workspace.write("few.csv", first_lines.join("\n"));
    workspace.ok(QUICK);
    for round in 1..=12 {
        // Each run has its own width, so a mix of two runs' files would fail to open.
        let arguments = format!(
            "train digits.cfg --output model --overwrite --paths.train few.csv \
             --training.max_epochs 1000000 --model.*.first.nO {round}"
        );
        let mut child = workspace.command(&arguments).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(9 * round));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(workspace.scores("model", "few.csv")["total"], 39);
    }
}

#[test]
fn a_nan_in_the_first_epoch_keeps_the_previous_run() {
    let workspace = Workspace::new();
    workspace.ok(QUICK);
    let before = workspace.read("model/model.bin");
    workspace.refuses(&format!("{QUICK} --training.optimizer.learn_rate 1e38"), "the loss is NaN");
    assert!(workspace.read("model/model.bin") == before);
}

/// A layer that passes its input on for 50 training steps, and gives NaN from then on.
fn nan_after_50_steps() -> Model<Tensor, Tensor> {
    let layer = Model::new("late_nan", |node, x: Tensor, mode| {
        let steps = node.get_attr::<usize>("steps")? + usize::from(mode.is_train());
        node.set_attr("steps", steps);
        let factor = if steps > 50 { f64::NAN } else { 1.0 };
        Ok((node.ops().scale(&x, factor)?, Backprop::new(Ok)))
    });
    layer.with_attr("steps", 0)
}

#[test]
fn a_later_nan_keeps_the_best_epoch() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let mut registry = Registry::new();
    registry.register_layer("late_nan.v1", Signature::new(), |_| Ok(nan_after_50_steps()));
    let overrides = [("model.*.first", r#"{"@layers": "late_nan.v1"}"#)];
    let config = load_config(workspace.path("digits.cfg"), &overrides)?;

    let trainer = Trainer::new(&config, &registry, &Ops::cpu())?;
    let error = trainer.run(workspace.path("model"), |_| {}).unwrap_err();
    let expected =
        "training stopped in epoch 2 and kept the model of epoch 1: batch 6: the loss is NaN";
    assert!(error.to_string().starts_with(expected), "{error}");

    let kept = sinnet_train::TrainedModel::open(workspace.path("model"), &registry, &Ops::cpu())?;
    assert!(kept.evaluate(workspace.path("digits.csv"))?.main() > 0.5);
    Ok(())
}

#[test]
fn a_damaged_folder_is_refused() {
    let workspace = Workspace::with_models();
    let replace =
        |from: &str, to: &str, name: &str| workspace.text(name).replace(from, to).into_bytes();
    let weights = workspace.read("tagger/model.bin");
    let mut poisoned = weights.clone();
    // The first array's elements follow the key `data` and three bytes that give their length.
    let first_values = weights.windows(6).position(|bytes| bytes == b"\xc4\x04data").unwrap() + 9;
    poisoned[first_values..][..8].fill(0xff);
    let cases = [
        (
            "model.bin",
            weights[..weights.len() / 2].to_vec(),
            "tagger/model.bin: not a valid model: the data is cut off",
        ),
        ("model.bin", poisoned, "softmax: param \"W\" holds NaN"),
        (
            "model.bin",
            workspace.read("table/model.bin"),
            "tagger/model.bin: expected a saved model of",
        ),
        (
            "config.cfg",
            replace("width = 12", "width = 13", "tagger/config.cfg"),
            "expected nO 13, got 12",
        ),
        (
            "config.cfg",
            replace("Softmax", "Linear", "tagger/config.cfg"),
            "with_array > linear: expected a saved layer \"linear\"",
        ),
        (
            "config.cfg",
            replace("column = 0", "column = 1", "tagger/config.cfg"),
            "the saved \"column\" is not the one in config.cfg",
        ),
        ("meta.json", replace("ADJ", "DET", "tagger/meta.json"), "label \"DET\" occurs twice"),
        ("meta.json", b"{".to_vec(), "tagger/meta.json: EOF while parsing an object at line 1"),
        (
            "meta.json",
            replace("\"format_version\": 1", "\"format_version\": 2", "tagger/meta.json"),
            "needs a newer Sinnet",
        ),
        (
            "meta.json",
            replace("\"ADJ\",", "", "tagger/meta.json"),
            "meta.json: expected a label for each of the model's 6 outputs, got 5",
        ),
        ("meta.json", replace("fnv1a64", "other", "tagger/meta.json"), "unknown variant `other`"),
    ];
    for (name, content, expected) in cases {
        let path = format!("tagger/{name}");
        let original = workspace.read(&path);
        workspace.write(&path, content);
        workspace.refuses("evaluate tagger dev.conllu", expected);
        workspace.write(&path, original);
    }
    workspace.refuses("predict absent", "absent: there is no model folder");
    workspace.refuses("predict .", "meta.json: ");
}
