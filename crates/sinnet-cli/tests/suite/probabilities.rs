//! The loss that training prints, calibration, and class weights.

use sinnet::RandomStream;

use crate::Workspace;

const TRAIN: &str = "train text_classifier.cfg --output model --paths.train";

/// Texts whose word `good` or `bad` gives their label four times in five. Their other words are so
/// rare that a model can learn each text by heart.
fn noisy_texts(row_count: usize, seed: u64) -> String {
    let mut random = RandomStream::new(seed);
    let mut table = String::from("text,label\n");
    for _ in 0..row_count {
        let cue = random.below(2);
        let label = if random.below(5) == 0 { 1 - cue } else { cue };
        table += &format!("{} w{},{label}\n", ["bad", "good"][cue], random.below(100_000));
    }
    table
}

#[test]
fn the_printed_loss_is_the_mean_cross_entropy_whatever_the_batch_size() {
    let workspace = Workspace::new();
    // Both models start with equal probabilities, and at this rate stay there.
    let unlearning = "--training.max_epochs 1 --training.optimizer.learn_rate 1e-12";
    for (train, label_count) in [("train digits.cfg", 10.0), (Workspace::TAGGER, 6.0)] {
        for batch_size in [7, 150] {
            workspace
                .ok(&format!("{train} -o model {unlearning} --training.batch_size {batch_size}"));
            let loss = workspace.metrics("model")[0]["loss"].as_f64().unwrap();
            assert!((loss - f64::ln(label_count)).abs() < 1e-5, "{loss} for {batch_size}");
        }
    }
}

#[test]
fn calibration_makes_the_probabilities_true_and_changes_no_answer() {
    let workspace = Workspace::new();
    workspace.write("train.csv", noisy_texts(1500, 1));
    workspace.write("dev.csv", noisy_texts(1500, 2));
    workspace.write("test.csv", noisy_texts(3000, 3));
    // Smoothing makes the model far less sure than it should be.
    let train = format!(
        "{TRAIN} train.csv --paths.dev dev.csv --task.char_ngrams null --training.max_epochs 1 \
         --training.optimizer.learn_rate 1 --training.label_smoothing 0.3"
    );
    workspace.ok(&format!("{train} --training.calibrate false"));
    let before = workspace.scores("model", "test.csv");
    workspace.ok(&train);
    let after = workspace.scores("model", "test.csv");

    assert!(before["calibration_error"].as_f64() > Some(0.1), "{before}");
    assert!(after["calibration_error"].as_f64() < Some(0.04), "{after}");
    assert_eq!(before["confusions"], after["confusions"]);
    let printed = &workspace.metrics("model")[0]["other_scores"]["log_loss"];
    assert_eq!(*printed, workspace.scores("model", "dev.csv")["log_loss"]);
}

#[test]
fn class_weights_move_the_probabilities_by_their_factor() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    // Nothing tells these rows apart, and one in five is rare.
    let rows = "a,common\na,common\na,common\na,common\na,rare\n".repeat(200);
    workspace.write("train.csv", format!("text,label\n{rows}"));
    let settings =
        "--training.dev_fraction 0 --training.max_epochs 9 --training.optimizer.learn_rate 1";
    for (weights, expected) in [("null", 0.2), ("balanced", 0.5), ("{\"rare\":12}", 0.75)] {
        workspace.ok(&format!("{TRAIN} train.csv {settings} --training.class_weights {weights}"));
        let predictor = sinnet_train::load(workspace.path("model"))?;
        let rare = predictor.predict_proba(["a"])?.to_vec::<f32>()?[1];
        assert!((rare - expected).abs() < 0.03, "{rare} with {weights}");
    }
    Ok(())
}
