//! A run that blows up is an error, but one that is merely poor is not.

use crate::Workspace;

const REGRESSION: &str = "train table_regressor.cfg --output model --paths.train table.csv";
const RATE: &str = "--training.optimizer.learn_rate";

#[test]
fn a_run_that_diverges_saves_no_model() {
    let workspace = Workspace::new();
    for train in [REGRESSION, "train digits.cfg --output model"] {
        workspace.refuses(
            &format!("{train} --training.max_epochs 2 {RATE} 1e6"),
            "training stopped in epoch 2 and saved nothing: training diverged",
        );
        assert!(workspace.files("model").is_empty());
    }
    // One step, after which the output overflows.
    workspace.refuses(
        &format!("{REGRESSION} --training.batch_size 999 {RATE} 1e14"),
        "saved nothing: training diverged",
    );
}

#[test]
fn a_run_that_diverges_late_fails_and_keeps_its_best_epoch() {
    let workspace = Workspace::new();
    // An epoch has 15 batches.
    let rates = format!("[{}1000]", "0.01,".repeat(15));
    let train = format!("{REGRESSION} --training.max_epochs 2 {RATE} {rates} --resume");
    for _ in 0..2 {
        workspace.refuses(&train, "kept the model of epoch 1: training diverged");
    }
    assert_eq!(workspace.metrics("model")[1]["diverged"], true);
    assert!(workspace.scores("model", "table.csv")["r2"].as_f64() > Some(0.0));
}

#[test]
fn a_run_that_recovers_from_a_wild_start_succeeds() {
    let workspace = Workspace::with_models();
    let settings = "--paths.train regressor/rows.csv --training.max_epochs 12";
    let output = workspace.ok(&format!("{REGRESSION} {settings} {RATE} 0.5"));
    assert!(output.contains("  diverged") && output.contains("Saved epoch"), "{output}");
    assert!(workspace.scores("model", "regressor/rows.csv")["r2"].as_f64() > Some(-1.0));
}

#[test]
fn a_poor_run_is_no_error() {
    let workspace = Workspace::new();
    let score = |key: &str| workspace.metrics("model")[0][key].as_f64().unwrap();

    workspace.write("odd.csv", workspace.text("table.csv") + "1e9,0,0,0,0,10\n");
    workspace.ok(&format!("{REGRESSION} --training.max_epochs 1 --paths.dev odd.csv"));
    assert!(score("dev_r2") < -1e6);

    // Inputs so large that the untrained model is far off, and labels that they say nothing about.
    let rows =
        (0..100).map(|row| format!("{},{},{}\n", row * 7919 % 101 * 10000, row * 10000, row % 2));
    workspace.write("large.csv", format!("a,b,target\n{}", rows.collect::<String>()));
    let large = format!(
        "--output model --paths.train large.csv --task.standardize false --training.max_epochs 1 {RATE} 1e-9"
    );
    workspace.ok(&format!("train table_regressor.cfg {large}"));
    assert!(score("dev_r2") < -1e6);
    workspace.ok(&format!("train table_classifier.cfg {large} --task.label_column target"));
    assert!(score("dev_accuracy") < 0.8);
}
