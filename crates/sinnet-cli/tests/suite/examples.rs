//! Each example config, trained through the command.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::{Workspace, friedman, repository, texts};

/// The accuracy of always guessing the commonest label. For a regression it is 0, the R² of
/// always guessing the mean.
fn baseline(scores: &Json) -> f64 {
    let Some(labels) = scores["labels"].as_object() else { return 0.0 };
    let supports = labels.values().map(|label| label["support"].as_f64().unwrap());
    supports.fold(0.0, f64::max) / scores["total"].as_f64().unwrap()
}

/// The names of the configs in `examples/`, without their extension.
fn example_configs() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for file in std::fs::read_dir(repository("examples")).unwrap() {
        let file_name = file.unwrap().file_name().into_string().unwrap();
        if let Some(name) = file_name.strip_suffix(".cfg") {
            names.insert(name.to_owned());
        }
    }
    names
}

/// The numbers in the last column of a table.
fn last_column(table: &str) -> Vec<f64> {
    let rows = table.lines().skip(1);
    rows.map(|row| row.rsplit(',').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn each_example_beats_its_baseline_by_far_on_new_data() {
    let workspace = Workspace::new();
    workspace.write("new_texts.csv", texts(200, 2));
    workspace.write("new_table.csv", friedman(200, 2));
    let digits = workspace.text("digits.csv");
    let (header, rows) = digits.split_once('\n').unwrap();
    let rows: Vec<&str> = rows.lines().collect();
    workspace.write("some_digits.csv", format!("{header}\n{}", rows[300..].join("\n")));
    workspace.write("new_digits.csv", format!("{header}\n{}", rows[..300].join("\n")));
    let cases = [
        ("tagger", "train.conllu --training.max_epochs 3", "dev.conllu"),
        ("tagger_bilstm", "train.conllu --training.max_epochs 5", "dev.conllu"),
        ("text_classifier", "texts.csv", "new_texts.csv"),
        ("text_cnn", "texts.csv", "new_texts.csv"),
        ("text_ngrams", "texts.csv", "new_texts.csv"),
        ("digits", "some_digits.csv", "new_digits.csv"),
        ("table_classifier", "some_digits.csv", "new_digits.csv"),
        ("table_regressor", "table.csv", "new_table.csv"),
    ];
    for (name, training, test) in cases {
        workspace.ok(&format!("train {name}.cfg --output {name} --paths.train {training}"));
        let scores = workspace.scores(name, test);
        let baseline = baseline(&scores);
        let score = scores["accuracy"].as_f64().or(scores["r2"].as_f64()).unwrap();
        assert!(score > 0.9 && baseline < 0.45, "{name}: {score} against {baseline}");
    }
    // These are tested with the pipelines and the encoders.
    let others = ["ner", "ner_encoder", "parser", "tagger_encoder", "text_encoder"];
    let names = cases.map(|(name, ..)| name).into_iter().chain(others);
    assert_eq!(example_configs(), names.map(String::from).collect());
}

#[test]
fn init_writes_each_example_and_overwrites_nothing() {
    let workspace = Workspace::new();
    for name in [
        "ner",
        "ner_encoder",
        "parser",
        "tagger",
        "tagger_bilstm",
        "tagger_encoder",
        "text_classifier",
        "text_cnn",
        "text_encoder",
        "text_ngrams",
        "table_classifier",
        "table_regressor",
    ] {
        assert_eq!(workspace.ok(&format!("init {name}")), workspace.text(&format!("{name}.cfg")));
    }
    workspace.ok("init text-ngrams --output mine.cfg");
    workspace.refuses("init tagger --output mine.cfg", "mine.cfg: ");
    assert_eq!(workspace.text("mine.cfg"), workspace.text("text_ngrams.cfg"));
}

#[test]
fn a_regression_answers_in_the_unit_of_its_target() {
    let workspace = Workspace::with_models();
    workspace.write("new.csv", friedman(50, 3));
    let actual = last_column(&workspace.text("new.csv"));
    let predicted = last_column(&workspace.ok("predict regressor new.csv"));
    let errors = actual.iter().zip(predicted).map(|(actual, predicted)| (actual - predicted).abs());
    let error = errors.sum::<f64>() / 50.0;
    let scores = workspace.scores("regressor", "new.csv");
    assert!(
        error < 2.0 && (scores["mae"].as_f64().unwrap() - error).abs() < 1e-5,
        "{error} and {scores}"
    );
    assert!(workspace.ok("evaluate regressor new.csv").contains("RMSE"));
    workspace.refuses(
        "train table_regressor.cfg -o m --paths.train table.csv --model.*.output.nO 2",
        "the model's output to have one column",
    );
}
