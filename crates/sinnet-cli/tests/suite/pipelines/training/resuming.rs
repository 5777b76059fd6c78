//! Stopping a pipeline's run and going on with it.

use std::fs;

use serde_json::json;
use sinnet_train::Ending;

use super::{
    Changes, TINY, TRAIN, assert_same, results, run_for, scored_steps, trainer, tree, workspace,
};
use crate::Workspace;

/// Stops before the first step, within a period, at an evaluation, and then every few steps.
#[track_caller]
fn check_parts_equal_whole(workspace: &Workspace, changes: &Changes<'_>) {
    trainer(workspace, changes).run(workspace.path("whole"), |_| {}).unwrap();
    let mut rounds = 0;
    for steps in [0, 2, 2, 1].into_iter().chain([3; 20]) {
        let part = trainer(workspace, changes).resume(true);
        if run_for(part, workspace, "parts", steps) != Ending::Interrupted {
            break;
        }
        rounds += 1;
    }
    assert!(rounds >= 6, "{rounds}");
    assert_same(
        &results(workspace, "parts"),
        &results(workspace, "whole"),
        &format!("{changes:?}"),
    );
}

#[test]
fn a_run_in_parts_ends_as_an_unbroken_one() {
    check_parts_equal_whole(&workspace(), &[]);
}

#[test]
fn so_does_one_with_averages_and_schedules() {
    let plateau = r#"{"@schedules":"plateau.v1","max_patience":1,"scale":0.5,"schedule":0.05}"#;
    let sizes = r#"{"@schedules":"compounding.v1","start":20,"stop":90,"compound":1.2}"#;
    let changes = [
        ("training.optimizer.use_averages", "true"),
        ("training.optimizer.learn_rate", plateau),
        ("training.batcher.size", sizes),
        ("training.dropout", "[0.3, 0.2, 0.2, 0.1, 0.4, 0]"),
        ("training.accumulate_gradient", "2"),
        ("training.annotating_components", r#"["parser"]"#),
    ];
    check_parts_equal_whole(&workspace(), &changes);
}

#[test]
fn so_does_one_that_goes_on_from_a_pipeline() {
    let workspace = workspace();
    workspace.ok(TRAIN);
    workspace.write("train.conllu", workspace.text("train.conllu").replace("B-LOC", "B-CITY"));
    let source = json!(workspace.path("model")).to_string();
    let changes = [("training.start_from", &*source), ("nlp.pipeline", r#"["ner"]"#)];
    check_parts_equal_whole(&workspace, &changes);
    assert!(workspace.read("parts/parser/model") == workspace.read("model/parser/model"));
}

#[test]
fn so_does_one_with_a_refit() {
    let workspace = workspace();
    let changes = [
        ("paths.dev", "null"),
        ("training.refit", "true"),
        ("training.optimizer.use_averages", "true"),
    ];
    check_parts_equal_whole(&workspace, &changes);
    let metrics = workspace.metrics("parts");
    let chosen = metrics.iter().rfind(|line| line["chosen"] == true).unwrap();
    assert_eq!(metrics.last().unwrap()["refit"], true);
    assert_eq!(workspace.meta("parts")["training_steps"], chosen["step"]);
}

#[test]
fn a_refit_takes_the_chosen_steps_even_if_the_limit_was_lowered() {
    let workspace = workspace();
    let changes = [("paths.dev", "null"), ("training.refit", "true")];
    assert_eq!(run_for(trainer(&workspace, &changes), &workspace, "model", 5), Ending::Interrupted);
    workspace.ok(&format!(
        "{TRAIN} --resume --paths.dev null --training.refit true --training.max_steps 2"
    ));
    assert_eq!(scored_steps(&workspace, "model"), [4, 4]);
}

#[test]
fn a_higher_limit_goes_on_as_if_it_had_been_set_from_the_start() {
    let workspace = workspace();
    // A pass has four batches.
    let by_passes = r#"--training.max_steps 0 --training.batcher {"@batchers":"spacy.batch_by_sequence.v1","size":5}"#;
    for (limit, low, high) in [
        ("--training.max_steps".into(), 8, 12),
        (format!("{by_passes} --training.max_epochs"), 2, 3),
    ] {
        workspace.ok(&format!("{TRAIN} {limit} {low}"));
        let report = workspace.ok(&format!("{TRAIN} {limit} {high} --resume"));
        assert!(report.contains("Resuming after 8 steps."), "{report}");
        assert_eq!(scored_steps(&workspace, "model"), [4, 8, 12]);
        workspace.ok(&format!("train tiny.cfg --output whole {limit} {high}"));
        assert_same(&results(&workspace, "model"), &results(&workspace, "whole"), &limit);
    }

    // A limit between two evaluations adds one, and changes no step.
    workspace.ok("train tiny.cfg --output whole");
    workspace.ok(&format!("{TRAIN} --training.max_steps 6"));
    workspace.ok(&format!("{TRAIN} --resume"));
    assert_eq!(scored_steps(&workspace, "model"), [4, 6, 8, 12]);
    assert_eq!(workspace.metrics("model")[3]["losses"], workspace.metrics("whole")[2]["losses"]);
}

#[test]
fn a_lower_limit_finishes_a_run() {
    let workspace = workspace();
    for (limit, steps) in [
        ("max_steps 3", &[4][..]),
        ("max_steps 7", &[4, 7]),
        ("max_steps 5", &[4, 6]),
        ("max_epochs 1", &[4, 6]),
    ] {
        // This would fail if the run before it were unfinished.
        assert_eq!(run_for(trainer(&workspace, &[]), &workspace, "model", 6), Ending::Interrupted);
        workspace.ok(&format!("{TRAIN} --resume --training.{limit}"));
        assert_eq!(scored_steps(&workspace, "model"), steps, "{limit}");
    }
}

#[test]
fn other_settings_data_labels_tokenizer_or_source_cannot_resume() {
    let workspace = workspace();
    workspace.ok("train tiny.cfg --output base --training.max_steps 1");
    let labels = "[initialize]\n[initialize.components]\n[initialize.components.tagger]\n\
        [initialize.components.tagger.labels]\n@readers = \"spacy.read_labels.v1\"\npath = \"tags.json\"";
    workspace.write("tiny.cfg", format!("{TINY}\n{labels}"));
    workspace.write("tags.json", r#"["NNP", "VBZ", "JJ", "."]"#);
    let resume = format!("{TRAIN} --resume --training.max_steps 4");
    workspace.ok(&resume);
    workspace.write("moved.conllu", workspace.text("train.conllu").replace('\n', "\r\n"));
    workspace.ok(&format!("{resume} --paths.train moved.conllu"));

    let before = tree(&workspace.path("model"));
    workspace.write("other.conllu", workspace.text("train.conllu").replacen("B-PER", "O", 1));
    let changed = "data, the labels, the tokenizer or a source has changed";
    for (change, expected) in [
        ("--system.seed 1", "training.seed was 0 and is now 1"),
        (
            "--components.ner.model.hidden_width 9",
            "components.ner.model.hidden_width was 8 and is now 9",
        ),
        ("--training.eval_frequency 2", "training.eval_frequency was 4 and is now 2"),
        (
            "--training.score_weights.ents_f 0",
            "training.score_weights.ents_f was null and is now 0",
        ),
        ("--training.refit true", "training.refit was false and is now true"),
        ("--from base", "training.start_from was null"),
        ("--paths.train other.conllu", changed),
        ("--paths.dev other.conllu", changed),
        ("--corpora.train.limit 30", changed),
    ] {
        workspace.refuses(&format!("{resume} {change}"), expected);
    }
    // MessagePack for rules that split nothing off.
    workspace.write("base/tokenizer", b"\x81\xaaexceptions\x80");
    workspace.refuses(&format!("{resume} --tokenizer base"), changed);
    workspace.write("tags.json", r#"["VBZ", "NNP", "JJ", "."]"#);
    workspace.refuses(&resume, changed);
    assert_same(&tree(&workspace.path("model")), &before, "refused");

    workspace.ok(&format!("{TRAIN} --from base --training.max_steps 1"));
    workspace.ok("train tiny.cfg --output base --training.max_steps 2");
    workspace.refuses(&format!("{TRAIN} --from base --resume"), changed);
}

#[test]
fn resuming_rebuilds_a_lost_file_or_names_it() {
    let workspace = workspace();
    let resume = format!("{TRAIN} --resume --training.max_steps 4");
    workspace.ok(&resume);
    // A `meta.json` that is written again lacks the scores by label.
    let files = || {
        let mut files = results(&workspace, "model");
        files.remove("meta.json");
        files
    };
    let whole = files();
    fs::remove_dir_all(workspace.path("model/ner")).unwrap();
    workspace.ok(&resume);
    assert_same(&files(), &whole, "removed");
    workspace.write("model/parser/model", &whole["parser/model"][..100]);
    workspace.ok(&resume);
    assert_same(&files(), &whole, "cut off");

    // A huge rate ruins the model after its first scores, so the checkpoint is not of the best step.
    let resume = "train tiny.cfg --output ruined --resume \
        --training.optimizer.learn_rate [0.05,0.05,0.05,0.05,50,50,50,50,0,0,0,0,0,0,0,0]";
    workspace.ok(resume);
    for name in [
        "tok2vec/model",
        "tagger/cfg",
        "parser/moves",
        "ner/model",
        "tokenizer",
        "vocab/vectors",
        "config.cfg",
    ] {
        let path = format!("ruined/{name}");
        let content = workspace.read(&path);
        workspace.write(&path, "damaged");
        workspace.refuses(resume, &format!("{path}: the model of step 4 is lost"));
        workspace.write(&path, content);
    }
    fs::remove_file(workspace.path("ruined/ner/moves")).unwrap();
    workspace.refuses(resume, "ruined/ner/moves: the model of step 4 is lost");
    let report = workspace.ok(&format!("{resume} --training.max_steps 16"));
    assert!(report.contains("step 4 is missing") && report.contains("Saved step 16"), "{report}");
    workspace.ok("evaluate ruined dev.conllu");
}
