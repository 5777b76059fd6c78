//! Going on from a trained pipeline with `--from`.

use serde_json::{Value as Json, json};
use sinnet::Ops;
use sinnet::config::{Config, Registry};
use sinnet_train::{Ending, Trainer, load_config};

use super::{assert_same, results, run_for, treebank, workspace};
use crate::Workspace;

/// Overrides for `ner.cfg` that add the label of [`with_qualities`] to `base`.
const FINE_TUNING: [(&str, &str); 7] = [
    ("training.start_from", "base"),
    ("paths.train", "new.conllu"),
    ("paths.dev", "new_dev.conllu"),
    ("training.max_steps", "60"),
    ("training.eval_frequency", "30"),
    ("training.batcher.size", "40"),
    ("training.optimizer.learn_rate", "0.03"),
];

/// A treebank in which the adjectives are entities too.
fn with_qualities(treebank: &str) -> String {
    treebank.replace("amod\t_\tNE=O", "amod\t_\tNE=B-QUALITY")
}

fn only_qualities(treebank: &str) -> String {
    with_qualities(treebank).replace("B-PER", "O").replace("B-LOC", "O")
}

/// A workspace with `base`, which finds `PER` and `LOC`, and with data that has neither.
fn with_base() -> Workspace {
    let workspace = workspace();
    workspace.ok(
        r#"train tiny.cfg --output base --nlp.pipeline ["tok2vec","ner"] --training.max_steps 40"#,
    );
    workspace.write("new.conllu", only_qualities(&treebank(40, 3)));
    workspace.write("new_dev.conllu", only_qualities(&treebank(12, 4)));
    workspace.write("all.conllu", with_qualities(&treebank(20, 5)));
    workspace
}

/// Runs the command with [`FINE_TUNING`], and returns its report.
#[track_caller]
fn fine_tune(workspace: &Workspace, options: &str) -> String {
    let overrides = FINE_TUNING.map(|(key, value)| format!("--{key} {value}")).join(" ");
    workspace.ok(&format!("train ner.cfg {overrides} {options}"))
}

/// The F-scores of `PER`, `LOC` and `QUALITY`, on text that is annotated with them all.
fn f_scores(workspace: &Workspace, folder: &str) -> [f64; 3] {
    let scores = workspace.scores(folder, "all.conllu");
    ["PER", "LOC", "QUALITY"].map(|label| scores["ents_per_type"][label]["f"].as_f64().unwrap())
}

#[test]
fn old_labels_are_kept_unless_filling_in_is_off() {
    let workspace = with_base();
    assert_eq!(f_scores(&workspace, "base"), [1.0, 1.0, 0.0]);

    let report = fine_tune(&workspace, "--output kept");
    assert!(
        report.contains("stand in for the labels that the examples lack: LOC, PER."),
        "{report}"
    );
    assert_eq!(f_scores(&workspace, "kept"), [1.0, 1.0, 1.0]);

    let report = fine_tune(&workspace, "--output lost --training.fill_in false");
    assert!(report.contains("will forget the labels that the examples lack"), "{report}");
    assert!(!report.contains("ents_kept_f"), "{report}");
    assert_eq!(f_scores(&workspace, "lost"), [0.0, 0.0, 1.0]);
}

#[test]
fn kept_labels_do_not_hide_a_new_one_that_is_not_learnt() {
    let workspace = with_base();
    let untrained = "--training.max_steps 1 --training.optimizer.learn_rate 0";
    let report = fine_tune(&workspace, &format!("--output model {untrained}"));
    let headings = report.lines().find(|line| line.starts_with(" step")).unwrap();
    assert!(headings.contains(" ents_f ") && headings.contains(" ents_kept_f "), "{report}");

    let line = &workspace.metrics("model")[0];
    assert_eq!(line["other_scores"]["ents_f"], 0.0);
    assert_eq!(line["other_scores"]["ents_kept_f"], 1.0);
    assert_eq!(line["dev_score"], 0.5);
    let by_label = &workspace.meta("model")["performance"]["ents_per_type"];
    assert_eq!(Vec::from_iter(by_label.as_object().unwrap().keys()), ["QUALITY"]);
}

#[test]
fn rehearsal_gives_the_same_bytes_on_any_number_of_threads() {
    let workspace = with_base();
    // Large enough for the work to be shared out.
    workspace.write("new.conllu", only_qualities(&treebank(400, 3)));
    let large = "--training.batcher.size 1000 --training.max_steps 3";
    fine_tune(&workspace, &format!("{large} --output one --threads 1"));
    fine_tune(&workspace, &format!("{large} --output three --threads 3"));
    assert_same(&results(&workspace, "three"), &results(&workspace, "one"), "3 threads");
}

#[test]
fn rehearsal_in_parts_ends_as_an_unbroken_one() {
    let workspace = with_base();
    let path = |name: &str| json!(workspace.path(name)).to_string();
    let changes = [
        ("training.start_from", path("base")),
        ("paths.train", path("new.conllu")),
        ("training.max_steps", "8".into()),
        ("training.eval_frequency", "4".into()),
        ("training.batcher.size", "40".into()),
    ];
    let config = load_config(workspace.path("ner.cfg"), &changes).unwrap();
    let trainer = || Trainer::new(&config, &Registry::new(), &Ops::cpu()).unwrap().resume(true);

    run_for(trainer(), &workspace, "whole", usize::MAX);
    // The last stop is within the refit.
    for _ in 0..3 {
        assert_eq!(run_for(trainer(), &workspace, "parts", 3), Ending::Interrupted);
    }
    run_for(trainer(), &workspace, "parts", usize::MAX);
    assert_same(&results(&workspace, "parts"), &results(&workspace, "whole"), "resumed");
    let metrics = workspace.metrics("parts");
    assert!(metrics[0]["other_scores"]["ents_kept_f"].is_number(), "{metrics:?}");
    assert_eq!(metrics.last().unwrap()["refit"], true);
}

#[test]
fn a_stray_mark_of_an_old_label_does_not_end_its_protection() {
    let workspace = with_base();
    let stray = workspace.text("new.conllu").replacen("nsubj\t_\tNE=O", "nsubj\t_\tNE=B-PER", 1);
    workspace.write("new.conllu", stray);
    let report = fine_tune(&workspace, "--output model");
    let note = "PER is among those, since the examples mark 1 and leave 39";
    assert!(report.contains(note), "{report}");
    assert_eq!(f_scores(&workspace, "model"), [1.0, 1.0, 1.0]);

    // A label that is marked throughout is learnt from the examples.
    workspace.write("new.conllu", with_qualities(&treebank(40, 3)).replace("B-LOC", "O"));
    let report = fine_tune(&workspace, "--output model --training.max_steps 1");
    assert!(report.contains("the labels that the examples lack: LOC."), "{report}");
}

#[test]
fn new_listeners_take_the_width_of_the_saved_tok2vec() {
    let workspace = with_base();
    workspace.ok(
        "train parser.cfg --output model --from base --paths.train train.conllu --training.max_steps 1",
    );
    let pipeline = json!(["tok2vec", "ner", "tagger", "morphologizer", "parser"]);
    assert_eq!(workspace.meta("model")["pipeline"], pipeline);
    let config = Config::from_disk(workspace.path("model/config.cfg")).unwrap();
    for name in ["tagger", "morphologizer", "parser"] {
        assert_eq!(config.get(&format!("components.{name}.model.tok2vec.width")).unwrap(), 8);
    }
    assert_eq!(f_scores(&workspace, "model"), [1.0, 1.0, 0.0]);
}

#[test]
fn a_components_changed_settings_overrule_the_saved_ones() {
    let workspace = workspace();
    // Its `min_action_freq` is 1, and that of `parser.cfg` is 5.
    workspace.ok("train tiny.cfg --output base --training.max_steps 1");
    workspace.write("new.conllu", workspace.text("train.conllu").replacen("amod", "nmod", 3));
    let train = "train parser.cfg --output model --from base --paths.train new.conllu \
        --paths.dev dev.conllu --training.max_steps 1";

    for (option, min_count, learns_it) in [
        ("", 5, false),
        ("--components.parser.min_action_freq 2", 2, true),
        // This is spaCy's default, which counts too when it is written.
        ("--components.parser.min_action_freq 30", 30, false),
    ] {
        let report = workspace.ok(&format!("{train} {option}"));
        assert_eq!(report.contains("parser: new to it: nmod."), learns_it, "{report}");
        assert_eq!(report.contains("3 arcs are of a kind that is rarer"), !learns_it, "{report}");

        let config = Config::from_disk(workspace.path("model/config.cfg")).unwrap();
        assert_eq!(config.get("components.parser.min_action_freq").unwrap(), min_count);
        // When the folder is loaded, this file overrules the config.
        let saved: Json = workspace.text("model/parser/cfg").parse().unwrap();
        assert_eq!(saved["min_action_freq"], min_count);
    }
}

#[test]
fn a_second_fine_tuning_keeps_the_credits_and_warns_of_its_held_out_score() {
    let workspace = with_base();
    // This makes it a pipeline that somebody has published.
    let mut meta = workspace.meta("base");
    meta.as_object_mut().unwrap().remove("generator");
    meta["license"] = "CC BY-SA 4.0".into();
    meta["sources"] = json!([{"name": "A treebank"}]);
    workspace.write("base/meta.json", meta.to_string());

    let warning = "holding them out flatters it";
    let train = "train ner.cfg --paths.train new.conllu --training.max_steps 1";
    let report = workspace.ok(&format!("{train} --from base --output first"));
    assert!(!report.contains(warning), "{report}");
    let credits = &workspace.meta("first")["sources"];
    assert_eq!(credits[0]["license"], "CC BY-SA 4.0");
    assert_eq!(credits[1]["name"], "A treebank");

    let again = format!("{train} --from first --output second");
    let report = workspace.ok(&again);
    assert!(report.contains(warning), "{report}");
    assert_eq!(workspace.meta("second")["sources"], *credits);
    let report = workspace.ok(&format!("{again} --paths.dev new_dev.conllu"));
    assert!(!report.contains(warning), "{report}");
}
