//! What a run shows and records, and that threads and workers do not change it.

use super::{TRAIN, assert_same, results, scored_steps, trainer, treebank, workspace};
use crate::workers::{distance, on_workers, weights};

#[test]
fn any_number_of_threads_gives_the_same_bytes() {
    let workspace = workspace();
    workspace.write("train.conllu", treebank(400, 1));
    // Large enough for the work to be shared out.
    let mut train = "train tiny.cfg --training.batcher.size 1500 --training.max_steps 3".to_owned();
    for part in
        ["tok2vec.model", "tagger.model.tok2vec", "parser.model.tok2vec", "ner.model.tok2vec"]
    {
        train += &format!(" --components.{part}.width 64");
    }
    workspace.ok(&format!("{train} --output one --threads 1"));
    workspace.ok(&format!("{train} --output three --threads 3"));
    assert_same(&results(&workspace, "three"), &results(&workspace, "one"), "3 threads");
}

#[test]
fn the_report_the_metrics_and_the_curves_count_steps() {
    let workspace = workspace();
    let report = workspace.ok(&format!("{TRAIN} --training.max_steps 10"));
    assert!(!report.contains("epoch") && !report.contains("batch"), "{report}");
    assert!(report.contains("ner: 2 labels: LOC (40), PER (40)."), "{report}");
    assert_eq!(scored_steps(&workspace, "model"), [4, 8, 10]);

    let mut rows = report.lines().skip_while(|line| !line.starts_with(" step"));
    let headings = rows.next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(headings, "step loss dev score tag_acc dep_uas dep_las ents_f words/s seconds");
    let metrics = workspace.metrics("model");
    for line in &metrics {
        let score = |name: &str| line["other_scores"][name].as_f64().unwrap();
        let parsing = (score("dep_uas") + score("dep_las")) / 2.0;
        let mean = (score("tag_acc") + parsing + score("ents_f")) / 3.0;
        assert!((line["dev_score"].as_f64().unwrap() - mean).abs() < 1e-9, "{line}");
        let losses = ["tagger", "parser", "ner"].map(|name| line["losses"][name].as_f64().unwrap());
        assert!(
            (line["loss"].as_f64().unwrap() - losses.iter().sum::<f64>()).abs() < 1e-9,
            "{line}"
        );

        let cells: Vec<&str> = rows.next().unwrap().split_whitespace().collect();
        assert_eq!(cells[0], line["step"].to_string());
        assert_eq!(cells[6], format!("{:.2}%", 100.0 * score("ents_f")));
        assert_eq!(cells.last() == Some(&"saved"), line["saved"] == true);
    }

    // The folder holds the best step, and has that step's scores.
    let best = metrics.iter().rfind(|line| line["saved"] == true).unwrap();
    assert!(report.contains(&format!("Saved step {},", best["step"])), "{report}");
    let meta = workspace.meta("model");
    assert_eq!(meta["training_steps"], best["step"]);
    let scores = workspace.scores("model", "dev.conllu");
    for name in ["tag_acc", "dep_las", "ents_f"] {
        assert_eq!(meta["performance"][name], scores[name], "{name}");
        assert_eq!(scores[name], best["other_scores"][name], "{name}");
    }
    let curves = workspace.text("model/curves.svg");
    assert!(curves.contains("Step") && !curves.contains("Epoch"), "{curves}");
    assert_eq!(
        curves
            .lines()
            .filter(|line| line.starts_with("<polyline") && line.contains("#1F77B4"))
            .count(),
        2
    );
}

#[test]
fn a_tie_goes_to_the_later_step_but_does_not_renew_the_patience() {
    let workspace = workspace();
    // With a rate of zero, all steps have the same scores.
    let flat = format!("{TRAIN} --training.optimizer.learn_rate 0 --training.max_steps 0");
    for (patience, steps) in [(8, &[4, 8, 12][..]), (9, &[4, 8, 12, 16])] {
        let report = workspace.ok(&format!("{flat} --training.patience {patience}"));
        assert!(report.contains("Stopped early"), "{report}");
        assert_eq!(scored_steps(&workspace, "model"), steps);
        assert_eq!(workspace.meta("model")["training_steps"], steps[steps.len() - 1]);
    }
}

#[test]
fn an_error_in_training_names_its_step() {
    let workspace = workspace();
    workspace.refuses(
        &format!("{TRAIN} --training.dropout [0,0,0,0,0,2]"),
        "training stopped after step 5 and kept the model of step 4: component",
    );
}

#[test]
fn workers_take_the_steps_of_one_process() {
    let workspace = workspace();
    let sgd = r#"{"@optimizers": "SGD.v1", "learn_rate": 0.05, "grad_clip": 5}"#;
    // A batch of 4 words is one sentence, which leaves the second worker nothing.
    for size in ["40", "4"] {
        let changes = [
            ("nlp.pipeline", r#"["tok2vec", "tagger"]"#),
            ("training.dropout", "0"),
            ("training.optimizer", sgd),
            ("training.batcher.size", size),
        ];
        let run = |trainer: sinnet_train::Trainer, folder: &str| {
            let model = trainer.model().clone();
            let first_weights = weights(&model);
            let best = trainer.run(workspace.path(folder), |_| {}).unwrap().best.unwrap();
            assert!(distance(&first_weights, &weights(&model)) > 1e-2);
            (weights(&model), best.loss)
        };
        let (weights_alone, loss_alone) = run(trainer(&workspace, &changes), "alone");
        let runs =
            on_workers(2, |worker| run(trainer(&workspace, &changes).workers(worker), "both"));
        assert!(runs[0] == runs[1]);
        let (weights_together, loss_together) = &runs[0];
        let drift = distance(weights_together, &weights_alone);
        assert!(drift < 1e-4, "{size}: {drift}");
        assert!((loss_together / loss_alone - 1.0).abs() < 1e-4, "{loss_together}, {loss_alone}");
        assert_eq!(workspace.metrics("both")[0]["workers"], 2);
    }
}

#[test]
fn workers_that_stop_and_resume_end_as_unbroken_ones() {
    let workspace = workspace();
    // A batch has about four texts, so some of five workers get none.
    let run = |folder: &str, steps: usize| {
        on_workers(5, |worker| {
            let trainer = trainer(&workspace, &[]).workers(worker).resume(true);
            super::run_for(trainer, &workspace, folder, steps)
        })
    };
    run("whole", usize::MAX);
    assert_eq!(run("parts", 5), [sinnet_train::Ending::Interrupted; 5]);
    run("parts", usize::MAX);
    assert_same(&results(&workspace, "parts"), &results(&workspace, "whole"), "5 workers");
}
